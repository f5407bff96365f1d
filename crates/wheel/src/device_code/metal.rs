//! Finds Apple's device code: compiled Metal libraries, and shader source that is compiled at run time.
//!
//! Apple does not publish the layout of a library, so the tests check this reader against published wheels.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    ops::Range,
};

use anyhow::{Context, Result};
use memchr::{memchr, memmem, memrchr};

const MAGIC: &[u8] = b"MTLB";
const HEADER_BYTES: usize = 88;
const CHUNK_BYTES: u64 = 1 << 20;
/// Chunks overlap by more than the length of any marker, so that none is lost on the border between two.
const OVERLAP_BYTES: usize = 32;

/// Embedded text counts as shader source only if it declares a function that a GPU can start.
const ENTRY_POINT_MARKERS: [&str; 4] = ["kernel void", "[[kernel", "[[stage_in]]", "[[vertex_id]]"];
/// Embedded text must also show that its language is Metal, because OpenCL says `kernel void` too.
const LANGUAGE_MARKERS: [&str; 4] = ["<metal_stdlib>", "namespace metal", "[[buffer(", "[[ buffer("];
/// Looser markers suffice for a `.metal` file. Its language is known, and macros often declare its functions.
const SOURCE_FILE_MARKERS: [&str; 3] = ["kernel", "vertex", "fragment"];

/// Whether `prefix` is the start of a Metal library.
pub(crate) fn has_library_magic(prefix: &[u8]) -> bool {
    // The version after the magic contains a zero byte, which rules out a text that starts with `MTLB`.
    prefix.starts_with(MAGIC) && prefix.contains(&0)
}

/// The size of the library that fills `range`, or 0 if it has no functions.
pub(crate) fn library_size(file: &File, range: Range<u64>) -> Result<u64> {
    let library =
        MetalLibrary::read(file, range)?.context("its Metal library is cut short or has wrong sizes")?;
    Ok(library.code_size())
}

/// The size of a `.metal` file, or 0 if it declares no function for a GPU.
pub(crate) fn source_file_size(file: &File, file_size: u64) -> Result<u64> {
    let mut position = 0;
    while position < file_size {
        let chunk = Chunk::read(file, position..file_size)?;
        if chunk.find_markers(&SOURCE_FILE_MARKERS).next().is_some() {
            return Ok(file_size);
        }
        position += chunk.length_before_overlap as u64;
    }
    Ok(0)
}

/// The total size of the Metal libraries and shader source in a binary's `sections`.
///
/// All sections are searched, because there is no standard one. torch, ggml and torchvision each use a
/// different section, or plain C strings.
pub(crate) fn embedded_code_size(file: &File, mut sections: Vec<Range<u64>>) -> Result<u64> {
    sections.sort_by_key(|section| section.start);

    let mut libraries_size = 0;
    let mut source = EmbeddedSource::default();
    let mut position = 0;
    for section in sections {
        // The sections of a damaged file may overlap. Never go back, so that no byte is read twice.
        position = section.start.max(position);
        while position < section.end {
            let chunk = Chunk::read(file, position..section.end)?;

            let mut last_library_end = position;
            for offset in memmem::find_iter(&chunk.bytes, MAGIC) {
                let library_start = position + offset as u64;
                if library_start >= last_library_end
                    && let Some(library) = MetalLibrary::read(file, library_start..section.end)?
                {
                    libraries_size += library.code_size();
                    last_library_end = library_start + library.size;
                }
            }

            source.scan(&chunk);
            position = last_library_end.max(position + chunk.length_before_overlap as u64);
        }
    }
    Ok(libraries_size + source.code_size())
}

struct MetalLibrary {
    size: u64,
    has_functions: bool,
}

