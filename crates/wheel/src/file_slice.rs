//! A byte range of an open file. Every read is checked against the end of the range.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
};

use anyhow::{Result, ensure};
use memchr::memmem;

const SEARCH_CHUNK_BYTES: u64 = 64 * 1024;

/// Works like `&[u8]` for data that stays on disk. Reading through [`Read`] drops bytes from its front.
#[derive(Clone, Copy)]
pub(crate) struct FileSlice<'a> {
    file: &'a File,
    start: u64,
    pub(crate) size: u64,
}

impl<'a> FileSlice<'a> {
    /// The first `size` bytes of `file`.
    pub(crate) fn new(file: &'a File, size: u64) -> Self {
        Self { file, start: 0, size }
    }

    /// The `size` bytes at `offset`. Fails if they do not fit in this slice.
    pub(crate) fn slice(self, offset: u64, size: u64) -> Result<Self> {
        let fits = offset.checked_add(size).is_some_and(|end| end <= self.size);
        ensure!(fits, "its device code is cut short");
        Ok(Self { start: self.start + offset, size, ..self })
    }

    /// The bytes in `range`. Fails if they do not fit in this slice.
    pub(crate) fn slice_range(self, range: &Range<u64>) -> Result<Self> {
        self.slice(range.start, range.end - range.start)
    }

    /// Everything from `offset` to the end.
    pub(crate) fn skip(self, offset: u64) -> Result<Self> {
        self.slice(offset, self.size.saturating_sub(offset))
    }

    /// Reads the `N` bytes at `offset`.
    pub(crate) fn read_array_at<const N: usize>(self, offset: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.slice(offset, N as u64)?.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads the little-endian unsigned integer of `N` bytes at `offset`.
    pub(crate) fn read_uint_at<const N: usize>(self, offset: u64) -> Result<u64> {
        Ok(little_endian_uint(&self.read_array_at::<N>(offset)?))
    }

    /// Reads the first `max_bytes` bytes, or the whole slice if it is shorter.
    pub(crate) fn read_prefix(mut self, max_bytes: u64) -> Result<Vec<u8>> {
        let mut prefix = vec![0; max_bytes.min(self.size) as usize];
        self.read_exact(&mut prefix)?;
        Ok(prefix)
    }

    /// Skips the zero bytes that linkers insert as padding. Returns `None` if nothing else follows.
    pub(crate) fn skip_padding(self) -> Result<Option<Self>> {
        let mut reader = BufReader::new(self);
        loop {
            let chunk = reader.fill_buf()?;
            if chunk.is_empty() {
                return Ok(None);
            }

            let zero_count = chunk.iter().take_while(|byte| **byte == 0).count();
            let has_found_data = zero_count < chunk.len();
            reader.consume(zero_count);
            if has_found_data {
                let padding_size = self.size - remaining_bytes(&reader);
                return Ok(Some(self.skip(padding_size)?));
            }
        }
    }

    /// Whether any of `patterns` occurs in the slice.
    pub(crate) fn contains_any(mut self, patterns: &[&[u8]]) -> Result<bool> {
        // Chunks overlap, so that a pattern on the border between two of them is found too.
        let overlap = patterns.iter().map(|pattern| pattern.len() as u64).max().unwrap_or_default();
        loop {
            let chunk = self.read_prefix(SEARCH_CHUNK_BYTES + overlap)?;
            if patterns.iter().any(|pattern| memmem::find(&chunk, pattern).is_some()) {
                return Ok(true);
            }
            if self.size <= SEARCH_CHUNK_BYTES {
                return Ok(false);
            }
            self = self.skip(SEARCH_CHUNK_BYTES)?;
        }
    }
}

impl Read for FileSlice<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // All slices of a file share one file position, so another slice may have moved it.
        self.file.seek(SeekFrom::Start(self.start))?;
        let length = self.file.take(self.size).read(buffer)?;
        self.start += length as u64;
        self.size -= length as u64;
        Ok(length)
    }
}

/// How many bytes of its slice `reader` has not yet handed out, including those in its buffer.
pub(crate) fn remaining_bytes(reader: &BufReader<FileSlice>) -> u64 {
    reader.get_ref().size + reader.buffer().len() as u64
}

/// Decodes a little-endian unsigned integer of up to eight bytes.
pub(crate) fn little_endian_uint(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}
