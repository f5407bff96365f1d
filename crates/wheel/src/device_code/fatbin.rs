//! Reads NVIDIA's fat binaries (fatbins).
//!
//! Each translation unit has one fatbin, with an entry for each architecture. An entry is either a cubin
//! (machine code) or PTX (code that the driver compiles). NVIDIA does not publish the layout, so the tests
//! compare this reader with `cuobjdump`.

use std::{
    io::{Read, Seek, SeekFrom},
    ops::Range,
};

use anyhow::{Result, ensure};
use gpuwheel_model::{
    Version,
    cuda::{Code, Sm, Suffix},
};
use memchr::memmem;

use crate::file_slice::little_endian_uint;

pub(crate) const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const FATBIN_HEADER_BYTES: u64 = 16;
const ENTRY_HEADER_BYTES: u64 = 64;
/// The linker starts each fatbin at a multiple of this, and fills the gaps with zeros.
const FATBIN_ALIGNMENT: u64 = 8;

const KIND_PTX: u16 = 1;
const KIND_CUBIN: u16 = 2;
/// `nvcc --concat` puts several entries into one of this kind, so that they are compressed together.
const KIND_GROUP: u16 = 0x100;
/// In a group's header, the number of its members and one more field come before the members' own headers.
const GROUP_PREFIX_BYTES: u64 = 8;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// Marks an architecture such as `sm_90a`.
const FLAG_ARCH_SPECIFIC: u64 = 0x10_0000;
/// Marks an architecture such as `sm_100f`.
const FLAG_FAMILY_SPECIFIC: u64 = 0x20_0000;

/// A larger entry is assumed to have functions. Only smaller ones are read to find out.
const MAX_EMPTY_ENTRY_BYTES: u64 = 64 * 1024;

/// Whether the code in a fatbin is ready to run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FatbinKind {
    Linked,
    /// The code was compiled with `-rdc`, and cannot run until it is device-linked.
    Relocatable,
}

impl FatbinKind {
    /// The kind of fatbins in the section called `name`, or `None` if that section holds no fatbins.
    pub(crate) fn of_section(name: &str) -> Option<Self> {
        // Microsoft's linker truncates section names to eight bytes.
        match name {
            ".nv_fatbin" | ".nv_fatb" => Some(Self::Linked),
            "__nv_relfatbin" | "__nv_rel" => Some(Self::Relocatable),
            _ => None,
        }
    }
}

/// The cubin or PTX for one architecture.
#[derive(Debug, PartialEq)]
pub(crate) struct FatbinEntry {
    pub(crate) code: Code,
    /// The size of the code as it is stored, which may be compressed.
    pub(crate) bytes: u64,
    /// False for the empty cubins that link steps and host-only sources produce. Those prove no GPU support.
    pub(crate) has_functions: bool,
    /// The file offset of the enclosing fatbin, which identifies the translation unit.
    pub(crate) fatbin_offset: u64,
    /// For PTX, the version of the PTX language.
    pub(crate) version: Version,
}

/// The fields of an entry's header that this reader uses.
struct EntryHeader {
    kind: u16,
    header_size: u64,
    payload_size: u64,
    /// The length of the compressed data at the start of the payload. The rest of the payload is padding.
    compressed_size: u64,
    version: Version,
    sm_number: u16,
    flags: u64,
    decompressed_size: u64,
}

impl EntryHeader {
    fn parse(bytes: &[u8; ENTRY_HEADER_BYTES as usize]) -> Self {
        let field = |range: Range<usize>| little_endian_uint(&bytes[range]);
        Self {
            kind: field(0..2) as u16,
            header_size: field(4..8),
            payload_size: field(8..16),
            compressed_size: field(16..20),
            version: Version::new(field(26..28) as u32, field(24..26) as u32),
            sm_number: field(28..30) as u16,
            flags: field(40..48),
            decompressed_size: field(56..64),
        }
    }

    /// Returns `None` for entries that no GPU runs, such as the IR for link-time optimisation.
    fn code(&self) -> Option<Code> {
        let suffix = if self.flags & FLAG_ARCH_SPECIFIC != 0 {
            Suffix::Specific
        } else if self.flags & FLAG_FAMILY_SPECIFIC != 0 {
            Suffix::Family
        } else {
            Suffix::Plain
        };
        let sm = Sm { number: self.sm_number, suffix };
        match self.kind {
            KIND_PTX => Some(Code::Ptx(sm)),
            KIND_CUBIN => Some(Code::Cubin(sm)),
            _ => None,
        }
    }
}