impl MetalLibrary {
    /// Reads the library at the start of `range`.
    ///
    /// Returns `None` unless the sizes in its header are consistent and fit in `range`.
    /// The magic alone is not enough, because names in Metal's API, such as `MTLBuffer`, start with it too.
    fn read(file: &File, range: Range<u64>) -> Result<Option<Self>> {
        let available_bytes = range.end - range.start;
        if available_bytes < HEADER_BYTES as u64 {
            return Ok(None);
        }
        let mut header = [0; HEADER_BYTES];
        read_exact_at(file, range.start, &mut header)?;

        // The header consists of 64-bit fields. Two hold the magic and versions, and one the total size. Then
        // come the offset and size of each of four regions, of which the first is the list of functions.
        let field = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
        let size = field(2);
        let function_list_offset = field(3);
        let regions_fit =
            [3, 5, 7, 9].iter().all(|index| field(*index).saturating_add(field(index + 1)) <= size);
        let function_list_fits = (HEADER_BYTES as u64..=size).contains(&function_list_offset);
        if size > available_bytes || !regions_fit || !function_list_fits {
            return Ok(None);
        }

        let mut function_count = [0; 4];
        if size - function_list_offset >= function_count.len() as u64 {
            read_exact_at(file, range.start + function_list_offset, &mut function_count)?;
        }
        Ok(Some(Self { size, has_functions: function_count != [0; 4] }))
    }

    fn code_size(&self) -> u64 {
        if self.has_functions { self.size } else { 0 }
    }
}

/// The C strings of a binary that look like shader source.
///
/// The markers may be in different strings, because a program may join several before it compiles them.
#[derive(Default)]
struct EmbeddedSource {
    has_entry_point: bool,
    has_language_marker: bool,
    /// The total length of the strings that contain a marker.
    size: u64,
}

impl EmbeddedSource {
    fn scan(&mut self, chunk: &Chunk) {
        let mut marker_offsets: Vec<usize> = chunk.find_markers(&ENTRY_POINT_MARKERS).collect();
        let entry_point_count = marker_offsets.len();
        marker_offsets.extend(chunk.find_markers(&LANGUAGE_MARKERS));
        self.has_entry_point |= entry_point_count > 0;
        self.has_language_marker |= marker_offsets.len() > entry_point_count;

        // Count each string once, however many markers it has.
        marker_offsets.sort_unstable();
        let text = &chunk.bytes[..chunk.length_before_overlap];
        let mut string_end = 0;
        for offset in marker_offsets {
            if offset >= string_end {
                let string_start = memrchr(0, &text[..offset]).map_or(0, |terminator| terminator + 1);
                string_end = memchr(0, &text[offset..]).map_or(text.len(), |length| offset + length);
                self.size += (string_end - string_start) as u64;
            }
        }
    }

    fn code_size(&self) -> u64 {
        if self.has_entry_point && self.has_language_marker { self.size } else { 0 }
    }
}

/// The first [`CHUNK_BYTES`] of a file range, held in memory for searching.
struct Chunk {
    bytes: Vec<u8>,
    /// Where the next chunk starts. The bytes from here on are read again as part of it.
    length_before_overlap: usize,
}

impl Chunk {
    fn read(file: &File, range: Range<u64>) -> Result<Self> {
        let range_size = range.end - range.start;
        let mut bytes = vec![0; range_size.min(CHUNK_BYTES) as usize];
        read_exact_at(file, range.start, &mut bytes)?;
        if range_size <= CHUNK_BYTES {
            return Ok(Self { length_before_overlap: bytes.len(), bytes });
        }

        // Stop after the last complete C string, so that only a very long string is split between chunks.
        let middle = bytes.len() / 2;
        let length_before_overlap = match memrchr(0, &bytes[middle..]) {
            Some(terminator) => middle + terminator + 1,
            None => bytes.len() - OVERLAP_BYTES,
        };
        Ok(Self { bytes, length_before_overlap })
    }

    /// The offsets of all `markers` that start before the overlap.
    fn find_markers(&self, markers: &[&str]) -> impl Iterator<Item = usize> {
        markers
            .iter()
            .flat_map(|marker| memmem::find_iter(&self.bytes, *marker))
            .filter(|offset| *offset < self.length_before_overlap)
    }
}

fn read_exact_at(mut file: &File, offset: u64, buffer: &mut [u8]) -> Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    Ok(file.read_exact(buffer)?)
}
