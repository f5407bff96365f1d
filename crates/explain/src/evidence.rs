//! Picks the few log lines that show an error, and formats them for printing.

use crate::{
    matcher::PhraseMatch,
    window::{CONTEXT_LINES, LogWindow},
};

const MAX_EVIDENCE_LINES: usize = 8;
/// A longer line is shortened to this size.
const MAX_SHOWN_BYTES: usize = 800;
const MAX_SHOWN_INDENT: usize = MAX_SHOWN_BYTES / 8;

/// A line that starts in one of these ways follows an error message, and is no part of it.
const LINES_AFTER_A_MESSAGE: [&str; 14] = [
    "[end of output]",
    "note: This error",
    "hint: This",
    "error:",
    "ERROR:",
    "Traceback (",
    "During handling of",
    "The above exception",
    "The backend ended",
    "gpuwheel: ",
    "Call Stack (",
    "-- ",
    "$ /",
    "##[",
];
/// A message with one of these words, in lower case, tells its reader what to do.
const WORDS_OF_ADVICE: [&str; 10] =
    ["please", "try", "set", "export", "install", "use", "pass", "run", "specify", "instead"];

/// Returns the error line at `index`, the lines into which it wraps, and the lines indented below it.
pub(crate) fn for_error(window: &LogWindow, index: usize, found: &PhraseMatch) -> Vec<String> {
    let error_line = &window.lines[index];
    let match_offset = found.span.start - error_line.span.start;
    let mut evidence = vec![format_line(window.line_text(index), match_offset)];
    if let Some(rest) = rest_of_message_with_advice(window, index) {
        evidence.extend(rest);
        return evidence;
    }

    for line in window.lines[index + 1..].iter().take(MAX_EVIDENCE_LINES - 1) {
        let text = &window.text[line.span.clone()];
        let is_part_of_match = line.span.start < found.span.end;
        let is_indented = line.indent > error_line.indent;
        let continues_sentence =
            line.number == error_line.number + 1 && text[0].is_ascii_lowercase() && !text.contains(&b':');
        let belongs_to_error =
            is_part_of_match || (line.step == error_line.step && (is_indented || continues_sentence));
        if !belongs_to_error {
            break;
        }

        let indent = line.indent.saturating_sub(error_line.indent).min(MAX_SHOWN_INDENT);
        evidence.push(" ".repeat(indent) + &format_line(text, 0));
    }
    evidence
}

/// Returns the further lines of a Python exception or a CMake error, if they hold the author's own advice.
///
/// A compiler's error is followed by source code and by other errors, so it never gets this treatment.
fn rest_of_message_with_advice(window: &LogWindow, index: usize) -> Option<Vec<String>> {
    let first_line = &window.lines[index];
    let first_text = String::from_utf8_lossy(window.line_text(index));
    let first_word = first_text.split(' ').next().unwrap_or_default();
    let is_exception = first_word.ends_with("Error:") || first_word.ends_with("Exception:");
    if !is_exception && !first_text.starts_with("CMake Error") {
        return None;
    }

    // Python does not indent the further lines of a message, and CMake does.
    let least_indent = first_line.indent + usize::from(!is_exception);
    let mut rest = Vec::new();
    for line in window.lines[index + 1..].iter().take(CONTEXT_LINES) {
        let text = format_line(&window.text[line.span.clone()], 0);
        let has_ended = line.step != first_line.step
            || line.indent < least_indent
            || LINES_AFTER_A_MESSAGE.iter().any(|start| text.starts_with(start));
        if has_ended {
            break;
        }
        rest.push(" ".repeat((line.indent - first_line.indent).min(MAX_SHOWN_INDENT)) + &text);
    }

    let mut words =
        rest.iter().flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-'));
    words.any(|word| WORDS_OF_ADVICE.contains(&word.to_lowercase().as_str())).then_some(rest)
}

/// Returns the lines that lead up to the failure summary at `index`.
///
/// When Python reports that a subprocess failed, the subprocess printed its reason before Python's
/// traceback. The frames would push that reason out of sight, so they are left out.
pub(crate) fn for_failure_summary(
    window: &LogWindow,
    index: usize,
    lines_before_traceback: &[String],
) -> Vec<String> {
    let summary = window.line_text(index);
    if lines_before_traceback.is_empty() || !summary.starts_with(b"subprocess.CalledProcessError") {
        return lines_ending_at(window, index);
    }

    let first_kept = lines_before_traceback.len().saturating_sub(MAX_EVIDENCE_LINES - 1);
    let mut evidence = lines_before_traceback[first_kept..].to_vec();
    evidence.push(format_line(summary, 0));
    evidence
}

/// Returns the line at `last_index` and the few lines before it.
pub(crate) fn lines_ending_at(window: &LogWindow, last_index: usize) -> Vec<String> {
    let first_index = (last_index + 1).saturating_sub(MAX_EVIDENCE_LINES);
    (first_index..=last_index).map(|index| format_line(window.line_text(index), 0)).collect()
}

/// Makes a line printable. A long line is shortened to the part around the byte at `focus_offset`.
pub(crate) fn format_line(line: &[u8], focus_offset: usize) -> String {
    let latest_start = line.len().saturating_sub(MAX_SHOWN_BYTES);
    let start = focus_offset.saturating_sub(MAX_SHOWN_BYTES / 2).min(latest_start);
    let end = line.len().min(start + MAX_SHOWN_BYTES);

    let text = String::from_utf8_lossy(&line[start..end]).replace(char::is_control, " ");
    let leading_ellipsis = if start > 0 { "…" } else { "" };
    let trailing_ellipsis = if end < line.len() { "…" } else { "" };
    format!("{leading_ellipsis}{text}{trailing_ellipsis}")
}
