//! Splits command lines and expands response files, as Microsoft's tools do.

use std::{
    iter::{Peekable, repeat_n},
    str::Chars,
};

use anyhow::Result;

/// A marker argument that follows each line of a response file. It is needed because `/link` applies
/// only to the rest of its own line.
pub(crate) const LINE_END: &str = "\n";

/// Replaces each `@FILE` with the arguments in that file, and puts [`LINE_END`] after each of its lines.
///
/// `unreadable_file_error` creates the calling tool's error for a file that cannot be read.
pub(crate) fn expand_response_files(
    args: &[String],
    unreadable_file_error: fn(&str) -> anyhow::Error,
) -> Result<Vec<String>> {
    let mut expanded = Vec::new();
    for arg in args {
        let Some(file) = arg.strip_prefix('@') else {
            expanded.push(arg.clone());
            continue;
        };

        let bytes = std::fs::read(file).map_err(|_| unreadable_file_error(file))?;
        for line in decode_response_file(&bytes).lines() {
            expanded.extend(split_args(line));
            expanded.push(LINE_END.to_owned());
        }
    }
    Ok(expanded)
}

/// Without a byte order mark, the real tools assume the ANSI code page. The fakes use Latin-1 for it.
fn decode_response_file(bytes: &[u8]) -> String {
    match bytes {
        [0xff, 0xfe, utf16 @ ..] => {
            let (byte_pairs, _odd_byte) = utf16.as_chunks();
            let units: Vec<_> = byte_pairs.iter().copied().map(u16::from_le_bytes).collect();
            String::from_utf16_lossy(&units)
        }
        [0xef, 0xbb, 0xbf, utf8 @ ..] => String::from_utf8_lossy(utf8).into_owned(),
        _ => bytes.iter().copied().map(char::from).collect(),
    }
}

/// Splits a command line into arguments, by the rules of Microsoft's C runtime.
pub(crate) fn split_args(command_line: &str) -> Vec<String> {
    let mut args = Vec::new();
    let mut current_arg: Option<String> = None;
    let mut is_in_quotes = false;

    let mut characters = command_line.chars().peekable();
    while let Some(character) = characters.next() {
        if character.is_ascii_whitespace() && !is_in_quotes {
            if let Some(arg) = current_arg.take() {
                args.push(arg);
            }
            continue;
        }

        let arg = current_arg.get_or_insert_default();
        match character {
            '\\' => read_backslashes(&mut characters, arg),
            // Inside quotes, two quotes stand for one.
            '"' if is_in_quotes && characters.peek() == Some(&'"') => {
                characters.next();
                arg.push('"');
            }
            '"' => is_in_quotes = !is_in_quotes,
            _ => arg.push(character),
        }
    }

    if let Some(arg) = current_arg {
        args.push(arg);
    }
    args
}

/// Reads a run of backslashes, of which the first has already been taken from `characters`.
///
/// Backslashes are special only before a quote. There, each pair stands for one backslash, and an odd
/// one escapes the quote.
fn read_backslashes(characters: &mut Peekable<Chars>, arg: &mut String) {
    let mut count = 1;
    while characters.next_if_eq(&'\\').is_some() {
        count += 1;
    }

    if characters.peek() != Some(&'"') {
        arg.extend(repeat_n('\\', count));
        return;
    }
    arg.extend(repeat_n('\\', count / 2));
    if count % 2 == 1 {
        characters.next();
        arg.push('"');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_split_as_microsoft_documents() {
        assert_eq!(split_args(r#""a b c" d e"#), ["a b c", "d", "e"]);
        assert_eq!(split_args(r#""ab\"c" "\\" d"#), ["ab\"c", "\\", "d"]);
        assert_eq!(split_args(r#"a\\\b d"e f"g h"#), [r"a\\\b", "de fg", "h"]);
        assert_eq!(split_args(r#"a\\\"b c"#), [r#"a\"b"#, "c"]);
        assert_eq!(split_args("a\\\\\\\\\"b c\"\r\n\"\""), [r"a\\b c", ""]);
    }

    #[test]
    fn a_response_file_is_unicode_only_with_a_byte_order_mark() {
        assert_eq!(decode_response_file(b"\xff\xfe\xe9\x00"), "é");
        assert_eq!(decode_response_file("\u{feff}é".as_bytes()), "é");
        assert_eq!(decode_response_file("é".as_bytes()), "Ã©");
    }
}
