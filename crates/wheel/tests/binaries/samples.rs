//! Builds minimal PE, Mach-O, fatbin and Metal files. Each has only the fields that the readers look at.

pub(crate) const PE_X64: u16 = 0x8664;
pub(crate) const PE_ARM64: u16 = 0xaa64;
pub(crate) const PE_X86: u16 = 0x14c;
pub(crate) const MAC_X64: u32 = 0x0100_0007;
pub(crate) const MAC_ARM64: u32 = 0x0100_000c;
pub(crate) const MAC_APPLE_GPU: u32 = 0x0100_0013;
pub(crate) const FAT_MAGIC: u32 = 0xcafe_babe;
pub(crate) const FAT_MAGIC_64: u32 = 0xcafe_babf;
pub(crate) const FAT_MAGIC_METAL: u32 = 0xcbfe_babe;
pub(crate) const SHADER: &str = "#include <metal_stdlib>\nkernel void add(device float* x) { *x += 1; }\n";

/// Pads the sections of a PE file. It is not zero, so a reader that mistakes padding for content fails.
pub(crate) const PE_PADDING_BYTE: u8 = 0xcc;
/// The space for the headers of a PE or Mach-O file. The content of the first section starts here.
const HEADERS_SIZE: usize = 0x400;
/// The address at which the first section of a PE file is loaded.
const PE_FIRST_SECTION_RVA: usize = 0x1000;

/// Encodes each value as a little-endian 32-bit integer.
pub(crate) fn u32s(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|value| (*value as u32).to_le_bytes()).collect()
}

/// Encodes each value as a little-endian 64-bit integer.
pub(crate) fn u64s(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|value| (*value as u64).to_le_bytes()).collect()
}

/// Appends zeros until the length is a multiple of `alignment`.
pub(crate) fn padded(bytes: &[u8], alignment: usize) -> Vec<u8> {
    let mut padded = bytes.to_vec();
    padded.resize(bytes.len().next_multiple_of(alignment), 0);
    padded
}

/// Appends the terminating zero.
pub(crate) fn c_string(text: &str) -> Vec<u8> {
    format!("{text}\0").into_bytes()
}

/// A fatbin with one cubin for `sm`. The cubin takes eight bytes, and has a function.
pub(crate) fn fatbin(sm: usize) -> Vec<u8> {
    let cubin = b".text.k\0".to_vec();
    // The kind and version, the header's size, the cubin's size, and the architecture.
    let entry_header = padded(&u32s(&[0x0101_0002, 64, cubin.len(), 0, 0, 0, 0, sm]), 64);
    // The magic, the version and header size, and the size of the entries.
    let fatbin_header = u32s(&[0xba55_ed50, 0x0010_0001, entry_header.len() + cubin.len(), 0]);
    [fatbin_header, entry_header, cubin].concat()
}

/// A Metal library of 128 bytes.
pub(crate) fn metallib(function_count: usize) -> Vec<u8> {
    let magic_and_versions = b"MTLB\x01\x80\x02\0\x07\0\0\x81\x0e\0\0\0".to_vec();
    // The total size, and then the offset and size of each of the four regions.
    let layout = u64s(&[128, 88, 8, 100, 4, 104, 4, 108, 20]);
    [magic_and_versions, layout, u32s(&[function_count]), vec![7; 36]].concat()
}

/// A PE file with these sections, each given as its name and content, that imports these DLLs.
pub(crate) fn pe(
    machine: u16,
    sections: &[(&str, &[u8])],
    imports: &[&str],
    delayed_imports: &[&str],
) -> Vec<u8> {
    let import_section = PeImportSection::new(imports, delayed_imports);
    let all_sections = [&[(".rdata", import_section.content.as_slice())], sections].concat();

    let mut section_table = Vec::new();
    let mut body = Vec::new();
    // The string table starts with its size, which the reader ignores.
    let mut string_table = vec![0; 4];
    for (name, content) in &all_sections {
        if name.len() > 8 {
            section_table.extend(padded(format!("/{}", string_table.len()).as_bytes(), 8));
            string_table.extend(c_string(name));
        } else {
            section_table.extend(padded(name.as_bytes(), 8));
        }

        let offset = body.len();
        let raw_size = content.len().next_multiple_of(0x200);
        let location = u32s(&[content.len(), PE_FIRST_SECTION_RVA + offset, raw_size, HEADERS_SIZE + offset]);
        section_table.extend(padded(&location, 32));
        body.extend(*content);
        body.resize(offset + raw_size, PE_PADDING_BYTE);
    }

    let optional_header = pe_optional_header(machine, import_section.delayed_table_offset);
    let machine_and_section_count = usize::from(machine) | all_sections.len() << 16;
    // There are no symbols, so the string table starts where the symbol table does.
    let symbol_table_offset = HEADERS_SIZE + body.len();
    let file_header = u32s(&[machine_and_section_count, 0, symbol_table_offset, 0, optional_header.len()]);
    let dos_header = [padded(b"MZ", 60), u32s(&[64])].concat();

    let headers = [dos_header, b"PE\0\0".to_vec(), file_header, optional_header, section_table].concat();
    [padded(&headers, HEADERS_SIZE), body, string_table].concat()
}

fn pe_optional_header(machine: u16, delayed_table_offset: usize) -> Vec<u8> {
    const DIRECTORY_COUNT: usize = 16;
    const IMPORT_DIRECTORY: usize = 1;
    const DELAYED_IMPORT_DIRECTORY: usize = 13;

    // Each directory is an address followed by a size.
    let mut directories = [0; 2 * DIRECTORY_COUNT];
    directories[2 * IMPORT_DIRECTORY] = PE_FIRST_SECTION_RVA;
    directories[2 * DELAYED_IMPORT_DIRECTORY] = PE_FIRST_SECTION_RVA + delayed_table_offset;

    let (magic, size_before_directories) = if machine == PE_X86 { (0x10b, 92) } else { (0x20b, 108) };
    [padded(&u32s(&[magic]), size_before_directories), u32s(&[DIRECTORY_COUNT]), u32s(&directories)].concat()
}

