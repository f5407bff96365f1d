//! NVIDIA's fat binaries: containers of cubins and PTX, one entry per target.
//!
//! NVIDIA publishes no layout. The tests hold this one to `cuobjdump`.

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

pub(crate) const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const CONTAINER_HEADER: u64 = 16;
const ENTRY_HEADER: u64 = 64;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SPECIFIC: u64 = 0x10_0000;
const FAMILY: u64 = 0x20_0000;
/// An entry this large is real code; only smaller ones are opened to see.
const LARGEST_EMPTY_ENTRY: u64 = 64 * 1024;

/// Whether a section of this name holds containers, and if so, whether of relocatable code, which
/// cannot run until it is device-linked. Microsoft's linker cuts names to eight bytes.
pub(crate) fn is_relocatable(section: &str) -> Option<bool> {
    match section {
        ".nv_fatbin" | ".nv_fatb" => Some(false),
        "__nv_relfatbin" | "__nv_rel" => Some(true),
        _ => None,
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    pub(crate) code: Code,
    pub(crate) bytes: u64,
    /// False for the empty cubins of link steps and host-only files, which prove nothing.
    pub(crate) has_functions: bool,
    /// Where its container begins. Each translation unit has one.
    pub(crate) container: u64,
    /// For PTX, the version of that language.
    pub(crate) version: Version,
}

fn number(header: &[u8], offset: usize, width: usize) -> u64 {
    header[offset..offset + width].iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

/// Visits every entry of the containers that fill `size` bytes from `start`.
pub(crate) fn read(
    file: &mut (impl Read + Seek),
    start: u64,
    size: u64,
    visit: &mut impl FnMut(Entry),
) -> Result<()> {
    let end = start.saturating_add(size);
    let mut position = start;
    while end - position >= CONTAINER_HEADER {
        let mut header = [0; CONTAINER_HEADER as usize];
        file.seek(SeekFrom::Start(position))?;
        file.read_exact(&mut header)?;
        if header[..4] != MAGIC {
            // The linker pads between containers.
            ensure!(header[..8] == [0; 8], "no fatbin begins at byte {position}");
            position += 8;
            continue;
        }
        let first_entry = position.saturating_add(number(&header, 6, 2).max(CONTAINER_HEADER));
        let container_end = first_entry.saturating_add(number(&header, 8, 8));
        ensure!(container_end <= end, "the fatbin at byte {position} is cut short");
        let container = position..container_end;
        position = first_entry;
        while position < container_end {
            position = read_entry(file, position, &container, visit)?;
        }
        position = start
            .saturating_add((container_end - start).checked_next_multiple_of(8).unwrap_or(size))
            .min(end);
    }
    Ok(())
}

/// Returns where the next entry begins.
fn read_entry(
    file: &mut (impl Read + Seek),
    start: u64,
    container: &Range<u64>,
    visit: &mut impl FnMut(Entry),
) -> Result<u64> {
    let mut header = [0; ENTRY_HEADER as usize];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut header)?;
    let (header_size, bytes) = (number(&header, 4, 4), number(&header, 8, 8));
    let next = start.saturating_add(header_size).saturating_add(bytes);
    ensure!(
        header_size >= ENTRY_HEADER && next <= container.end,
        "the fatbin entry at byte {start} has a wrong size"
    );

    let flags = number(&header, 40, 8);
    let suffix = match (flags & SPECIFIC, flags & FAMILY) {
        (0, 0) => Suffix::Plain,
        (0, _) => Suffix::Family,
        _ => Suffix::Specific,
    };
    let sm = Sm { number: number(&header, 28, 2) as u16, suffix };
    let code = match number(&header, 0, 2) {
        1 => Code::Ptx(sm),
        2 => Code::Cubin(sm),
        // Link-time IR and the like, which no GPU runs.
        _ => return Ok(next),
    };
    let expanded = number(&header, 56, 8);
    let has_functions = bytes.max(expanded) > LARGEST_EMPTY_ENTRY || {
        let mut payload = vec![0; bytes as usize];
        file.seek(SeekFrom::Start(start + header_size))?;
        file.read_exact(&mut payload)?;
        if flags & (LZ4 | ZSTD) != 0 {
            payload.truncate(number(&header, 16, 4) as usize);
            payload = decompress(&payload, flags, expanded)?;
        }
        holds_functions(code, &payload)
    };
    let version = Version::new(number(&header, 26, 2) as u32, number(&header, 24, 2) as u32);
    visit(Entry { code, bytes, has_functions, container: container.start, version });
    Ok(next)
}

fn decompress(payload: &[u8], flags: u64, expanded: u64) -> Result<Vec<u8>> {
    if flags & LZ4 != 0 {
        return Ok(lz4_flex::block::decompress(payload, expanded as usize)?);
    }
    let mut plain = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(payload)?.take(expanded).read_to_end(&mut plain)?;
    Ok(plain)
}

fn holds_functions(code: Code, payload: &[u8]) -> bool {
    let marks: &[&[u8]] = if code.is_ptx() { &[b".entry", b".func"] } else { &[b".text."] };
    marks.iter().any(|mark| memmem::find(payload, mark).is_some())
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn container(entries: &[(u16, u32, u64, &[u8])]) -> Vec<u8> {
        let mut body = Vec::new();
        for (kind, sm, flags, payload) in entries {
            let mut header = [0; 64];
            header[..2].copy_from_slice(&kind.to_le_bytes());
            header[4] = 64;
            header[8..16].copy_from_slice(&(payload.len() as u64).to_le_bytes());
            header[28..32].copy_from_slice(&sm.to_le_bytes());
            header[40..48].copy_from_slice(&flags.to_le_bytes());
            body.extend(header.iter().chain(*payload));
        }
        [&MAGIC[..], &[1, 0, 16, 0], &(body.len() as u64).to_le_bytes(), &body].concat()
    }

    fn sample() -> Vec<u8> {
        let first =
            container(&[(2, 90, SPECIFIC, b".text.k\0"), (8, 90, 0, b"lto ir\0\0"), (1, 80, 0, b".entry k")]);
        [first, vec![0; 24], container(&[(2, 100, FAMILY, b"no code\0")])].concat()
    }

    fn entries(bytes: &[u8]) -> Result<Vec<(String, bool)>> {
        let mut found = Vec::new();
        let mut visit = |entry: Entry| found.push((entry.code.to_string(), entry.has_functions));
        read(&mut Cursor::new(bytes), 0, bytes.len() as u64, &mut visit)?;
        Ok(found)
    }

    #[test]
    fn lists_targets_across_padded_containers() {
        let expected = [("sm_90a", true), ("compute_80", true), ("sm_100f", false)];
        assert_eq!(entries(&sample()).unwrap(), expected.map(|(name, real)| (name.to_owned(), real)));
    }

    #[test]
    fn a_cut_fatbin_is_an_error() {
        assert!(entries(&sample()[..100]).unwrap_err().to_string().contains("cut short"));
    }

    #[test]
    fn damage_never_panics_or_invents_entries() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let mut bytes = sample();
            for _ in 0..random.usize(1..5) {
                let at = random.usize(..bytes.len());
                bytes[at] = random.choice([0, 0x20, 0x80, 0xff, random.clone().u8(..)]).unwrap();
            }
            assert!(entries(&bytes).map_or(0, |found| found.len()) <= 4);
        }
    }
}
