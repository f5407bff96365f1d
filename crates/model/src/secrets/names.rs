//! Decides from the name of a variable, macro or setting whether it holds a secret.

/// Words that mark a secret only when they stand alone, so that `AUTH` does and `AUTHOR` does not.
const SECRET_WORDS: [&str; 10] =
    ["AUTH", "AUTHORIZATION", "BEARER", "COOKIE", "CREDS", "JWT", "PAT", "SIG", "SIGNATURE", "WEBHOOK"];
/// Words that also mark a secret at the end of a longer word, as in `APIKEY` and `DBPASS`.
const SECRET_SUFFIXES: [&str; 3] = ["KEY", "PASS", "TOKEN"];
/// Ordinary words that happen to end in one of [`SECRET_SUFFIXES`].
const HARMLESS_WORDS: [&str; 5] = ["BYPASS", "COMPASS", "HOTKEY", "MONKEY", "MULTIPASS"];
/// Words that mark a secret anywhere inside a longer word.
const SECRET_SUBSTRINGS: [&str; 5] = ["CREDENTIAL", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET"];
/// A name whose last word is one of these describes a secret but does not hold it, as in `KEY_SIZE`.
const ATTRIBUTE_WORDS: [&str; 13] =
    ["BITS", "CMD", "COUNT", "DIM", "DIR", "FILE", "LEN", "LENGTH", "MODE", "PATH", "SIZE", "SOCK", "TYPE"];
/// After one of these words, `KEY` marks no secret, as in `PUBLIC_KEY` and `CACHE_KEY`.
const HARMLESS_KEY_QUALIFIERS: [&str; 3] = ["CACHE", "PUBLIC", "SORT"];

/// Whether a variable, macro or setting of this name is assumed to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = split_into_words(name);
    if words.last().is_some_and(|last| ATTRIBUTE_WORDS.contains(&last.as_str())) {
        return false;
    }

    let mut previous_word = None;
    for word in &words {
        if is_secret_word(word, previous_word) {
            return true;
        }
        previous_word = Some(word);
    }
    false
}

fn is_secret_word(word: &str, previous_word: Option<&str>) -> bool {
    if word == "KEY" && previous_word.is_some_and(|previous| HARMLESS_KEY_QUALIFIERS.contains(&previous)) {
        return false;
    }
    if word == "PWD" {
        // `MYSQL_PWD` is a password, but `PWD` alone is the working folder.
        return previous_word.is_some();
    }

    let has_secret_suffix = SECRET_SUFFIXES.iter().any(|suffix| word.ends_with(suffix));
    SECRET_WORDS.contains(&word)
        || (has_secret_suffix && !HARMLESS_WORDS.contains(&word))
        || SECRET_SUBSTRINGS.iter().any(|substring| word.contains(substring))
}

/// Splits `name` into uppercase words. `apiKey`, `api-key` and `API_KEY2` all give `API` and `KEY`.
fn split_into_words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut previous_is_lowercase = false;
    for c in name.chars() {
        let is_boundary = !c.is_ascii_alphabetic() || (c.is_ascii_uppercase() && previous_is_lowercase);
        if is_boundary && !word.is_empty() {
            words.push(std::mem::take(&mut word));
        }
        if c.is_ascii_alphabetic() {
            word.push(c.to_ascii_uppercase());
        }
        previous_is_lowercase = c.is_ascii_lowercase();
    }

    if !word.is_empty() {
        words.push(word);
    }
    words
}

/// Whether `value` only turns something on or off, as in `-DUSE_AUTH=ON`, and so is no secret.
pub(super) fn is_boolean_value(value: &str) -> bool {
    let booleans = ["", "0", "1", "on", "off", "true", "false", "yes", "no"];
    booleans.iter().any(|boolean| value.eq_ignore_ascii_case(boolean))
}
