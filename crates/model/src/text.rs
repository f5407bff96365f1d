//! Small functions that format, split and decode text.

use std::fmt::Display;

/// The most typing mistakes that a suggestion may correct.
const MAX_SUGGESTION_DISTANCE: usize = 2;

/// Formats `bytes` in lowercase hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Formats each of `items`, and puts `separator` between them.
pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Splits `text` before the first character that passes `is_boundary`, or at its end if none does.
pub(crate) fn split_before(text: &str, is_boundary: impl FnMut(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(is_boundary).unwrap_or(text.len()))
}

/// Formats a command so that it can be pasted into a shell: PowerShell on Windows, and sh elsewhere.
pub fn command_line(words: &[String]) -> String {
    join(words.iter().map(|word| quote_for_shell(word)), " ")
}

fn quote_for_shell(word: &str) -> String {
    let safe_punctuation = if cfg!(windows) { "-_./:=+\\~" } else { "-_./:=+" };
    let is_safe = |c: char| c.is_ascii_alphanumeric() || safe_punctuation.contains(c);
    if !word.is_empty() && word.chars().all(is_safe) {
        return word.to_owned();
    }

    let escaped_quote = if cfg!(windows) { "''" } else { r"'\''" };
    format!("'{}'", word.replace('\'', escaped_quote))
}

/// Formats a number with a noun in the singular or the plural, as in `1 file` and `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    let plural_ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural_ending}")
}

/// Returns an ending for an error message that suggests the known word most similar to `input`.
///
/// The result is empty if no known word is similar enough.
pub fn did_you_mean<'a>(input: &str, known_words: impl IntoIterator<Item = &'a str>) -> String {
    let closest = known_words
        .into_iter()
        .map(|word| (strsim::damerau_levenshtein(input, word), word))
        .filter(|(distance, word)| *distance <= MAX_SUGGESTION_DISTANCE && *distance <= word.len() / 2)
        .min();
    match closest {
        Some((_, word)) => format!("; did you mean `{word}`?"),
        None => String::new(),
    }
}

/// Normalises a Python distribution's name as PEP 503 says, so that `Foo_Bar` equals `foo-bar`.
pub fn normalize_name(name: &str) -> String {
    let lowercase = name.to_lowercase();
    join(lowercase.split(['-', '_', '.']).filter(|word| !word.is_empty()), "-")
}

/// Whether `c` is allowed in a Python distribution's name.
pub fn is_package_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// Returns only the URLs in a value of ccache's `remote_storage` setting.
///
/// The attributes that follow each URL are dropped, because they may hold a token.
pub fn storage_urls(value: &str) -> String {
    join(value.split([' ', '|']).filter(|word| word.contains(":/") && !word.contains('=')), " ")
}

/// Decodes UTF-8, or UTF-16 that begins with a byte-order mark, and removes the mark.
///
/// Windows PowerShell and MSBuild write such UTF-16.
pub fn decode(bytes: &[u8]) -> String {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    text.into_owned()
}

/// Decodes little-endian UTF-16 that has no byte-order mark, as cmd writes it.
pub fn from_utf16(bytes: &[u8]) -> String {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_16LE.decode(bytes);
    text.into_owned()
}

/// Removes the byte-order mark that editors on Windows put at the start of a UTF-8 file.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn storage_urls_drops_the_attributes() {
        let value = "http://h/c|bearer-token=x redis://p@h read-only @header=A=y";
        assert_eq!(storage_urls(value), "http://h/c redis://p@h");
    }

    #[test]
    fn suggests_only_similar_words() {
        assert_eq!(did_you_mean("arhc", ["arch", "out"]), "; did you mean `arch`?");
        assert_eq!(did_you_mean("banana", ["arch", "out"]), "");
    }
}
