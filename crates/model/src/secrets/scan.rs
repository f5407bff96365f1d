//! Finds the parts of a text that may hold a secret: a URL's credentials, its query, and `NAME=VALUE`.

use std::ops::Range;

use super::names::{is_boolean_value, is_secret_name};
use crate::text::split_before;

/// A value of this length in a URL's query may be a token, whatever its name is.
const MIN_QUERY_TOKEN_LENGTH: usize = 8;
/// A user name of this length may be a token, as in `https://TOKEN:x-oauth-basic@host`.
const MIN_USER_TOKEN_LENGTH: usize = 20;
/// The search for the name before an `=` stops after this many bytes, so that a very long line still
/// takes linear time.
const MAX_NAME_LENGTH: usize = 100;

/// A part of a text that must be redacted.
pub(super) struct SensitiveSpan<'a> {
    /// The bytes to redact.
    pub(super) range: Range<usize>,
    /// The part that is so surely a secret that it should be redacted in other texts too.
    pub(super) certain_secret: Option<&'a str>,
    /// The name that the value is assigned to. A URL's credentials have none.
    pub(super) name: Option<&'a str>,
}

/// Returns the spans of `text` to redact, in order.
pub(super) fn find_sensitive_spans(text: &str) -> Vec<SensitiveSpan<'_>> {
    let mut spans: Vec<SensitiveSpan> = Vec::new();
    for index in memchr::memchr3_iter(b'=', b'?', b':', text.as_bytes()) {
        let is_already_covered = spans.last().is_some_and(|span| index < span.range.end);
        if is_already_covered {
            continue;
        }
        match text.as_bytes()[index] {
            b':' if text[index..].starts_with("://") => {
                spans.extend(find_url_credentials(text, index + "://".len()));
            }
            b'?' => spans.extend(find_query_values(text, index)),
            b'=' => spans.extend(find_assigned_secret(text, index)),
            _ => {}
        }
    }
    spans
}

fn is_url_terminator(c: char) -> bool {
    c.is_whitespace() || "\"<>`".contains(c)
}

/// Finds the `user:password` of a URL. `start` is the position just after the URL's `://`.
fn find_url_credentials(text: &str, start: usize) -> Option<SensitiveSpan<'_>> {
    let credentials = leading_credentials(&text[start..])?;
    if credentials.is_empty() {
        return None;
    }
    Some(SensitiveSpan {
        range: start..start + credentials.len(),
        certain_secret: secret_in_credentials(credentials),
        name: None,
    })
}

/// Returns the text before the `@` that ends a URL's credentials, given what follows the `://`.
fn leading_credentials(after_scheme: &str) -> Option<&str> {
    let (authority, _) = split_before(after_scheme, |c| c == '/' || is_url_terminator(c));
    if let Some((credentials, _host)) = authority.rsplit_once('@') {
        return Some(credentials);
    }

    // If what follows a colon is not a port, it is the start of a password that has a slash in it.
    let (before_colon, after_colon) = authority.split_once(':')?;
    let is_ipv6_address = before_colon.starts_with('[');
    if is_ipv6_address || is_port(after_colon) {
        return None;
    }
    let (credentials, rest) = split_before(after_scheme, |c| c == '@' || is_url_terminator(c));
    if rest.starts_with('@') { Some(credentials) } else { None }
}

/// Returns the part of `user:password` that is the password or token.
fn secret_in_credentials(credentials: &str) -> Option<&str> {
    let Some((user, password)) = credentials.split_once(':') else {
        // A user name alone is taken for a token, unless it looks like an ordinary name.
        let is_ordinary_name = credentials.chars().all(|c| c.is_ascii_lowercase());
        return if is_ordinary_name { None } else { Some(credentials) };
    };

    // An email address can be long too, but it has an `@`, which may be escaped as `%40`.
    let user_may_be_token = user.len() >= MIN_USER_TOKEN_LENGTH && !user.contains(['@', '%']);
    if password.is_empty() || (user_may_be_token && user.len() >= password.len()) {
        Some(user)
    } else {
        Some(password)
    }
}

/// Whether `text` is a port number. Punctuation from the surrounding sentence may follow it.
fn is_port(text: &str) -> bool {
    text.trim_end_matches(|c: char| c.is_ascii_punctuation()).chars().all(|c| c.is_ascii_digit())
}