/// Calls `visit` for every entry of the fatbins that fill the `size` bytes at `start`.
pub(crate) fn visit_entries(
    file: &mut (impl Read + Seek),
    start: u64,
    size: u64,
    visit: &mut impl FnMut(FatbinEntry),
) -> Result<()> {
    let end = start.saturating_add(size);
    let mut position = start;
    while end - position >= FATBIN_HEADER_BYTES {
        let mut header = [0; FATBIN_HEADER_BYTES as usize];
        file.seek(SeekFrom::Start(position))?;
        file.read_exact(&mut header)?;
        if header[..4] != MAGIC {
            let is_padding = header[..8] == [0; 8];
            ensure!(is_padding, "no fatbin begins at byte {position}");
            position += FATBIN_ALIGNMENT;
            continue;
        }

        let header_size = little_endian_uint(&header[6..8]).max(FATBIN_HEADER_BYTES);
        let entries_size = little_endian_uint(&header[8..16]);
        let mut entry_start = position.saturating_add(header_size);
        let fatbin = position..entry_start.saturating_add(entries_size);
        ensure!(fatbin.end <= end, "the fatbin at byte {position} is cut short");
        while entry_start < fatbin.end {
            entry_start = visit_entry(file, entry_start, &fatbin, visit)?;
        }

        let next_offset = (fatbin.end - start).checked_next_multiple_of(FATBIN_ALIGNMENT).unwrap_or(size);
        position = start.saturating_add(next_offset).min(end);
    }
    Ok(())
}

/// Reads the entry at `start`, and returns the offset of the next entry.
fn visit_entry(
    file: &mut (impl Read + Seek),
    start: u64,
    fatbin: &Range<u64>,
    visit: &mut impl FnMut(FatbinEntry),
) -> Result<u64> {
    let mut header_bytes = [0; ENTRY_HEADER_BYTES as usize];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut header_bytes)?;
    let header = EntryHeader::parse(&header_bytes);

    let payload_start = start.saturating_add(header.header_size);
    let next_entry = payload_start.saturating_add(header.payload_size);
    ensure!(
        header.header_size >= ENTRY_HEADER_BYTES && next_entry <= fatbin.end,
        "the fatbin entry at byte {start} has a wrong size"
    );

    if header.kind == KIND_GROUP {
        visit_group(file, &header, payload_start, fatbin.start, visit)?;
    } else if let Some(code) = header.code() {
        let is_large = header.payload_size.max(header.decompressed_size) > MAX_EMPTY_ENTRY_BYTES;
        let has_functions =
            is_large || contains_functions(code, &read_payload(file, payload_start, &header)?);
        visit(FatbinEntry {
            code,
            bytes: header.payload_size,
            has_functions,
            fatbin_offset: fatbin.start,
            version: header.version,
        });
    }
    Ok(next_entry)
}

/// Visits the members of a group. The file's position must be just after `group`'s own fields.
///
/// A member has the usual header, except that its `header_size` is its offset in the decompressed payload.
fn visit_group(
    file: &mut (impl Read + Seek),
    group: &EntryHeader,
    payload_start: u64,
    fatbin_offset: u64,
    visit: &mut impl FnMut(FatbinEntry),
) -> Result<()> {
    let mut prefix = [0; GROUP_PREFIX_BYTES as usize];
    file.read_exact(&mut prefix)?;
    let count = little_endian_uint(&prefix[..4]);
    let room =
        (group.header_size - ENTRY_HEADER_BYTES).saturating_sub(GROUP_PREFIX_BYTES) / ENTRY_HEADER_BYTES;
    ensure!(count <= room, "a group of fatbin entries has a wrong size");

    let mut members = Vec::new();
    for _ in 0..count {
        let mut header_bytes = [0; ENTRY_HEADER_BYTES as usize];
        file.read_exact(&mut header_bytes)?;
        members.push(EntryHeader::parse(&header_bytes));
    }

    let largest_member = members.iter().map(|member| member.payload_size).max().unwrap_or(0);
    let is_large = largest_member > MAX_EMPTY_ENTRY_BYTES
        || group.payload_size.max(group.decompressed_size) > MAX_EMPTY_ENTRY_BYTES.saturating_mul(count);
    let payload = if is_large { Vec::new() } else { read_payload(file, payload_start, group)? };
    for member in members {
        let Some(code) = member.code() else { continue };
        let start = member.header_size as usize;
        let content =
            payload.get(start..start.saturating_add(member.payload_size as usize)).unwrap_or_default();
        visit(FatbinEntry {
            code,
            // The members are compressed together, so each is given an equal share.
            bytes: group.payload_size / count,
            has_functions: is_large || contains_functions(code, content),
            fatbin_offset,
            version: member.version,
        });
    }
    Ok(())
}

