//! A *phrase* is a pattern from a data file, such as `cannot find -l{}`. This module loads phrases
//! and prepares them for searching.

use std::ops::{Deref, Range};

use serde::Deserialize;

use crate::{
    matcher::{self, CaseMatching, PhraseMatch},
    phrase_syntax::{self, PhraseError, Token},
};

/// Longer literal prefixes would make the index slower to build, and hardly more selective.
pub(crate) const MAX_LITERAL_PREFIX_BYTES: usize = 12;

/// A list of phrases in a data file.
///
/// A phrase that starts with alternatives is expanded into one phrase for each, so that every phrase
/// has a single literal prefix for the index.
#[derive(Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct PhraseList(Vec<Phrase>);

pub(crate) struct Phrase {
    /// Whether the phrase starts with `^`, and so matches only at the start of a line.
    pub(crate) must_start_line: bool,
    /// Whether matching it takes a search with backtracking, and not only a comparison.
    pub(crate) needs_search: bool,
    /// The text with which every match starts, in lowercase and without spaces. It is never empty.
    pub(crate) literal_prefix: Vec<u8>,
    tokens: Vec<Token>,
}

impl TryFrom<Vec<String>> for PhraseList {
    type Error = PhraseError;

    fn try_from(texts: Vec<String>) -> Result<Self, PhraseError> {
        let mut list = Self::default();
        for text in texts {
            let tokens = phrase_syntax::parse_phrase(text.strip_prefix('^').unwrap_or(&text))?;
            list.add_expanded(&text, tokens)?;
        }
        Ok(list)
    }
}

impl PhraseList {
    /// Adds the phrase that was written as `text`, once for each alternative inside its literal prefix.
    fn add_expanded(&mut self, text: &str, tokens: Vec<Token>) -> Result<(), PhraseError> {
        let mut literal_prefix = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            if literal_prefix.len() == MAX_LITERAL_PREFIX_BYTES {
                break;
            }
            match token {
                Token::Literal(byte) => literal_prefix.push(byte.to_ascii_lowercase()),
                Token::Whitespace | Token::WordStart => {}
                Token::Alternatives(alternatives) => {
                    for alternative in alternatives.iter() {
                        let expanded = [&tokens[..index], alternative, &tokens[index + 1..]].concat();
                        self.add_expanded(text, expanded)?;
                    }
                    return Ok(());
                }
                _ => break,
            }
        }
        if literal_prefix.is_empty() {
            return Err(PhraseError::NoLiteralPrefix { phrase: text.to_owned() });
        }

        let needs_search = tokens.iter().any(|token| matches!(token, Token::Wildcard | Token::Name));
        self.0.push(Phrase { must_start_line: text.starts_with('^'), needs_search, literal_prefix, tokens });
        Ok(())
    }
}

impl Deref for PhraseList {
    type Target = [Phrase];

    fn deref(&self) -> &[Phrase] {
        &self.0
    }
}

impl Phrase {
    /// Matches the phrase against `text`, starting exactly at `start`.
    pub(crate) fn match_at(&self, text: &[u8], start: usize, case: CaseMatching) -> Option<PhraseMatch> {
        if self.must_start_line && matcher::byte_before(text, start) != b'\n' {
            return None;
        }
        matcher::match_at(&self.tokens, text, start, case)
    }

    /// Returns whether a match starts anywhere in `span` of `text`. The match may end after `span`.
    pub(crate) fn starts_within(&self, text: &[u8], span: Range<usize>) -> bool {
        let first_byte = self.literal_prefix[0];
        memchr::memchr2_iter(first_byte, first_byte.to_ascii_uppercase(), &text[span.clone()])
            .any(|offset| self.match_at(text, span.start + offset, CaseMatching::Smart).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matcher::MAX_WILDCARD_BYTES;

    /// Returns the name that `phrase` captures in `text`, or `None` if it does not match. The name is
    /// empty for a phrase without `{}`.
    fn captured_name<'a>(phrase: &str, text: &'a str) -> Option<&'a str> {
        let phrases = PhraseList::try_from(vec![phrase.to_owned()]).unwrap();
        for start in 0..text.len() {
            for phrase in phrases.iter() {
                if let Some(found) = phrase.match_at(text.as_bytes(), start, CaseMatching::Smart) {
                    return Some(&text[found.name_span]);
                }
            }
        }
        None
    }

    #[test]
    fn each_element_of_the_syntax_matches_as_documented() {
        for (phrase, text, expected) in [
            ("not found", "NOT   Found", Some("")),
            ("Killed", "killed", None),
            ("cc: not", "nvcc: not", None),
            ("no such file", "no\nsu\nch file", Some("")),
            ("^Killed$", "a\nKilled\nb", Some("")),
            ("^Killed$", "Killed it", None),
            ("find -l{}", "find -lcuda\nnext", Some("cuda")),
            ("file '{}.lib'", "file “cu\ndart.lib”", Some("cu\ndart")),
            ("signal {n} (", "signal 11 (", Some("")),
            ("a*z", &format!("a{}z", "-".repeat(MAX_WILDCARD_BYTES)), None),
            ("make: {*}", "make: ***", Some("")),
            ("<a|ab>c", "abc", Some("")),
            ("<cc|ld>: no", "nvcc: no", None),
            ("no <|such >file {}", "no\nsuch file x", Some("x")),
            ("cmake <is-absent>", "CMake was not found", Some("")),
            ("find <a>nvcc", "find the `nvcc`", Some("")),
            ("open '{long}", &format!(r"open 'C:{}'", r"\\a".repeat(123)), Some("")),
            ("open '{long}", &format!(r"open 'C:{}'", r"\\a".repeat(122)), None),
            ("open '{long}", &format!("open '{}'", "/a".repeat(200)), None),
            ("find cuda{.}", "find CUDA.", Some("")),
            ("find cuda{.}", "find cuda.h", None),
        ] {
            assert_eq!(captured_name(phrase, text), expected, "{phrase} in {text}");
        }
    }

    #[test]
    fn malformed_phrases_are_rejected() {
        for malformed in ["*error", "<a|>*b", "a <b", "<no-such-list>"] {
            assert!(PhraseList::try_from(vec![malformed.to_owned()]).is_err(), "{malformed}");
        }
    }
}
