//! Reads the output of Intel's offline compiler.
//!
//! For one device it writes an ELF file, which Intel calls a zebin.
//! For several it writes an `ar` archive with one such file for each device.

use anyhow::{Context, Result, ensure};
use gpuwheel_model::{Arch, Version, xpu::Image};
use object::{LittleEndian as LE, elf, read::elf::SectionHeader};

use super::ELF_MAGIC;
use crate::{
    device_code::{DeviceCode, spirv},
    file_slice::FileSlice,
};

/// The `e_machine` value of an ELF file for an Intel GPU.
const ELF_MACHINE_INTEL_GPU: u8 = 205;
/// Earlier formats have no machine number. They have one of these as the low byte of `e_type` instead.
const ELF_TYPE_LEGACY_EXECUTABLE: u8 = 0x04;
const ELF_TYPE_EARLY_ZEBIN: u8 = 0x12;

const ELF_HEADER_BYTES: u64 = 64;
/// The ELF header up to and including `e_machine`.
const ELF_MACHINE_END: u64 = 20;
const ELF_SECTION_TABLE_OFFSET: u64 = 40;
const ELF_SECTION_COUNT_OFFSET: u64 = 60;
const ELF_NAMES_INDEX_OFFSET: u64 = 62;
const SECTION_HEADER_BYTES: usize = 64;
/// Only this much of a section's name is read.
const MAX_SECTION_NAME_BYTES: u64 = 128;

/// The type of the section that holds all kernels in the format that came before `.ze_info`.
const SECTION_TYPE_LEGACY_DEVICE_BINARY: u32 = 0xff00_0005;
const LEGACY_KERNEL_COUNT_OFFSET: u64 = 16;

/// The type of the note that holds the device's hardware version.
const NOTE_TYPE_PRODUCT_CONFIG: u64 = 6;
const NOTE_HEADER_BYTES: u64 = 12;
const MAX_NOTES: usize = 64;

pub(super) const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
const MEMBER_HEADER_BYTES: u64 = 60;

/// What [`read_elf`] found out about the code for one device.
#[derive(Default)]
pub(super) struct DeviceProgram {
    pub(super) size: u64,
    /// The device that the file's notes name, if any.
    pub(super) device: Option<Image>,
    pub(super) has_kernels: bool,
}

/// Whether the ELF file that starts with `prefix` is for an Intel GPU.
pub(crate) fn is_intel_gpu_elf(prefix: &[u8]) -> bool {
    let type_and_machine = prefix.get(16..20);
    matches!(
        type_and_machine,
        Some(
            [_, _, ELF_MACHINE_INTEL_GPU, 0]
                | [ELF_TYPE_LEGACY_EXECUTABLE | ELF_TYPE_EARLY_ZEBIN, 0xff, _, _]
        )
    )
}

/// Whether `prefix` starts an archive of device code. The first member's name tells it from a static library.
pub(crate) fn is_device_archive(prefix: &[u8]) -> bool {
    let member_name = prefix.strip_prefix(ARCHIVE_MAGIC).unwrap_or_default();
    member_name.starts_with(b"pad_0/") || matches!(member_name, [b'6', b'4', b'.', b'0'..=b'9', ..])
}

/// Adds the archive at the start of `input` to `code`, and returns the archive's size.
pub(super) fn read_archive(input: FileSlice, code: &mut DeviceCode) -> Result<u64> {
    let mut offset = ARCHIVE_MAGIC.len() as u64;
    while input.size - offset >= MEMBER_HEADER_BYTES {
        // An archive does not state its length. It ends where no member header follows.
        let header = input.read_array_at::<{ MEMBER_HEADER_BYTES as usize }>(offset)?;
        if header[0] == 0 || header.starts_with(ARCHIVE_MAGIC) || !header.ends_with(b"`\n") {
            break;
        }

        let field = |range| str::from_utf8(&header[range]).unwrap_or_default().trim_end_matches([' ', '/']);
        let name = field(0..16);
        let size = field(48..58).parse().context("a member of its archive of device code has no size")?;
        let member = input.slice(offset + MEMBER_HEADER_BYTES, size)?;

        // A member with device code has a name such as `64.12.60.7`: the pointer width, and then the device.
        if let Some(device_name) = name.strip_prefix("64.") {
            read_archive_member(member, device_name, code)?;
        }
        offset = input.size.min(offset + MEMBER_HEADER_BYTES + size.next_multiple_of(2));
    }
    Ok(offset)
}

fn read_archive_member(member: FileSlice, device_name: &str, code: &mut DeviceCode) -> Result<()> {
    let program = if member.read_prefix(ELF_MAGIC.len() as u64)? == ELF_MAGIC {
        read_elf(member)?
    } else {
        DeviceProgram { has_kernels: member.size > 0, ..DeviceProgram::default() }
    };
    if program.has_kernels {
        let device = program.device.unwrap_or_else(|| parse_device_name(device_name));
        code.add(Arch::Xpu(device), member.size, true);
    }
    Ok(())
}

