//! Which names of variables, macros and settings suggest a secret.

const WHOLE_WORDS: [&str; 10] =
    ["AUTH", "AUTHORIZATION", "BEARER", "COOKIE", "CREDS", "JWT", "PAT", "SIG", "SIGNATURE", "WEBHOOK"];
/// These also end longer words, as in `APIKEY` and `DBPASS`.
const ENDINGS: [&str; 3] = ["KEY", "PASS", "TOKEN"];
const ORDINARY_WORDS: [&str; 5] = ["BYPASS", "COMPASS", "HOTKEY", "MONKEY", "MULTIPASS"];
const PARTS: [&str; 5] = ["CREDENTIAL", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET"];
/// A name that ends in one of these describes a secret and does not hold it, as in `KEY_SIZE`.
const DESCRIBING_ENDS: [&str; 13] =
    ["BITS", "CMD", "COUNT", "DIM", "DIR", "FILE", "LEN", "LENGTH", "MODE", "PATH", "SIZE", "SOCK", "TYPE"];
/// Likewise anywhere in the name, as in `PUBLIC_KEY` and `CACHE_KEY`.
const PUBLIC_KINDS_OF_KEY: [&str; 3] = ["CACHE", "PUBLIC", "SORT"];

/// Whether a variable, macro or setting of this name is taken to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = words_of(name);
    if words.last().is_some_and(|last| DESCRIBING_ENDS.contains(&last.as_str())) {
        return false;
    }
    words.iter().enumerate().any(|(index, word)| {
        let word = word.as_str();
        match word {
            "KEY" if index > 0 && PUBLIC_KINDS_OF_KEY.contains(&words[index - 1].as_str()) => false,
            // `MYSQL_PWD` is a password, and `PWD` is the working folder.
            "PWD" => index > 0,
            _ => {
                WHOLE_WORDS.contains(&word)
                    || ENDINGS.iter().any(|ending| word.ends_with(ending)) && !ORDINARY_WORDS.contains(&word)
                    || PARTS.iter().any(|part| word.contains(part))
            }
        }
    })
}

/// In capitals. `apiKey`, `api-key` and `API_KEY2` all give `API` and `KEY`.
fn words_of(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut previous = '_';
    for c in name.chars() {
        if !c.is_ascii_alphabetic() || c.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| c.is_ascii_alphabetic()) {
            word.push(c.to_ascii_uppercase());
        }
        previous = c;
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether a value only turns something on or off, as in `-DUSE_AUTH=ON`.
pub(super) fn is_a_switch(value: &str) -> bool {
    ["", "0", "1", "on", "off", "true", "false", "yes", "no"].iter().any(|it| value.eq_ignore_ascii_case(it))
}
