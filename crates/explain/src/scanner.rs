//! Accepts a log one line at a time, and classifies each line once the lines after it have arrived.

use crate::{
    classifier::LineClassifier, clean, decode, evidence, explanation::Explanation, prefix, window::LogWindow,
};

/// Explains a log that arrives line by line.
///
/// Call [`Self::read_line`] for each line, and then [`Self::finish`]. The default scanner assumes
/// nothing about the log, not even that it comes from a build.
#[derive(Default)]
pub struct LogScanner {
    window: LogWindow,
    classifier: LineClassifier,
    /// The current line without escape sequences. The buffer is reused to avoid an allocation per line.
    clean_line: Vec<u8>,
}

impl LogScanner {
    /// Creates a scanner for a build that gpuwheel itself ran and saw fail.
    ///
    /// The log then need not show that it is a build or that it failed, and the remedies name
    /// gpuwheel's options.
    pub fn for_failed_gpuwheel_build() -> Self {
        Self { classifier: LineClassifier::for_failed_gpuwheel_build(), ..Self::default() }
    }

    /// Reads the next line of the log. Line breaks inside `line` split it into several lines.
    pub fn read_line(&mut self, line: &str) {
        decode::split_lines(line.as_bytes(), &mut |piece| self.read_line_bytes(piece));
    }

    /// Reads one line without line breaks. If it is stored as JSON, reads the lines inside it instead.
    pub(crate) fn read_line_bytes(&mut self, line: &[u8]) {
        match clean::unwrap_json_line(line) {
            Some(text) => decode::split_lines(text.as_bytes(), &mut |inner| self.push_line(inner)),
            None => self.push_line(line),
        }
    }

    /// Adds a line to the window, and classifies the window's lines if it is now full.
    fn push_line(&mut self, line: &[u8]) {
        clean::strip_escapes(line, &mut self.clean_line);
        let (step, text) = prefix::strip_prefixes(&self.clean_line);
        self.window.push(step, text);

        let ready_lines = self.window.ready_lines();
        if !ready_lines.is_empty() {
            self.classifier.classify_lines(&self.window, ready_lines.clone());
            self.window.advance_to(ready_lines.end);
        }
    }

    /// Ends the log and returns its explanation.
    pub fn finish(self) -> Explanation {
        let Self { window, mut classifier, .. } = self;
        classifier.classify_lines(&window, window.unread_lines());

        let Some(last_line) = window.lines.last() else { return Explanation::default() };
        let log_tail = evidence::lines_ending_at(&window, window.lines.len() - 1);
        classifier.into_selector().into_explanation(last_line.number, log_tail)
    }
}