/// Parses a hardware version such as `12.60.7`, or a product such as `tgllp.0`.
fn parse_device_name(name: &str) -> Image {
    if let Some(version) = Version::find_in(name) {
        return Image::for_hardware(version);
    }
    let product = name.split('.').next().unwrap_or_default();
    product.parse().unwrap_or(Image::Unnamed)
}

/// Reads the ELF file at the start of `input`. An ELF file for a CPU is reported as having no kernels.
pub(super) fn read_elf(input: FileSlice) -> Result<DeviceProgram> {
    let is_for_gpu = is_intel_gpu_elf(&input.read_prefix(ELF_MACHINE_END)?);
    let table_offset = input.read_uint_at::<8>(ELF_SECTION_TABLE_OFFSET)?;
    let section_count = input.read_uint_at::<2>(ELF_SECTION_COUNT_OFFSET)?;
    let table = input.slice(table_offset, section_count * SECTION_HEADER_BYTES as u64)?;
    let section_names = if is_for_gpu {
        let index = input.read_uint_at::<2>(ELF_NAMES_INDEX_OFFSET)?;
        Some(ElfSection::read(input, table, index)?.content)
    } else {
        None
    };

    // An ELF file does not state its size. It ends with its section table or its last section.
    let mut program =
        DeviceProgram { size: ELF_HEADER_BYTES.max(table_offset + table.size), ..DeviceProgram::default() };
    for index in 0..section_count {
        let ElfSection { header, content, end_offset } = ElfSection::read(input, table, index)?;
        program.size = program.size.max(end_offset);
        if header.sh_type(LE).0 == SECTION_TYPE_LEGACY_DEVICE_BINARY {
            program.has_kernels |= content.read_uint_at::<4>(LEGACY_KERNEL_COUNT_OFFSET)? > 0;
        }

        let Some(section_names) = section_names else { continue };
        if header.sh_type(LE) == elf::SHT_NOTE {
            program.device = program.device.or_else(|| find_device_in_notes(content));
        } else if !program.has_kernels {
            program.has_kernels = is_kernel_section(section_names, header.sh_name(LE).into())?;
        }
    }
    ensure!(program.size <= input.size, "its device code is cut short");
    Ok(program)
}

struct ElfSection<'a> {
    header: elf::SectionHeader64<LE>,
    content: FileSlice<'a>,
    /// Where the content ends, counted from the start of the ELF file.
    end_offset: u64,
}

impl<'a> ElfSection<'a> {
    fn read(elf_file: FileSlice<'a>, section_table: FileSlice, index: u64) -> Result<Self> {
        let row = section_table.read_array_at::<SECTION_HEADER_BYTES>(index * SECTION_HEADER_BYTES as u64)?;
        let (header, _) = object::from_bytes::<elf::SectionHeader64<LE>>(&row).ok().context("a short row")?;
        let (offset, size) = header.file_range(LE).unwrap_or_default();
        let content = elf_file.slice(offset, size)?;
        Ok(Self { header: *header, content, end_offset: offset + size })
    }
}

/// Whether the section whose name is at `name_offset` holds one of the project's kernels.
fn is_kernel_section(section_names: FileSlice, name_offset: u64) -> Result<bool> {
    let bytes = section_names.skip(name_offset)?.read_prefix(MAX_SECTION_NAME_BYTES)?;
    let name = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    Ok(name.starts_with(b".text.") && spirv::is_project_kernel(name))
}

fn find_device_in_notes(mut notes: FileSlice) -> Option<Image> {
    for _ in 0..MAX_NOTES {
        let owner_size = notes.read_uint_at::<4>(0).ok()?;
        let value_size = notes.read_uint_at::<4>(4).ok()?;
        let note_type = notes.read_uint_at::<4>(8).ok()?;
        let value_offset = NOTE_HEADER_BYTES + owner_size.next_multiple_of(4);

        if note_type == NOTE_TYPE_PRODUCT_CONFIG
            && notes.read_array_at(NOTE_HEADER_BYTES).ok()? == *b"IntelGT\0"
        {
            let product_config = u32::from_le_bytes(notes.read_array_at(value_offset).ok()?);
            if product_config == 0 {
                return None;
            }
            // The top ten bits are the architecture and the next eight the release.
            // The stepping is below them.
            let architecture = product_config >> 22;
            let release = product_config >> 14 & 0xff;
            return Some(Image::for_hardware(Version::new(architecture, release)));
        }
        notes = notes.skip(value_offset + value_size.next_multiple_of(4)).ok()?;
    }
    None
}
