//! Follows a log while it is being written, as `tail -f` does.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use camino::Utf8Path;
use gpuwheel_model::Result;

use crate::Cancel;

/// A line that is longer than this is handled in pieces, which bounds the memory that it takes.
pub(crate) const MAX_LINE_BYTES: usize = 256 * 1024;
pub(crate) const READ_BUFFER_BYTES: usize = 64 * 1024;

/// Reads a growing log line by line.
pub struct LogTail {
    reader: BufReader<fs_err::File>,
    /// The start of a line whose end has not been written yet.
    partial_line: Vec<u8>,
    cancel: Cancel,
}

impl LogTail {
    /// Starts reading `offset` bytes into the file.
    pub(crate) fn new(path: &Utf8Path, offset: u64, cancel: &Cancel) -> Result<Self> {
        let mut file = fs_err::File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        let reader = BufReader::with_capacity(READ_BUFFER_BYTES, file);
        Ok(Self { reader, partial_line: Vec::new(), cancel: cancel.clone() })
    }

    /// Calls `on_line` with each line that has been completed since the last call, without its line end.
    pub fn read_new_lines(&mut self, mut on_line: impl FnMut(&str)) -> Result<()> {
        loop {
            let mut limited_reader = self.reader.by_ref().take(MAX_LINE_BYTES as u64);
            if limited_reader.read_until(b'\n', &mut self.partial_line)? == 0 {
                return Ok(());
            }

            if self.partial_line.ends_with(b"\n") || self.partial_line.len() >= MAX_LINE_BYTES {
                on_line(String::from_utf8_lossy(&self.partial_line).trim_end_matches(['\r', '\n']));
                self.partial_line.clear();
                self.cancel.check()?;
            }
        }
    }

    /// Calls `on_line` with all remaining lines, including a last one that has no line end.
    pub fn finish(mut self, mut on_line: impl FnMut(&str)) -> Result<()> {
        self.read_new_lines(&mut on_line)?;
        if !self.partial_line.is_empty() {
            on_line(&String::from_utf8_lossy(&self.partial_line));
        }
        Ok(())
    }
}
