//! Reads and writes response files, which hold a compiler's arguments, including Windows' quoting rules.

use std::{
    io::{self, Write},
    iter::Peekable,
    str::Chars,
};

use gpuwheel_model::{Os, paths::tool_safe_temp_dir, text};
use tempfile::TempPath;

/// Windows allows 32,767 characters in a command line, including the program's own path.
const MAX_WINDOWS_ARGS_LENGTH: usize = 30_000;

/// The rules by which a compiler splits text into words.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum QuotingStyle {
    /// The rules of a POSIX shell.
    Posix,
    /// The rules of Microsoft's C library. Backslashes are special only before a quote, where they
    /// escape each other and the quote.
    Msvc,
    /// The rules of nvcc on Windows. A backslash escapes a quote, but never another backslash.
    WindowsNvcc,
}

impl QuotingStyle {
    /// Returns the rules that nvcc uses on `os`.
    pub(super) fn for_nvcc(os: Os) -> Self {
        if os == Os::Windows { Self::WindowsNvcc } else { Self::Posix }
    }
}

/// Returns the words in a response file, or `None` if it cannot be read reliably.
pub(super) fn read(path: &str, style: QuotingStyle) -> Option<Vec<String>> {
    let content = text::decode(&std::fs::read(path).ok()?);
    // A file in a Windows code page does not decode correctly, so it is left for the compiler to read.
    if content.contains(char::REPLACEMENT_CHARACTER) {
        return None;
    }

    let content = content.replace('\r', "");
    match style {
        QuotingStyle::Posix => shlex::split(&content),
        QuotingStyle::Msvc | QuotingStyle::WindowsNvcc => {
            Some(content.lines().flat_map(|line| split_windows_line(line, style)).collect())
        }
    }
}

/// Moves `args` into a response file if they are too long for a Windows command line, and leaves a
/// reference to that file in their place. The returned file must be kept until the compiler has exited.
pub(super) fn spill_if_too_long(args: &mut Vec<String>, style: QuotingStyle) -> io::Result<Option<TempPath>> {
    if style == QuotingStyle::Posix {
        return Ok(None);
    }
    let line = text::join(args.iter().map(|word| quote_for_windows(word, style)), " ");
    if line.len() <= MAX_WINDOWS_ARGS_LENGTH {
        return Ok(None);
    }

    let mut file = tempfile::Builder::new().suffix(".rsp").tempfile_in(tool_safe_temp_dir())?;
    let path = file.path().display().to_string();
    if style == QuotingStyle::Msvc {
        // Without a byte-order mark, cl would read the file in the system's code page.
        write!(file, "\u{feff}{line}")?;
        *args = vec![format!("@{path}")];
    } else {
        write!(file, "{line}")?;
        *args = vec!["--options-file".to_owned(), path];
    }
    Ok(Some(file.into_temp_path()))
}

/// Splits one line into words, by one of the two Windows styles.
pub(super) fn split_windows_line(line: &str, style: QuotingStyle) -> Vec<String> {
    let is_msvc = style == QuotingStyle::Msvc;
    let mut words = Vec::new();
    // This is `None` between words, which tells a gap from the empty word `""`.
    let mut current_word: Option<String> = None;
    let mut in_quotes = false;

    let mut chars = line.chars().peekable();
    while let Some(character) = chars.next() {
        if matches!(character, ' ' | '\t') && !in_quotes {
            words.extend(current_word.take());
            continue;
        }

        let word = current_word.get_or_insert_default();
        match character {
            '\\' if is_msvc => read_msvc_backslashes(&mut chars, word),
            '\\' if consume(&mut chars, '"') => word.push('"'),
            // Inside quotes, two quotes in a row stand for one.
            '"' if is_msvc && in_quotes && consume(&mut chars, '"') => word.push('"'),
            '"' => in_quotes = !in_quotes,
            _ => word.push(character),
        }
    }
    words.extend(current_word);
    words
}

/// Skips the next character if it is `expected`, and returns whether it was.
fn consume(chars: &mut Peekable<Chars>, expected: char) -> bool {
    chars.next_if_eq(&expected).is_some()
}

/// Reads a run of backslashes, the first of which has just been consumed, and appends its meaning to `word`.
fn read_msvc_backslashes(chars: &mut Peekable<Chars>, word: &mut String) {
    let mut count = 1;
    while consume(chars, '\\') {
        count += 1;
    }

    if chars.peek() != Some(&'"') {
        word.push_str(&"\\".repeat(count));
        return;
    }

    // Before a quote, each pair stands for one backslash, and an odd one out escapes the quote.
    word.push_str(&"\\".repeat(count / 2));
    if count % 2 == 1 {
        chars.next();
        word.push('"');
    }
}

/// Quotes `word` so that [`split_windows_line`] reads it back unchanged.
fn quote_for_windows(word: &str, style: QuotingStyle) -> String {
    if !word.is_empty() && !word.contains([' ', '\t', '"']) {
        return word.to_owned();
    }

    if style == QuotingStyle::Msvc {
        // Each piece is followed by a quote, so the backslashes at its end must be doubled.
        let pieces = word.split('"').map(|piece| format!("{piece}{}", trailing_backslashes(piece)));
        format!("\"{}\"", text::join(pieces, "\\\""))
    } else {
        // Backslashes at the end would escape the closing quote, so they go after it.
        let escaped = word.trim_end_matches('\\').replace('"', "\\\"");
        format!("\"{escaped}\"{}", trailing_backslashes(word))
    }
}

fn trailing_backslashes(text: &str) -> &str {
    &text[text.trim_end_matches('\\').len()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_words_as_microsoft_documents() {
        let split = |line| split_windows_line(line, QuotingStyle::Msvc);
        assert_eq!(split(r#"a\\\b d"e f"g h"#), [r"a\\\b", "de fg", "h"]);
        assert_eq!(split(r#"a\\\"b "" "c\\" d"#), [r#"a\"b"#, "", r"c\", "d"]);
        assert_eq!(split(r#"/Fo"C:\my proj\a.obj" "x""y""#), [r"/FoC:\my proj\a.obj", r#"x"y"#]);
    }

    #[test]
    fn random_words_round_trip_through_a_response_file() {
        const CHARACTERS: [char; 6] = ['a', ' ', '"', '\\', 'é', '\t'];
        let mut random = fastrand::Rng::with_seed(11);
        let mut random_word = || (0..random.usize(..7)).filter_map(|_| random.choice(CHARACTERS)).collect();
        let words: Vec<String> = (0..10_000).map(|_| random_word()).collect();

        for style in [QuotingStyle::Msvc, QuotingStyle::WindowsNvcc] {
            let mut args = words.clone();
            let _file = spill_if_too_long(&mut args, style).unwrap();
            let path = args.last().unwrap().trim_start_matches('@');
            assert_eq!(read(path, style).as_ref(), Some(&words));
        }
    }
}
