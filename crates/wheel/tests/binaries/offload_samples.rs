//! Builds minimal HIP and SYCL device code in each of its formats, and the ELF libraries that hold it.

use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::json;

use crate::samples::{c_string, padded, u32s, u64s};

/// The compression methods of an offload bundle.
pub(crate) const ZLIB: usize = 0;
pub(crate) const ZSTD: usize = 1;
/// The section for SYCL code that is compiled at run time.
pub(crate) const JIT_SECTION: &str = "__CLANG_OFFLOAD_BUNDLE__sycl-spir64";
/// The section for SYCL code that was compiled ahead of time.
pub(crate) const AOT_SECTION: &str = "__CLANG_OFFLOAD_BUNDLE__sycl-spir64_gen";

const MACHINE_X86_64: usize = 62;
const MACHINE_INTEL_GPU: usize = 205;
const MACHINE_AMD_GPU: usize = 224;

/// A shared object of ABI version 2.
/// A section whose name starts with `.note` gets the type of a note section.
fn elf(machine: usize, flags: usize, sections: &[(&str, &[u8])]) -> Vec<u8> {
    const HEADER_SIZE: usize = 64;
    const SECTION_HEADER_SIZE: usize = 64;
    const TYPE_SHARED_OBJECT: usize = 3;
    const SHT_PROGBITS: usize = 1;
    const SHT_STRTAB: usize = 3;
    const SHT_NOTE: usize = 7;

    // The section table starts with an empty section, and ends with the section that holds the names.
    let mut section_table = vec![0; SECTION_HEADER_SIZE];
    let mut body = Vec::new();
    let mut add_section = |name_offset: usize, section_type: usize, content: &[u8]| {
        section_table.extend(u32s(&[name_offset, section_type]));
        section_table.extend(u64s(&[0, 0, HEADER_SIZE + body.len(), content.len(), 0, 1, 0]));
        body.extend(padded(content, 16));
    };
    let mut names = c_string("");
    for (name, content) in sections {
        let section_type = if name.starts_with(".note") { SHT_NOTE } else { SHT_PROGBITS };
        add_section(names.len(), section_type, content);
        names.extend(c_string(name));
    }
    add_section(0, SHT_STRTAB, &names);

    let section_count = sections.len() + 2;
    let names_index = section_count - 1;
    let section_table_offset = HEADER_SIZE + body.len();
    let mut header = padded(b"\x7fELF\x02\x01\x01\0\x02", 16);
    header.extend(u32s(&[TYPE_SHARED_OBJECT | machine << 16, 1]));
    header.extend(u64s(&[0, 0, section_table_offset]));
    header.extend(u32s(&[flags, HEADER_SIZE, SECTION_HEADER_SIZE << 16, section_count | names_index << 16]));
    [header, body, section_table].concat()
}

/// A library for x86-64 with these sections, each given as its name and content.
pub(crate) fn elf_library(sections: &[(&str, &[u8])]) -> Vec<u8> {
    elf(MACHINE_X86_64, 0, sections)
}

/// A code object with one symbol, which is a kernel if it ends with `.kd`. The ELF `flags` name the AMD GPU.
pub(crate) fn code_object(flags: usize, symbol: &str) -> Vec<u8> {
    elf(MACHINE_AMD_GPU, flags, &[(".dynstr", format!("\0{symbol}\0").as_bytes())])
}

/// An uncompressed offload bundle with an empty entry for the host, and an entry for each
/// target and its code.
pub(crate) fn bundle(code_by_target: &[(&str, &[u8])]) -> Vec<u8> {
    const HEADER_SIZE: usize = 32;
    const ENTRY_HEADER_SIZE: usize = 24;

    let mut entries: Vec<(String, &[u8])> = vec![("host-x86_64-unknown-linux-gnu-".to_owned(), &[])];
    for (target, code) in code_by_target {
        entries.push((format!("hipv4-amdgcn-amd-amdhsa--{target}"), code));
    }
    let body_offset = HEADER_SIZE + entries.iter().map(|(id, _)| ENTRY_HEADER_SIZE + id.len()).sum::<usize>();

    let mut headers = [b"__CLANG_OFFLOAD_BUNDLE__".to_vec(), u64s(&[entries.len()])].concat();
    let mut body = Vec::new();
    for (id, code) in entries {
        headers.extend(u64s(&[body_offset + body.len(), code.len(), id.len()]));
        headers.extend(id.bytes());
        body.extend(code);
    }
    [headers, body].concat()
}

pub(crate) fn zstd(content: &[u8]) -> Vec<u8> {
    compress_to_vec(content, CompressionLevel::Fastest)
}

