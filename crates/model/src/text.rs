//! Small pieces of wording and naming.

use std::fmt::Display;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Words as they could be typed: into PowerShell on Windows, and into sh elsewhere.
pub fn command_line(words: &[String]) -> String {
    let escaped_quote = if cfg!(windows) { "''" } else { r"'\''" };
    let is_plain =
        |c: char| c.is_ascii_alphanumeric() || "-_./:=+".contains(c) || cfg!(windows) && "\\~".contains(c);
    let quoted = |word: &String| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.clone(),
        false => format!("'{}'", word.replace('\'', escaped_quote)),
    };
    join(words.iter().map(quoted), " ")
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A clause naming the known word nearest to `given`, or nothing when none is near.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    known
        .into_iter()
        .map(|word| (strsim::damerau_levenshtein(given, word), word))
        .filter(|(distance, word)| *distance <= 2 && *distance < word.len() / 2 + 1)
        .min()
        .map(|(_, word)| format!("; did you mean `{word}`?"))
        .unwrap_or_default()
}

/// A distribution's name in the form that compares equal across spellings (PEP 503).
pub fn normalize_name(name: &str) -> String {
    let lower = name.to_lowercase();
    join(lower.split(['-', '_', '.']).filter(|part| !part.is_empty()), "-")
}

/// Whether a distribution's name may hold `c`.
pub fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// Splits `Foo_Bar[x]>=1` into `foo-bar` and `[x]>=1`.
pub fn split_requirement(requirement: &str) -> (String, &str) {
    let requirement = requirement.trim();
    let (name, rest) =
        requirement.split_at(requirement.find(|c| !is_in_name(c)).unwrap_or(requirement.len()));
    (normalize_name(name), rest.trim_start())
}

/// The `>=1,<2` of `a[x] (>=1,<2); marker`. It is empty for a requirement on any version.
pub fn version_range(requirement: &str) -> &str {
    let rest = split_requirement(requirement).1.split(';').next().unwrap_or_default();
    rest.split_once(']').map_or(rest, |it| it.1).trim_matches([' ', '(', ')'])
}

/// The range of versions in each of `requirements` that is on torch.
pub fn torch_ranges<'a>(
    requirements: impl IntoIterator<Item = &'a String>,
) -> impl Iterator<Item = pep440_rs::VersionSpecifiers> {
    let on_torch = requirements.into_iter().filter(|it| split_requirement(it).0 == "torch");
    on_torch.filter_map(|it| version_range(it).parse().ok())
}

/// Whether a requirement's marker names an extra.
pub fn is_for_an_extra(requirement: &str) -> bool {
    let marker = requirement.split_once(';').unwrap_or_default().1;
    marker.split(|c: char| !c.is_ascii_alphanumeric() && !"_\"'".contains(c)).any(|word| word == "extra")
}

/// The URLs in a value of ccache's remote storage, without the settings that follow each.
pub fn storage_urls(value: &str) -> String {
    join(value.split([' ', '|']).filter(|word| word.contains(":/") && !word.contains('=')), " ")
}

/// UTF-8, or the UTF-16 that Windows PowerShell and MSBuild write, without its byte-order mark.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Little-endian and with no mark, as cmd writes it.
pub fn from_utf16(bytes: &[u8]) -> String {
    encoding_rs::UTF_16LE.decode(bytes).0.into_owned()
}

/// Editors on Windows begin UTF-8 files with a byte-order mark.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_a_requirement_under_any_spelling() {
        assert_eq!(split_requirement(" Foo_.Bar[x] >=1"), ("foo-bar".into(), "[x] >=1"));
        assert_eq!(split_requirement("torch"), ("torch".into(), ""));
    }

    #[test]
    fn hides_a_stores_settings() {
        let value = "http://h/c|bearer-token=x redis://p@h read-only @header=A=y";
        assert_eq!(storage_urls(value), "http://h/c redis://p@h");
    }

    #[test]
    fn suggests_only_near_words() {
        assert_eq!(did_you_mean("arhc", ["arch", "out"]), "; did you mean `arch`?");
        assert_eq!(did_you_mean("banana", ["arch", "out"]), "");
    }
}
