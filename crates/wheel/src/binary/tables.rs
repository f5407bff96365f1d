//! Reads a binary's symbol and string tables in one pass each, without holding a whole table in memory.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
};

use anyhow::{Context, Result, ensure};

const MAX_SYMBOLS: usize = 2_000_000;
/// A longer string is truncated. Imports and exports are truncated alike, so they still match.
const MAX_STRING_BYTES: u64 = 16 * 1024;
const STRING_BUFFER_BYTES: usize = 64 * 1024;

/// Calls `parse_row` for each `row_bytes` bytes of `table`, and collects the values that it returns.
pub(super) fn filter_map_rows<T>(
    mut file: &File,
    table: Range<u64>,
    row_bytes: usize,
    mut parse_row: impl FnMut(&[u8]) -> Option<T>,
) -> Result<Vec<T>> {
    file.seek(SeekFrom::Start(table.start))?;
    let mut reader = BufReader::new(file);
    let mut row = vec![0; row_bytes];
    let mut values = Vec::new();

    let row_count = (table.end - table.start) / row_bytes as u64;
    for _ in 0..row_count {
        reader.read_exact(&mut row).context("its table of symbols is cut short")?;
        if let Some(value) = parse_row(&row) {
            values.push(value);
        }
        ensure!(values.len() <= MAX_SYMBOLS, "it has more than {MAX_SYMBOLS} symbols");
    }
    Ok(values)
}

/// Reads the NUL-terminated string at each file offset in `offsets`, in the order of the file.
///
/// `visit` receives each string, and the value that was paired with its offset.
pub(super) fn visit_strings<T>(
    mut file: &File,
    mut offsets: Vec<(u64, T)>,
    mut visit: impl FnMut(&[u8], T),
) -> Result<()> {
    offsets.sort_by_key(|(offset, _)| *offset);
    file.rewind()?;
    let mut reader = BufReader::with_capacity(STRING_BUFFER_BYTES, file);
    let mut string = Vec::new();
    let mut reader_position = 0;

    for (offset, value) in offsets {
        // A relative seek keeps the buffer if the next string is already in it.
        reader.seek_relative(i64::try_from(offset)? - reader_position)?;
        string.clear();
        let length = (&mut reader).take(MAX_STRING_BYTES).read_until(0, &mut string)?;
        reader_position = i64::try_from(offset + length as u64)?;
        visit(string.strip_suffix(&[0]).unwrap_or(&string), value);
    }
    Ok(())
}
