//! Recognises source code that a compiler, a Python traceback or Docker quotes in a log.
//!
//! Quoted source may contain any words, including those of an error message.

use crate::window::LogWindow;

/// Returns whether the window's line at `index` is quoted source code.
pub(crate) fn is_quoted_source(window: &LogWindow, index: usize) -> bool {
    starts_with_line_number(window.line_text(index))
        || is_underline(window.line_text(index + 1))
        || is_traceback_source(window, index)
}

/// Returns whether `line` holds only the marks, such as `^~~~`, with which a compiler points at the
/// source on the line above.
pub(crate) fn is_underline(line: &[u8]) -> bool {
    line.contains(&b'^') && line.iter().all(|byte| b"^~ \t".contains(byte))
}

/// Recognises a margin such as gcc's `12 | `. A notebook puts an arrow before the number.
fn starts_with_line_number(line: &[u8]) -> bool {
    let arrow_length = line.iter().take_while(|byte| b"->".contains(byte)).count();
    let after_arrow = line[arrow_length..].trim_ascii_start();
    let digit_count = after_arrow.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let after_number = &after_arrow[digit_count..];
    digit_count > 0 && (after_number.starts_with(b" |") || after_number.starts_with(b"  "))
}

/// Recognises the source that Python indents below each `File "..."` line of a traceback.
fn is_traceback_source(window: &LogWindow, index: usize) -> bool {
    let Some(above) = index.checked_sub(1) else { return false };
    let is_indented_below_frame = window.line_text(above).starts_with(b"File \"")
        && window.lines[above].indent < window.lines[index].indent;

    // A frame in `<string>` has no source, so the exception comes right after it. The exception can
    // look indented if pasting the log removed the frame's indentation.
    let first_word = window.line_text(index).split(|byte| *byte == b' ').next();
    let is_exception = first_word.is_some_and(|word| word.ends_with(b"Error:"));

    is_indented_below_frame && !is_exception
}
