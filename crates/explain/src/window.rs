//! The part of the log that is in memory.
//!
//! The cleaned lines are stored end to end in one buffer, so that a phrase can be matched across a
//! line break.

use std::ops::Range;

use crate::prefix::DockerStep;

/// The window's lines are classified once its text has reached this size.
const FULL_WINDOW_BYTES: usize = 256 * 1024;
/// While a line is classified, the window also holds this many lines before it and after it.
pub(crate) const CONTEXT_LINES: usize = 24;

/// One line in the window. Blank lines are not stored.
pub(crate) struct Line {
    /// The line's position in the window's text, which omits its indentation.
    pub(crate) span: Range<usize>,
    /// How many bytes of indentation the line had.
    pub(crate) indent: usize,
    pub(crate) step: DockerStep,
    /// The line's number, counted from the start of the log. Blank lines are not counted.
    pub(crate) number: u64,
}

/// A sliding window over the log's lines.
#[derive(Default)]
pub(crate) struct LogWindow {
    /// The trimmed lines, each followed by `\n`.
    pub(crate) text: Vec<u8>,
    pub(crate) lines: Vec<Line>,
    /// The index of the first line that has not been classified.
    first_unread: usize,
}

impl LogWindow {
    /// Appends a line, unless it is blank.
    pub(crate) fn push(&mut self, step: DockerStep, line: &[u8]) {
        let indent = line.len() - line.trim_ascii_start().len();
        let trimmed = line.trim_ascii();
        if trimmed.is_empty() {
            return;
        }

        let start = self.text.len();
        let number = self.lines.last().map_or(0, |last| last.number + 1);
        self.lines.push(Line { span: start..start + trimmed.len(), indent, step, number });
        self.text.extend_from_slice(trimmed);
        self.text.push(b'\n');
    }

    /// Returns the text of the line at `index`, which is empty if there is no such line.
    pub(crate) fn line_text(&self, index: usize) -> &[u8] {
        self.lines.get(index).map_or(&[], |line| &self.text[line.span.clone()])
    }

    /// Returns the indexes of the lines that can be classified now. There are none until the window is full.
    pub(crate) fn ready_lines(&self) -> Range<usize> {
        let is_full = self.text.len() >= FULL_WINDOW_BYTES;
        let end = if is_full { self.lines.len().saturating_sub(CONTEXT_LINES) } else { 0 };
        self.first_unread..end
    }

    /// Returns the indexes of all lines that have not been classified.
    pub(crate) fn unread_lines(&self) -> Range<usize> {
        self.first_unread..self.lines.len()
    }

    /// Drops the lines before index `first_unread`, except those still needed as context.
    pub(crate) fn advance_to(&mut self, first_unread: usize) {
        let dropped_lines = first_unread.saturating_sub(CONTEXT_LINES);
        let dropped_bytes = self.lines[dropped_lines].span.start;
        self.text.drain(..dropped_bytes);
        self.lines.drain(..dropped_lines);

        for line in &mut self.lines {
            line.span = line.span.start - dropped_bytes..line.span.end - dropped_bytes;
        }
        self.first_unread = first_unread - dropped_lines;
    }
}
