//! Matches a parsed phrase against text, with backtracking.
//!
//! A line break may fall anywhere inside a match, because tools wrap their messages at spaces and
//! consoles wrap them at a column.

use std::ops::Range;

use crate::phrase_syntax::Token;

/// The most text that `*` matches.
pub(crate) const MAX_WILDCARD_BYTES: usize = 240;
/// The limit on a name, a number or a run of whitespace.
const MAX_RUN_BYTES: usize = 200;
/// The longest path that Windows allows for a folder. A file's path may be twelve characters longer.
const MAX_WINDOWS_PATH_CHARS: usize = 247;

/// How the letters in a phrase are compared with the text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CaseMatching {
    /// A lowercase letter matches either case, and an uppercase letter matches only itself.
    Smart,
    /// Every letter matches only itself.
    Exact,
}

/// Where in the text a phrase matched.
pub(crate) struct PhraseMatch {
    pub(crate) span: Range<usize>,
    /// The text that `{}` captured. It is empty if the phrase has no `{}`.
    pub(crate) name_span: Range<usize>,
}

/// Matches `tokens` against `text`, starting exactly at `start`.
#[inline]
pub(crate) fn match_at(
    tokens: &[Token],
    text: &[u8],
    start: usize,
    case: CaseMatching,
) -> Option<PhraseMatch> {
    let mut matcher = Matcher { text, case, name_span: 0..0 };
    let end = matcher.match_tokens(RemainingTokens { tokens, enclosing: None }, start)?;
    Some(PhraseMatch { span: start..end, name_span: matcher.name_span })
}

/// The tokens that still have to match. This is a linked list on the stack, so matching never allocates.
#[derive(Clone, Copy)]
struct RemainingTokens<'a> {
    /// The rest of the current sequence.
    tokens: &'a [Token],
    /// If the current sequence is one of several alternatives, the tokens that follow them.
    enclosing: Option<&'a RemainingTokens<'a>>,
}

impl RemainingTokens<'_> {
    fn first(&self) -> Option<&Token> {
        match self.tokens.first() {
            Some(token) => Some(token),
            None => self.enclosing?.first(),
        }
    }
}

/// One attempt to match a phrase.
///
/// Each `match_` method takes the position at which to start, and returns the position after the
/// matched text.
struct Matcher<'a> {
    text: &'a [u8],
    case: CaseMatching,
    name_span: Range<usize>,
}