/// Finds the values to redact in the query that begins with the `?` at `question_mark`.
fn find_query_values(text: &str, question_mark: usize) -> Vec<SensitiveSpan<'_>> {
    // Tools also quote a URL without its scheme and host, so a slash before the `?` is enough.
    let mut preceding_word =
        text[..question_mark].chars().rev().take_while(|c| !is_url_terminator(*c) && *c != '?');
    if !preceding_word.any(|c| c == '/') {
        return Vec::new();
    }

    let query_start = question_mark + 1;
    let (query, _) = split_before(&text[query_start..], |c| is_url_terminator(c) || "#')?".contains(c));
    let query = query.trim_end_matches([':', ',', ';', '.']);

    let mut spans = Vec::new();
    let mut parameter_start = query_start;
    for parameter in query.split('&') {
        let parameter_end = parameter_start + parameter.len();
        let (name, value) = parameter.split_once('=').unwrap_or(("", parameter));
        let is_named_secret = is_secret_name(name) && !is_boolean_value(value);
        if is_named_secret || value.len() >= MIN_QUERY_TOKEN_LENGTH {
            spans.push(SensitiveSpan {
                range: parameter_end - value.len()..parameter_end,
                certain_secret: if is_named_secret { Some(value) } else { None },
                name: Some(name),
            });
        }
        parameter_start = parameter_end + 1;
    }
    spans
}

/// Finds the value of the `NAME=VALUE` whose `=` is at `equals_sign`, if the name is a secret's.
fn find_assigned_secret(text: &str, equals_sign: usize) -> Option<SensitiveSpan<'_>> {
    let (before_word, word) = split_off_last_word(&text[..equals_sign]);
    let name = assigned_name(word);
    let after_equals = &text[equals_sign + 1..];

    let is_comparison = after_equals.starts_with('=');
    // A bare `key=` is far more often a keyword argument, in a line of code that an error message quotes.
    if is_comparison || word == "key" || !is_secret_name(name) {
        return None;
    }

    let (opening_quotes, from_value) = split_before(after_equals, |c| !is_quote_or_backslash(c));
    // The opening quote may also come before the name, as in `'-DPASSWORD=a b'`.
    let quote_before_name = before_word.chars().next_back().filter(|c| is_quote(*c));
    let quote = opening_quotes.chars().rfind(|c| is_quote(*c)).or(quote_before_name);
    let (value, _) = match quote {
        Some(quote) => split_before(from_value, |c| c == quote || c == '\n'),
        None => split_before(from_value, char::is_whitespace),
    };
    let value = value.trim_end_matches(is_quote_or_backslash);

    // A signing key is often given by its URL. Any secret inside that URL is found separately.
    let is_key_url = name.to_uppercase().ends_with("KEY") && value.starts_with("https://");
    if is_boolean_value(value) || starts_with_shell_variable(value) || is_key_url {
        return None;
    }

    let start = equals_sign + 1 + opening_quotes.len();
    Some(SensitiveSpan { range: start..start + value.len(), certain_secret: Some(value), name: Some(name) })
}

/// Splits `text` before the name or option that it ends with.
fn split_off_last_word(text: &str) -> (&str, &str) {
    let is_word_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(byte);
    let word_length = text.bytes().rev().take(MAX_NAME_LENGTH).take_while(is_word_byte).count();
    text.split_at(text.len() - word_length)
}

/// Returns the `NAME` of `-DNAME`, or of CMake's `-DNAME:TYPE`. Any other word is returned unchanged.
fn assigned_name(word: &str) -> &str {
    let name = word.strip_prefix("-D").unwrap_or(word);
    match name.rsplit_once(':') {
        Some((name, cmake_type)) if cmake_type == cmake_type.to_uppercase() => name,
        _ => name,
    }
}

fn is_quote(c: char) -> bool {
    c == '"' || c == '\''
}

fn is_quote_or_backslash(c: char) -> bool {
    is_quote(c) || c == '\\'
}

/// Whether `value` begins with a reference to a script's variable, such as `$API_KEY` or `${key}`.
fn starts_with_shell_variable(value: &str) -> bool {
    let Some(after_dollar) = value.strip_prefix('$') else { return false };
    let (name, _) = split_before(after_dollar, |c| c == '/');
    after_dollar.starts_with('{') || name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
}
