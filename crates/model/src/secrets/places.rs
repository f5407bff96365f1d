//! The places in a text that hold a secret: a URL's credentials and query, and `NAME=VALUE`.

use std::ops::Range;

use super::names::{is_a_switch, is_secret_name};

/// A value this long in a query may be a token, whatever it is called.
const LONG_QUERY_VALUE: usize = 8;
/// A user name this long is a token, as in `https://TOKEN:x-oauth-basic@host`.
const LONG_USER_NAME: usize = 20;
/// Looking no further keeps the work linear in a very long line.
const LONGEST_NAME: usize = 100;

pub(super) struct Place<'a> {
    /// What to hide here.
    pub(super) range: Range<usize>,
    /// The part that is certain enough to hide in other texts too.
    pub(super) secret: Option<&'a str>,
    pub(super) name: Option<&'a str>,
}

pub(super) fn find(text: &str) -> Vec<Place<'_>> {
    let mut places = Vec::new();
    // Everything before this has been dealt with.
    let mut done = 0;
    for at in memchr::memchr3_iter(b'=', b'?', b':', text.as_bytes()) {
        if at < done {
            continue;
        }
        let found = match text.as_bytes()[at] {
            b':' if text[at..].starts_with("://") => Vec::from_iter(credentials(text, at + 3)),
            b'?' => query_values(text, at),
            b'=' => Vec::from_iter(assigned_value(text, at)),
            _ => continue,
        };
        done = found.last().map_or(done, |place| place.range.end);
        places.extend(found);
    }
    places
}

fn ends_a_url(c: char) -> bool {
    c.is_whitespace() || "\"<>`".contains(c)
}

/// `start` is just after `://`.
fn credentials(text: &str, start: usize) -> Option<Place<'_>> {
    let rest = &text[start..];
    let authority = &rest[..rest.find(|c| c == '/' || ends_a_url(c)).unwrap_or(rest.len())];
    let length = match (authority.rfind('@'), authority.split_once(':')) {
        (Some(at), _) => at,
        // What follows the colon is no port, so it begins a password with a slash in it.
        (None, Some((host, port))) if !host.starts_with('[') && !is_a_port(port) => {
            rest[..rest.find(|c| c == '@' || ends_a_url(c))?].len()
        }
        _ => return None,
    };
    if length == 0 || !rest[length..].starts_with('@') {
        return None;
    }
    let secret = match rest[..length].split_once(':') {
        Some((user, password)) if user.len() >= LONG_USER_NAME && !user.contains(['@', '%']) => {
            if password.len() > user.len() { password } else { user }
        }
        Some((user, "")) => user,
        Some((_, password)) => password,
        None => &rest[..length],
    };
    // A user name alone is a token only if it does not read like a name.
    let is_a_name = secret.len() == length && secret.chars().all(|c| c.is_ascii_lowercase());
    Some(Place { range: start..start + length, secret: (!is_a_name).then_some(secret), name: None })
}

fn is_a_port(text: &str) -> bool {
    text.trim_end_matches(|c: char| c.is_ascii_punctuation()).chars().all(|c| c.is_ascii_digit())
}

/// `mark` is the position of a `?`. Tools also quote an address without its scheme and host.
fn query_values(text: &str, mark: usize) -> Vec<Place<'_>> {
    let mut before = text[..mark].chars().rev().take_while(|c| !ends_a_url(*c) && *c != '?');
    if !before.any(|c| c == '/') {
        return Vec::new();
    }
    let mut start = mark + 1;
    let query = text[start..].split(|c| ends_a_url(c) || "#')?".contains(c)).next().unwrap_or_default();
    let mut places = Vec::new();
    for pair in query.trim_end_matches([':', ',', ';', '.']).split('&') {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        let is_named = is_secret_name(name) && !is_a_switch(value);
        if is_named || value.len() >= LONG_QUERY_VALUE {
            let end = start + pair.len();
            places.push(Place {
                range: end - value.len()..end,
                secret: is_named.then_some(value),
                name: Some(name),
            });
        }
        start += pair.len() + 1;
    }
    places
}

/// `equals` is the position of an `=`.
fn assigned_value(text: &str, equals: usize) -> Option<Place<'_>> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(byte);
    let name_length = text.bytes().take(equals).rev().take(LONGEST_NAME).take_while(is_in_name).count();
    let (before, word) = text[..equals].split_at(equals - name_length);
    let name = word.strip_prefix("-D").unwrap_or(word);
    // CMake puts a type after the name.
    let name = name.rsplit_once(':').filter(|it| it.1 == it.1.to_uppercase()).map_or(name, |it| it.0);
    let rest = &text[equals + 1..];
    // A bare `key=` is far more often an argument in a line of code that an error quotes.
    if rest.starts_with('=') || word == "key" || !is_secret_name(name) {
        return None;
    }
    let is_quote = |c: char| c == '"' || c == '\'';
    let value = rest.trim_start_matches(|c| is_quote(c) || c == '\\');
    let opening = &rest[..rest.len() - value.len()];
    // The quote may also come before the name, as in `'-DPASSWORD=a b'`.
    let quote =
        opening.chars().rfind(|c| is_quote(*c)).or(before.chars().next_back().filter(|c| is_quote(*c)));
    let length = match quote {
        Some(quote) => value.find([quote, '\n']),
        None => value.find(char::is_whitespace),
    };
    let value = value[..length.unwrap_or(value.len())].trim_end_matches(|c| is_quote(c) || c == '\\');
    let start = equals + 1 + opening.len();
    // A signing key is often given by its address, whose own secrets are found by their places.
    let is_an_address = name.to_uppercase().ends_with("KEY") && value.starts_with("https://");
    (!is_a_switch(value) && !is_a_variable(value) && !is_an_address).then_some(Place {
        range: start..start + value.len(),
        secret: Some(value),
        name: Some(name),
    })
}

/// Whether `value` begins with a variable of a script, such as `$API_KEY` or `${key}`.
fn is_a_variable(value: &str) -> bool {
    let is_a_name = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    value
        .strip_prefix('$')
        .is_some_and(|rest| rest.starts_with('{') || rest.split('/').next().is_some_and(is_a_name))
}