/// Reads an entry's code into memory, and decompresses it if necessary.
fn read_payload(file: &mut (impl Read + Seek), start: u64, header: &EntryHeader) -> Result<Vec<u8>> {
    let mut payload = vec![0; header.payload_size as usize];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut payload)?;
    if header.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
        return Ok(payload);
    }

    payload.truncate(header.compressed_size as usize);
    if header.flags & FLAG_LZ4 != 0 {
        return Ok(lz4_flex::block::decompress(&payload, header.decompressed_size as usize)?);
    }
    let mut decompressed = Vec::new();
    let decoder = ruzstd::decoding::StreamingDecoder::new(payload.as_slice())?;
    decoder.take(header.decompressed_size).read_to_end(&mut decompressed)?;
    Ok(decompressed)
}

/// PTX declares functions with `.entry` or `.func`. A cubin has a `.text.NAME` section for each function.
fn contains_functions(code: Code, payload: &[u8]) -> bool {
    let markers: &[&[u8]] = if code.is_ptx() { &[b".entry", b".func"] } else { &[b".text."] };
    markers.iter().any(|marker| memmem::find(payload, marker).is_some())
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    const KIND_LINK_TIME_IR: u16 = 8;

    fn entry(kind: u16, sm_number: u32, flags: u64, payload: &[u8]) -> Vec<u8> {
        let mut header = [0; 64];
        header[..2].copy_from_slice(&kind.to_le_bytes());
        header[4] = 64;
        header[8..16].copy_from_slice(&(payload.len() as u64).to_le_bytes());
        header[28..32].copy_from_slice(&sm_number.to_le_bytes());
        header[40..48].copy_from_slice(&flags.to_le_bytes());
        [&header, payload].concat()
    }

    fn fatbin(entries: &[Vec<u8>]) -> Vec<u8> {
        let body = entries.concat();
        let version_and_header_size = [1, 0, 16, 0];
        [&MAGIC[..], &version_and_header_size, &(body.len() as u64).to_le_bytes(), &body].concat()
    }

    fn two_fatbins_with_padding() -> Vec<u8> {
        let first = fatbin(&[
            entry(KIND_CUBIN, 90, FLAG_ARCH_SPECIFIC, b".text.k\0"),
            entry(KIND_LINK_TIME_IR, 90, 0, b"lto ir\0\0"),
            entry(KIND_PTX, 80, 0, b".entry k"),
        ]);
        let second = fatbin(&[entry(KIND_CUBIN, 100, FLAG_FAMILY_SPECIFIC, b"no code\0")]);
        [first, vec![0; 24], second].concat()
    }

    /// Returns each entry's architecture, and whether the entry has functions.
    fn list_entries(bytes: &[u8]) -> Result<Vec<(String, bool)>> {
        let mut entries = Vec::new();
        let mut visit = |entry: FatbinEntry| entries.push((entry.code.to_string(), entry.has_functions));
        visit_entries(&mut Cursor::new(bytes), 0, bytes.len() as u64, &mut visit)?;
        Ok(entries)
    }

    #[test]
    fn lists_the_entries_of_fatbins_separated_by_padding() {
        let expected = [("sm_90a", true), ("compute_80", true), ("sm_100f", false)]
            .map(|(arch, has_functions)| (arch.to_owned(), has_functions));
        assert_eq!(list_entries(&two_fatbins_with_padding()).unwrap(), expected);
    }

    #[test]
    fn lists_the_members_of_a_group() {
        let member = |sm_number, flags, offset| {
            let mut header = entry(KIND_CUBIN, sm_number, flags, &[0; 8]);
            header[4] = offset;
            header[..64].to_vec()
        };
        let members =
            [vec![2, 0, 0, 0, 0, 0, 0, 0], member(80, 0, 0), member(90, FLAG_ARCH_SPECIFIC, 8)].concat();
        let mut group = entry(KIND_GROUP, 0, 0, b".text.k\0no code\0");
        group[4] += members.len() as u8;
        group.splice(64..64, members);

        let expected = [("sm_80".to_owned(), true), ("sm_90a".to_owned(), false)];
        assert_eq!(list_entries(&fatbin(&[group])).unwrap(), expected);
    }

    #[test]
    fn a_truncated_fatbin_is_an_error() {
        let error = list_entries(&two_fatbins_with_padding()[..100]).unwrap_err();
        assert!(error.to_string().contains("cut short"));
    }

    #[test]
    fn random_damage_never_causes_a_panic_or_extra_entries() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let mut bytes = two_fatbins_with_padding();
            for _ in 0..random.usize(1..5) {
                let offset = random.usize(..bytes.len());
                bytes[offset] = random.choice([0, 0x20, 0x80, 0xff, random.clone().u8(..)]).unwrap();
            }
            if let Ok(entries) = list_entries(&bytes) {
                assert!(entries.len() <= 4);
            }
        }
    }
}
