//! Keeps passwords and tokens out of everything that gpuwheel shows or stores.
//!
//! A secret is recognised by its context, as the password in a URL or the value of `-DAPI_KEY=` is.
//! Once a value is known to be a secret, it is also redacted wherever else it appears.

mod names;
mod scan;
#[cfg(test)]
mod tests;

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use serde_json::Value;

pub use self::names::is_secret_name;

const REDACTED: &str = "***";
/// A shorter value is not remembered, because redacting it everywhere would also hide ordinary text.
const MIN_REMEMBERED_LENGTH: usize = 6;
/// A value of this length is distinctive if it mixes two of lower case, upper case and digits.
const MIN_DISTINCTIVE_MIXED_LENGTH: usize = 8;
/// A value of this length is always distinctive.
const MIN_DISTINCTIVE_LENGTH: usize = 16;

/// The secrets that are known in one run.
///
/// Clones share their values, so a secret that the log learns is also redacted on the console.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Maps each secret value to the name of the variable or setting that it came from.
    known: Arc<RwLock<BTreeMap<String, String>>>,
    /// Text that must stay readable. See [`Self::new`].
    public_text: String,
}

impl Secrets {
    /// Creates an empty set. No value that occurs in `public_text` is ever remembered as a secret.
    ///
    /// That text holds the folders that gpuwheel's results name. A password such as `ubuntu` may be part
    /// of their paths by chance, and redacting it would make the paths useless.
    pub fn new(public_text: String) -> Self {
        Self { known: Arc::default(), public_text }
    }

    /// Remembers any secrets in `value`, which is the value of the variable or setting `name`.
    pub fn learn(&self, name: &str, value: &str) {
        if is_secret_name(name) {
            // A private key has several lines, and logs are redacted one line at a time.
            for line in value.lines().filter(|line| !line.starts_with("-----")) {
                self.remember(name, line.trim());
            }
        }

        for span in scan::find_sensitive_spans(value) {
            let Some(secret) = span.certain_secret else { continue };
            let name = span.name.unwrap_or(name);
            self.remember(name, secret);
            self.remember(name, &percent_encoding::percent_decode_str(secret).decode_utf8_lossy());
        }
    }

    fn remember(&self, name: &str, value: &str) {
        let is_existing_path = value.starts_with('/') && std::path::Path::new(value).exists();
        if value.len() < MIN_REMEMBERED_LENGTH || is_existing_path || self.public_text.contains(value) {
            return;
        }
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        known.entry(value.to_owned()).or_insert_with(|| name.to_owned());
    }

    fn read_known(&self) -> RwLockReadGuard<'_, BTreeMap<String, String>> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the known secrets that no file would contain by chance, each mapped to its name.
    pub fn distinctive_values(&self) -> BTreeMap<String, String> {
        let mut known = self.read_known().clone();
        known.retain(|value, _| is_distinctive(value));
        known
    }

    /// Returns `text` with each secret replaced by `***`.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut ranges: Vec<_> =
            scan::find_sensitive_spans(text).into_iter().map(|span| span.range).collect();
        for value in self.read_known().keys() {
            // `contains` is faster than `match_indices`, and most lines hold no secret.
            if text.contains(value.as_str()) {
                ranges
                    .extend(text.match_indices(value.as_str()).map(|(start, _)| start..start + value.len()));
            }
        }

        if ranges.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(redact_ranges(text, ranges)) }
    }

    /// Redacts the secrets in every string of `value`, and every string whose key has a secret's name.
    pub fn redact_json(&self, value: &mut Value) {
        self.redact_json_value(value, false);
    }

    fn redact_json_value(&self, value: &mut Value, has_secret_key: bool) {
        match value {
            Value::String(text) if has_secret_key && !names::is_boolean_value(text) => {
                REDACTED.clone_into(text)
            }
            Value::String(text) => *text = self.redact(text).into_owned(),
            Value::Array(items) => {
                for item in items {
                    self.redact_json_value(item, has_secret_key);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.redact_json_value(field, is_secret_name(key));
                }
            }
            _ => {}
        }
    }
}

fn is_distinctive(value: &str) -> bool {
    let character_classes = [char::is_lowercase, char::is_uppercase, char::is_numeric];
    let class_count =
        character_classes.into_iter().filter(|is_in_class| value.contains(*is_in_class)).count();
    value.len() >= MIN_DISTINCTIVE_LENGTH || (value.len() >= MIN_DISTINCTIVE_MIXED_LENGTH && class_count >= 2)
}

/// Replaces `ranges` of `text` with `***`. Ranges that overlap or touch get a single one.
fn redact_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);

    let mut redacted = String::new();
    let mut position = 0;
    for (index, range) in ranges.into_iter().enumerate() {
        let continues_previous_range = index > 0 && range.start <= position;
        if !continues_previous_range {
            redacted += &text[position..range.start];
            redacted += REDACTED;
        }
        position = position.max(range.end);
    }
    redacted + &text[position..]
}