/// The first section of a PE sample.
/// It has the import table, the delayed import table, and then the DLL names.
struct PeImportSection {
    content: Vec<u8>,
    delayed_table_offset: usize,
}

impl PeImportSection {
    fn new(imports: &[&str], delayed_imports: &[&str]) -> Self {
        const ROW_SIZE: usize = 20;
        const DELAYED_ROW_SIZE: usize = 32;

        // Each table ends with a row of zeros.
        let delayed_table_offset = ROW_SIZE * (imports.len() + 1);
        let names_offset = delayed_table_offset + DELAYED_ROW_SIZE * (delayed_imports.len() + 1);
        let names_rva = PE_FIRST_SECTION_RVA + names_offset;

        let mut content = Vec::new();
        let mut names = Vec::new();
        for dll in imports {
            content.extend(u32s(&[0, 0, 0, names_rva + names.len(), 0]));
            names.extend(c_string(dll));
        }
        content.extend([0; ROW_SIZE]);
        for dll in delayed_imports {
            let uses_rvas = 1;
            content.extend(padded(&u32s(&[uses_rvas, names_rva + names.len()]), DELAYED_ROW_SIZE));
            names.extend(c_string(dll));
        }
        content.extend([0; DELAYED_ROW_SIZE]);
        content.extend(names);
        Self { content, delayed_table_offset }
    }
}

const MH_MAGIC_64: usize = 0xfeed_facf;
const MH_DYLIB: usize = 6;
const LC_LOAD_DYLIB: usize = 0xc;
const LC_ID_DYLIB: usize = 0xd;
const LC_SEGMENT_64: usize = 0x19;
const LC_VERSION_MIN_MACOSX: usize = 0x24;
const LC_BUILD_VERSION: usize = 0x32;
const LC_LOAD_WEAK_DYLIB: usize = 0x8000_0018;

/// A 64-bit dylib that calls itself `@rpath/libself.dylib`. Every second one of `libraries` is linked weakly.
pub(crate) fn macho(cpu: u32, min_os: (usize, usize), libraries: &[&str], sections: &[&[u8]]) -> Vec<u8> {
    let mut commands = vec![
        segment_command(sections),
        dylib_command(LC_ID_DYLIB, "@rpath/libself.dylib"),
        min_os_command(min_os),
    ];
    for (index, library) in libraries.iter().enumerate() {
        let kind = if index % 2 == 0 { LC_LOAD_DYLIB } else { LC_LOAD_WEAK_DYLIB };
        commands.push(dylib_command(kind, library));
    }

    let command_bytes = commands.concat();
    let header = u32s(&[MH_MAGIC_64, cpu as usize, 0, MH_DYLIB, commands.len(), command_bytes.len(), 0, 0]);
    [padded(&[header, command_bytes].concat(), HEADERS_SIZE), sections.concat()].concat()
}

fn load_command(kind: usize, body: Vec<u8>) -> Vec<u8> {
    [u32s(&[kind, 8 + body.len()]), body].concat()
}

fn dylib_command(kind: usize, name: &str) -> Vec<u8> {
    let name_offset = 24;
    load_command(kind, [u32s(&[name_offset, 0, 0, 0]), padded(&c_string(name), 8)].concat())
}

/// Describes one `__DATA` segment, whose `sections` follow each other after the headers.
fn segment_command(sections: &[&[u8]]) -> Vec<u8> {
    let segment_size = sections.iter().map(|content| content.len()).sum();
    let read_and_write = 3;
    let mut body = padded(b"__DATA", 16);
    body.extend(u64s(&[0, 0, HEADERS_SIZE, segment_size]));
    body.extend(u32s(&[read_and_write, read_and_write, sections.len(), 0]));

    let mut offset = HEADERS_SIZE;
    for content in sections {
        body.extend(padded(b"__const", 16));
        body.extend(padded(b"__DATA", 16));
        body.extend(u64s(&[0, content.len()]));
        body.extend(padded(&u32s(&[offset]), 32));
        offset += content.len();
    }
    load_command(LC_SEGMENT_64, body)
}

fn min_os_command((major, minor): (usize, usize)) -> Vec<u8> {
    let version = major << 16 | minor << 8;
    // Linkers use a different command from macOS 10.14 on.
    if major == 10 && minor < 14 {
        load_command(LC_VERSION_MIN_MACOSX, u32s(&[version, 0]))
    } else {
        let platform_macos = 1;
        load_command(LC_BUILD_VERSION, u32s(&[platform_macos, version, 0, 0]))
    }
}

/// A universal file that holds `slices`.
pub(crate) fn universal(magic: u32, slices: &[&[u8]]) -> Vec<u8> {
    const UNIVERSAL_HEADER_SIZE: usize = 0x100;
    let mut header_words = vec![magic, slices.len() as u32];
    let mut offset = UNIVERSAL_HEADER_SIZE as u32;
    for slice in slices {
        let size = slice.len() as u32;
        if magic == FAT_MAGIC_64 {
            header_words.extend([0, 0, 0, offset, 0, size, 0, 0]);
        } else {
            header_words.extend([0, 0, offset, size, 0]);
        }
        offset += size;
    }

    let header: Vec<u8> = header_words.into_iter().flat_map(u32::to_be_bytes).collect();
    [padded(&header, UNIVERSAL_HEADER_SIZE), slices.concat()].concat()
}