fn zlib(content: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// Compresses `bundle` with `method`, and adds the header of this `version` of the format.
pub(crate) fn compressed_bundle(version: usize, method: usize, bundle: &[u8]) -> Vec<u8> {
    let compressed = if method == ZSTD { zstd(bundle) } else { zlib(bundle) };
    // From version 2 on, the total size, including the header, comes before the uncompressed size.
    let sizes = match version {
        1 => u32s(&[bundle.len()]),
        2 => u32s(&[24 + compressed.len(), bundle.len()]),
        _ => u64s(&[32 + compressed.len(), bundle.len()]),
    };
    let hash = vec![7; 8];
    [b"CCOB".to_vec(), u32s(&[version | method << 16]), sizes, hash, compressed].concat()
}

/// A kernel pack whose table of contents lists one code object for each of `targets`.
pub(crate) fn kpack(targets: &[&str]) -> Vec<u8> {
    const CONTENTS_OFFSET: usize = 64;
    let mut code_objects = serde_json::Map::new();
    for target in targets {
        code_objects.insert((*target).to_owned(), json!({ "ordinal": 0, "original_size": 9 }));
    }
    let contents = json!({ "format_version": 1, "toc": { "lib/a.so": code_objects } });

    let version = 1;
    let header = [b"KPAK".to_vec(), u32s(&[version]), u64s(&[CONTENTS_OFFSET])].concat();
    [padded(&header, CONTENTS_OFFSET), rmp_serde::to_vec(&contents).unwrap()].concat()
}

/// The content of the section with which a library refers to its kernel packs.
pub(crate) fn kpack_reference(search_path: &str) -> Vec<u8> {
    rmp_serde::to_vec(&json!({ "kernel_name": "lib/a.so", "kpack_search_paths": [search_path] })).unwrap()
}

/// A SPIR-V module for OpenCL that has these kernels.
pub(crate) fn spirv(kernels: &[&str]) -> Vec<u8> {
    const OPENCL_KERNEL: usize = 6;
    spirv_module(OPENCL_KERNEL, kernels)
}

/// A SPIR-V module for Vulkan.
pub(crate) fn spirv_shader() -> Vec<u8> {
    const SHADER: usize = 1;
    spirv_module(SHADER, &["main"])
}

/// `kind` serves both as the module's capability and as the execution model of its entry points.
fn spirv_module(kind: usize, entry_points: &[&str]) -> Vec<u8> {
    const MAGIC: usize = 0x0723_0203;
    const OP_MEMORY_MODEL: usize = 14;
    const OP_ENTRY_POINT: usize = 15;
    const OP_CAPABILITY: usize = 17;
    const OP_CONSTANT: usize = 43;

    let mut module = u32s(&[MAGIC, 0x1_0400, 0, 9, 0]);
    module.extend(spirv_instruction(OP_CAPABILITY, u32s(&[kind])));
    module.extend(spirv_instruction(OP_MEMORY_MODEL, u32s(&[2, 2])));
    for name in entry_points {
        module.extend(spirv_instruction(
            OP_ENTRY_POINT,
            [u32s(&[kind, 1]), padded(&c_string(name), 4)].concat(),
        ));
    }
    // The reader must not mistake this constant for the start of another module.
    module.extend(spirv_instruction(OP_CONSTANT, u32s(&[2, 3, MAGIC])));
    module
}

fn spirv_instruction(opcode: usize, operands: Vec<u8>) -> Vec<u8> {
    let word_count = 1 + operands.len() / 4;
    [u32s(&[word_count << 16 | opcode]), operands].concat()
}

/// Intel device code with one kernel. If `hardware_version` is given, a note in the file names that device.
pub(crate) fn zebin(hardware_version: Option<(usize, usize)>, kernel: &str) -> Vec<u8> {
    const NOTE_PRODUCT_FAMILY: usize = 1;
    const NOTE_PRODUCT_CONFIG: usize = 6;
    let note = |note_type, value| [u32s(&[8, 4, note_type]), c_string("IntelGT"), u32s(&[value])].concat();

    let mut notes = note(NOTE_PRODUCT_FAMILY, 1270);
    if let Some((architecture, release)) = hardware_version {
        let stepping = 4;
        notes.extend(note(NOTE_PRODUCT_CONFIG, architecture << 22 | release << 14 | stepping));
    }
    elf(MACHINE_INTEL_GPU, 0, &[(&format!(".text.{kernel}"), b"code"), (".note.intelgt.compat", &notes)])
}

/// An `ar` archive as Intel's compiler writes it: a member for padding, and then `members`.
pub(crate) fn device_archive(members: &[(&str, &[u8])]) -> Vec<u8> {
    let padding_member = ("pad_0", &b"       "[..]);
    let mut archive = b"!<arch>\n".to_vec();
    for (name, content) in [&[padding_member], members].concat() {
        let header = format!("{:48}{:<10}`\n", format!("{name}/"), content.len());
        archive.extend(header.bytes());
        archive.extend(padded(content, 2));
    }
    archive
}

/// Joins `images` into the content of one section, aligned as a linker aligns them.
pub(crate) fn join_images(images: &[&[u8]]) -> Vec<u8> {
    images.iter().flat_map(|image| padded(image, 16)).collect()
}
