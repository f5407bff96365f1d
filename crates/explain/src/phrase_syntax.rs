//! Parses the syntax of phrases, which the comment at the top of `data/rules.toml` describes.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock},
};

use gpuwheel_model::parse_embedded_toml;

/// The lists of alternatives that a phrase can name as `<list>`.
static WORD_LISTS: LazyLock<BTreeMap<String, Vec<String>>> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../data/words.toml")));

/// One element of a parsed phrase.
#[derive(Clone)]
pub(crate) enum Token {
    /// One byte of literal text.
    Literal(u8),
    /// A space matches any run of whitespace.
    Whitespace,
    /// `'` matches any quotation mark.
    Quote,
    /// `*` matches a bounded amount of any text.
    Wildcard,
    /// `{}` matches the name of a file, library or module, and captures it.
    Name,
    /// `{n}` matches digits and dots.
    Number,
    /// `{long}` matches a path that is too long for Windows.
    LongPath,
    /// `$` requires the end of a line.
    LineEnd,
    /// This requires the start of a word. A phrase that starts with a lowercase letter implies it.
    WordStart,
    /// `{.}` requires the end of a word.
    WordEnd,
    /// `<a|b>` and `<list>` match any one of several sequences.
    Alternatives(Arc<[Vec<Token>]>),
}

/// A mistake in a phrase of a data file.
#[derive(Debug)]
pub(crate) enum PhraseError {
    UnclosedBracket {
        phrase: String,
    },
    UnknownWordList {
        name: String,
    },
    /// The index finds a phrase by its first bytes, so they must be literal text.
    NoLiteralPrefix {
        phrase: String,
    },
}

impl fmt::Display for PhraseError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UnclosedBracket { phrase } => write!(formatter, "`{phrase}` lacks a `>`"),
            Self::UnknownWordList { name } => write!(formatter, "words.toml has no `{name}`"),
            Self::NoLiteralPrefix { phrase } => write!(formatter, "`{phrase}` must begin with plain text"),
        }
    }
}

/// Parses a phrase from which any leading `^` has been removed.
pub(crate) fn parse_phrase(phrase: &str) -> Result<Vec<Token>, PhraseError> {
    let is_phrase_start = true;
    parse_sequence(phrase, is_phrase_start)
}

/// Parses a whole phrase, or one alternative inside a phrase.
fn parse_sequence(text: &str, is_phrase_start: bool) -> Result<Vec<Token>, PhraseError> {
    let mut tokens = Vec::new();
    if is_phrase_start && text.starts_with(|first: char| first.is_ascii_lowercase()) {
        tokens.push(Token::WordStart);
    }

    let mut position = 0;
    while position < text.len() {
        let (token, length) = match &text.as_bytes()[position..] {
            rest if rest.starts_with(b"{}") => (Token::Name, 2),
            rest if rest.starts_with(b"{n}") => (Token::Number, 3),
            rest if rest.starts_with(b"{long}") => (Token::LongPath, 6),
            rest if rest.starts_with(b"{.}") => (Token::WordEnd, 3),
            rest if rest.starts_with(b"{*}") => (Token::Literal(b'*'), 3),
            [b'<', ..] => {
                let Some((inside, _)) = text[position + 1..].split_once('>') else {
                    return Err(PhraseError::UnclosedBracket { phrase: text.to_owned() });
                };
                (parse_alternatives(inside, is_phrase_start && position == 0)?, inside.len() + 2)
            }
            [b'$'] => (Token::LineEnd, 1),
            [b' ', ..] => (Token::Whitespace, 1),
            [b'\'', ..] => (Token::Quote, 1),
            [b'*', ..] => (Token::Wildcard, 1),
            rest => (Token::Literal(rest[0]), 1),
        };
        tokens.push(token);
        position += length;
    }
    Ok(tokens)
}

/// Parses the text between `<` and `>`: the name of a word list, or alternatives separated by `|`.
fn parse_alternatives(inside: &str, is_phrase_start: bool) -> Result<Token, PhraseError> {
    let texts: Vec<&str> = match WORD_LISTS.get(inside) {
        Some(words) => words.iter().map(String::as_str).collect(),
        None if inside.contains('|') => inside.split('|').collect(),
        None => return Err(PhraseError::UnknownWordList { name: inside.to_owned() }),
    };
    let alternatives =
        texts.iter().map(|text| parse_sequence(text, is_phrase_start)).collect::<Result<_, _>>()?;
    Ok(Token::Alternatives(alternatives))
}
