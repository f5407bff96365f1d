//! Turns a byte stream into lines of bounded length.
//!
//! UTF-16 is converted to UTF-8. Other encodings are left as they are, since the phrases that matter
//! in them are ASCII.

use std::io::{self, Read};

const CHUNK_BYTES: usize = 64 * 1024;
/// The encoding is detected from this many bytes at the start of the log.
const ENCODING_SAMPLE_BYTES: usize = 512;
/// A longer line is split into pieces, as if it had been wrapped.
const MAX_LINE_BYTES: usize = 16 * 1024;
const BYTE_ORDER_MARK: u16 = 0xfeff;

/// Reads one UTF-16 code unit in a particular byte order.
type Utf16UnitReader = fn([u8; 2]) -> u16;

#[derive(Clone, Copy)]
enum Encoding {
    Utf16(Utf16UnitReader),
    /// UTF-8 or a legacy code page.
    AsciiCompatible,
}

/// Reads `log` to its end, and calls `on_line` with each line that is not empty.
pub(crate) fn read_lines(mut log: impl Read, mut on_line: impl FnMut(&[u8])) -> io::Result<()> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    let mut text = Vec::new();
    let mut encoding = None;
    loop {
        chunk.clear();
        // Every chunk but the last is full, so no chunk ends inside a UTF-16 code unit.
        if log.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? == 0 {
            split_lines(&text, &mut on_line);
            return Ok(());
        }

        match *encoding.get_or_insert_with(|| detect_encoding(&chunk)) {
            Encoding::Utf16(read_unit) => append_utf16(&chunk, read_unit, &mut text),
            Encoding::AsciiCompatible => {
                // PowerShell's `>>` appends UTF-16 to a file of any encoding. Dropping its zero bytes
                // and its byte order mark recovers the ASCII text.
                if memchr::memchr(0, &chunk).is_some() {
                    chunk.retain(|byte| !matches!(byte, 0 | 0xfe | 0xff));
                }
                text.extend_from_slice(&chunk);
            }
        }

        // An unfinished line waits for the next chunk, except for its pieces of maximum length.
        let complete_lines_end = memchr::memrchr2(b'\n', b'\r', &text).map_or(0, |end| end + 1);
        let waiting_bytes = (text.len() - complete_lines_end) % MAX_LINE_BYTES;
        let ready_bytes = text.len() - waiting_bytes;
        split_lines(&text[..ready_bytes], &mut on_line);
        text.drain(..ready_bytes);
    }
}

/// Calls `on_line` with each line of `text` that is not empty.
///
/// A carriage return also ends a line, because the text that a terminal would overwrite may be the error.
pub(crate) fn split_lines(text: &[u8], on_line: &mut impl FnMut(&[u8])) {
    let mut rest = text;
    while let Some(start) = rest.iter().position(|byte| !matches!(byte, b'\n' | b'\r')) {
        let piece = &rest[start..rest.len().min(start + MAX_LINE_BYTES)];
        let length = memchr::memchr2(b'\n', b'\r', piece).unwrap_or(piece.len());
        on_line(&piece[..length]);
        rest = &rest[start + length..];
    }
}

/// Recognises UTF-16 by its byte order mark, or else by the zero byte beside each ASCII character.
fn detect_encoding(first_chunk: &[u8]) -> Encoding {
    let sample = &first_chunk[..first_chunk.len().min(ENCODING_SAMPLE_BYTES)];
    let (units, _odd_byte) = sample.as_chunks::<2>();

    for read_unit in [u16::from_le_bytes as Utf16UnitReader, u16::from_be_bytes] {
        let has_byte_order_mark = units.first().is_some_and(|&unit| read_unit(unit) == BYTE_ORDER_MARK);
        let ascii_count = units.iter().filter(|&&unit| (1..0x80).contains(&read_unit(unit))).count();
        let is_mostly_ascii = 4 * ascii_count > 3 * units.len();
        if has_byte_order_mark || is_mostly_ascii {
            return Encoding::Utf16(read_unit);
        }
    }
    Encoding::AsciiCompatible
}

/// Converts the UTF-16 in `bytes` to UTF-8, and appends it to `text`.
fn append_utf16(bytes: &[u8], read_unit: Utf16UnitReader, text: &mut Vec<u8>) {
    let (units, _odd_byte) = bytes.as_chunks::<2>();
    for decoded in char::decode_utf16(units.iter().map(|&unit| read_unit(unit))) {
        let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
        if character.is_ascii() {
            text.push(character as u8);
        } else {
            text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
}