impl Matcher<'_> {
    /// Matches all remaining tokens of the phrase.
    fn match_tokens(&mut self, remaining: RemainingTokens, mut position: usize) -> Option<usize> {
        let RemainingTokens { tokens, enclosing } = remaining;
        for (index, token) in tokens.iter().enumerate() {
            let rest = RemainingTokens { tokens: &tokens[index + 1..], enclosing };

            // The line may have been wrapped before any visible character.
            let is_visible = matches!(token, Token::Literal(_) | Token::Quote | Token::Name | Token::Number);
            if is_visible && self.text.get(position) == Some(&b'\n') {
                position += 1;
            }

            position = match token {
                Token::Literal(expected) => {
                    self.match_byte(position, |byte| self.is_same_letter(*expected, byte))?
                }
                Token::Whitespace => self.match_run(position, |byte| byte.is_ascii_whitespace())?,
                Token::Number => self.match_run(position, |byte| byte.is_ascii_digit() || byte == b'.')?,
                Token::Quote => self.match_quote(position)?,
                Token::LongPath => position + overlong_path_length(&self.text[position..])?,

                // These three test the position without consuming any text.
                Token::LineEnd if self.text.get(position).is_none_or(|&byte| byte == b'\n') => position,
                Token::WordStart if !is_word_byte(byte_before(self.text, position)) => position,
                Token::WordEnd if is_word_end(&self.text[position..]) => position,
                Token::LineEnd | Token::WordStart | Token::WordEnd => return None,

                // These three backtrack, so they match the rest of the phrase themselves.
                Token::Alternatives(alternatives) => {
                    return alternatives.iter().find_map(|tokens| {
                        self.match_tokens(RemainingTokens { tokens, enclosing: Some(&rest) }, position)
                    });
                }
                Token::Wildcard => return self.match_wildcard_and_rest(rest, position),
                Token::Name => return self.match_name_and_rest(rest, position),
            };
        }

        match enclosing {
            Some(&rest) => self.match_tokens(rest, position),
            None => Some(position),
        }
    }

    /// Matches `*` with as little text as lets `rest` match.
    fn match_wildcard_and_rest(&mut self, rest: RemainingTokens, start: usize) -> Option<usize> {
        let skippable = &self.text[start..self.text.len().min(start + MAX_WILDCARD_BYTES)];
        let match_rest_at = |offset| self.match_tokens(rest, start + offset);

        // For speed, try only the offsets at which the next token can match.
        match rest.first() {
            Some(&Token::Literal(next)) => {
                memchr::memchr2_iter(next, next.to_ascii_uppercase(), skippable).find_map(match_rest_at)
            }
            Some(Token::Quote) => {
                (0..skippable.len()).filter(|&offset| is_quote(skippable[offset])).find_map(match_rest_at)
            }
            _ => (0..skippable.len()).find_map(match_rest_at),
        }
    }

    /// Matches `{}` with the longest name that lets `rest` match, and captures that name.
    ///
    /// The name continues on the next line only if `rest` cannot match otherwise.
    fn match_name_and_rest(&mut self, rest: RemainingTokens, start: usize) -> Option<usize> {
        let mut run_start = start;
        while run_start - start < MAX_RUN_BYTES {
            let run_end = self.match_run(run_start, is_name_byte)?;
            let earliest_name_end = if rest.first().is_none() { run_end } else { run_start + 1 };
            for name_end in (earliest_name_end..=run_end).rev() {
                if let Some(phrase_end) = self.match_tokens(rest, name_end) {
                    self.name_span = start..name_end;
                    return Some(phrase_end);
                }
            }
            run_start = self.match_byte(run_end, |byte| byte == b'\n')?;
        }
        None
    }

    /// Matches a quotation mark. Translated messages have their own marks, in any encoding, so any
    /// run of non-ASCII bytes counts as one.
    fn match_quote(&self, position: usize) -> Option<usize> {
        self.match_run(position, |byte| !byte.is_ascii()).or_else(|| self.match_byte(position, is_quote))
    }

    /// Matches exactly one accepted byte.
    fn match_byte(&self, position: usize, accepts: impl Fn(u8) -> bool) -> Option<usize> {
        let byte = *self.text.get(position)?;
        if accepts(byte) { Some(position + 1) } else { None }
    }

    /// Matches one or more accepted bytes.
    fn match_run(&self, position: usize, accepts: impl Fn(u8) -> bool) -> Option<usize> {
        let rest = self.text.get(position..)?;
        let length = rest.iter().take(MAX_RUN_BYTES).take_while(|&&byte| accepts(byte)).count();
        if length > 0 { Some(position + length) } else { None }
    }

    fn is_same_letter(&self, expected: u8, actual: u8) -> bool {
        expected == actual || (self.case == CaseMatching::Smart && expected == actual.to_ascii_lowercase())
    }
}

/// Returns the byte before `position`. The start of the text counts as the start of a line.
pub(crate) fn byte_before(text: &[u8], position: usize) -> u8 {
    if position == 0 { b'\n' } else { text[position - 1] }
}

/// Returns whether a word ends before `rest`. The word `cuda` ends in `find cuda.`, but not in `find cuda.h`.
fn is_word_end(rest: &[u8]) -> bool {
    let after_dot = rest.strip_prefix(b".").unwrap_or(rest);
    after_dot.first().is_none_or(|&byte| !is_name_byte(byte))
}

/// Returns the length of the text before the next quote, if that text is a Windows path that is too long.
fn overlong_path_length(text: &[u8]) -> Option<usize> {
    let closing_quote =
        text.iter().take(4 * MAX_WINDOWS_PATH_CHARS).position(|byte| b"'\"".contains(byte))?;
    let path = &text[..closing_quote];

    // Python doubles backslashes, so a run of them counts as one character. A line break counts as none.
    let characters = path.chunk_by(|left, right| *left == b'\\' && *right == b'\\');
    let character_count = characters.filter(|character| *character != b"\n").count();

    let is_windows_path = path.contains(&b'\\') || path.get(1) == Some(&b':');
    if is_windows_path && character_count > MAX_WINDOWS_PATH_CHARS { Some(path.len()) } else { None }
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'\'' | b'"' | b'`' | 0x80..)
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn is_name_byte(byte: u8) -> bool {
    is_word_byte(byte) || matches!(byte, b'-' | b'+' | b'.' | b'/' | b'\\')
}
