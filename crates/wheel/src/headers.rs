//! Reads and edits the email-style headers of METADATA and WHEEL. An edit leaves every other byte as it is.
//!
//! The headers end where Python's parser ends them:
//! at the first line that neither starts a header nor continues one. The rest of the file is the body.

use std::{iter, ops::Range};

use anyhow::{Context, Result};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The content of a METADATA or WHEEL file.
pub(crate) struct Headers<'a> {
    content: &'a [u8],
}

/// One `Name: value` header, which may continue on indented lines.
pub(crate) struct Header<'a> {
    name: &'a [u8],
    /// The value without the white space around it.
    value: &'a [u8],
    /// The offset of `value` in the file.
    value_start: usize,
    /// The range of the file that its lines take up, including their line endings.
    lines: Range<usize>,
}

impl<'a> Header<'a> {
    /// Header names are compared without regard to case.
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.as_bytes())
    }

    /// Fails if the value is not UTF-8.
    pub(crate) fn value(&self) -> Result<&'a str> {
        str::from_utf8(self.value).with_context(|| format!("its {} is not UTF-8", self.name.escape_ascii()))
    }
}

impl<'a> Headers<'a> {
    /// A byte-order mark is dropped, because it would hide every header from pip.
    pub(crate) fn new(content: &'a [u8]) -> Self {
        Self { content: content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content) }
    }

    /// The values of all headers called `name`.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = Result<&'a str>> {
        self.iter().filter(move |header| header.is_named(name)).map(|header| header.value())
    }

    /// The value of the first header called `name`, if there is one.
    pub(crate) fn first_value(&self, name: &str) -> Result<Option<&'a str>> {
        self.values(name).next().transpose()
    }

    /// Returns the whole file with changed values.
    /// `new_value` returns `None` for a header that stays as it is.
    pub(crate) fn replace_values(
        &self,
        mut new_value: impl FnMut(&Header) -> Result<Option<String>>,
    ) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        let mut copied_up_to = 0;
        for header in self.iter() {
            if let Some(value) = new_value(&header)? {
                output.extend_from_slice(&self.content[copied_up_to..header.value_start]);
                output.extend_from_slice(value.as_bytes());
                copied_up_to = header.value_start + header.value.len();
            }
        }
        output.extend_from_slice(&self.content[copied_up_to..]);
        Ok(output)
    }

    /// Returns the whole file with the headers called `name` replaced by one header for each of `values`.
    ///
    /// The new headers come after all others, and get the line ending of the file's first line.
    pub(crate) fn replace_all(&self, name: &str, values: &[String]) -> Vec<u8> {
        let first_line = &self.content[..self.next_line_start(0)];
        let line_ending: &[u8] = if first_line.ends_with(b"\r\n") { b"\r\n" } else { b"\n" };

        let mut output = Vec::new();
        let mut body_start = 0;
        for header in self.iter() {
            body_start = header.lines.end;
            if !header.is_named(name) {
                output.extend_from_slice(&self.content[header.lines]);
            }
        }

        let lacks_line_ending = output.last().is_some_and(|last_byte| !b"\r\n".contains(last_byte));
        if lacks_line_ending {
            output.extend_from_slice(line_ending);
        }
        for value in values {
            output.extend([name.as_bytes(), b": ", value.as_bytes(), line_ending].concat());
        }
        output.extend_from_slice(&self.content[body_start..]);
        output
    }

    fn iter(&self) -> impl Iterator<Item = Header<'a>> {
        iter::successors(self.parse_header_at(0), |previous| self.parse_header_at(previous.lines.end))
    }

    /// Returns `None` if the line at `start` is not a header.
    fn parse_header_at(&self, start: usize) -> Option<Header<'a>> {
        let content = self.content;
        let name_length =
            content[start..].iter().position(|byte| *byte == b':' || !byte.is_ascii_graphic())?;
        let colon = start + name_length;
        if content[colon] != b':' {
            return None;
        }

        let mut end = self.next_line_start(colon);
        while matches!(content.get(end), Some(b' ' | b'\t')) {
            end = self.next_line_start(end);
        }

        let after_colon = content[colon + 1..end].trim_ascii_end();
        let value = after_colon.trim_ascii_start();
        let value_start = colon + 1 + after_colon.len() - value.len();
        Some(Header { name: &content[start..colon], value, value_start, lines: start..end })
    }

    /// The offset just after the next line ending from `position`, or the end of the file if there is none.
    fn next_line_start(&self, position: usize) -> usize {
        let Some(line_length) = memchr::memchr2(b'\r', b'\n', &self.content[position..]) else {
            return self.content.len();
        };
        let line_end = position + line_length;
        if self.content[line_end..].starts_with(b"\r\n") { line_end + 2 } else { line_end + 1 }
    }
}
