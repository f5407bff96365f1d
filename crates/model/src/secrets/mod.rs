//! Keeps passwords and tokens out of everything that is shown or stored.
//!
//! A secret is recognised by its place, such as a URL's password or the value of `-DAPI_KEY=`.
//! Once it has been seen in such a place, it is also hidden wherever else it appears.

mod names;
mod places;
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

const HIDDEN: &str = "***";
/// Hiding a shorter value everywhere would also hide text that is no secret.
const SHORTEST_KNOWN: usize = 6;
const SHORTEST_UNGUESSABLE: usize = 8;

/// The secrets of one run. Clones share them, so the console and the log learn together.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Each known value, with the name of the variable or setting that it came from.
    known: Arc<RwLock<BTreeMap<String, String>>>,
    /// The folders that results name. A password such as `ubuntu` may be a part of these by chance.
    public_text: String,
}

impl Secrets {
    pub fn new(public_text: String) -> Self {
        Self { known: Arc::default(), public_text }
    }

    /// Remembers the secrets in the value of the variable or setting `name`.
    pub fn learn(&self, name: &str, value: &str) {
        if is_secret_name(name) {
            // A private key has several lines, and logs are read one line at a time.
            for line in value.lines().filter(|line| !line.starts_with("-----")) {
                self.remember(name, line.trim());
            }
        }
        for place in places::find(value) {
            if let Some(secret) = place.secret {
                self.remember(place.name.unwrap_or(name), secret);
                self.remember(
                    place.name.unwrap_or(name),
                    &percent_encoding::percent_decode_str(secret).decode_utf8_lossy(),
                );
            }
        }
    }

    fn remember(&self, name: &str, value: &str) {
        let is_a_path = value.starts_with('/') && std::path::Path::new(value).exists();
        if value.len() >= SHORTEST_KNOWN && !is_a_path && !self.public_text.contains(value) {
            let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
            known.entry(value.to_owned()).or_insert_with(|| name.to_owned());
        }
    }

    fn known(&self) -> RwLockReadGuard<'_, BTreeMap<String, String>> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The known values that no file would hold by chance, each with its name.
    pub fn unguessable(&self) -> BTreeMap<String, String> {
        let mut known = self.known().clone();
        known.retain(|value, _| {
            let has = |is_in_class: fn(char) -> bool| usize::from(value.contains(is_in_class));
            let classes = has(char::is_lowercase) + has(char::is_uppercase) + has(char::is_numeric);
            value.len() >= SHORTEST_UNGUESSABLE && classes >= 2 || value.len() >= 2 * SHORTEST_UNGUESSABLE
        });
        known
    }

    /// `text` with `***` in the place of each secret.
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut ranges: Vec<Range<usize>> = places::find(text).into_iter().map(|place| place.range).collect();
        for value in self.known().keys() {
            if text.contains(value.as_str()) {
                ranges.extend(text.match_indices(value.as_str()).map(|(at, _)| at..at + value.len()));
            }
        }
        if ranges.is_empty() {
            return Cow::Borrowed(text);
        }
        ranges.sort_by_key(|range| range.start);
        let mut shown = String::new();
        let mut position = 0;
        for (index, range) in ranges.into_iter().enumerate() {
            if index == 0 || range.start > position {
                shown += &text[position..range.start];
                shown += HIDDEN;
            }
            position = position.max(range.end);
        }
        Cow::Owned(shown + &text[position..])
    }

    /// Hides the secrets in every string, and the text under every key with a secret's name.
    pub fn hide_in_json(&self, value: &mut Value) {
        self.hide_under(value, false);
    }

    fn hide_under(&self, value: &mut Value, is_secret: bool) {
        match value {
            Value::String(text) if is_secret && !names::is_a_switch(text) => HIDDEN.clone_into(text),
            Value::String(text) => *text = self.hide(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_under(item, is_secret)),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(key, field)| self.hide_under(field, is_secret_name(key)))
            }
            _ => {}
        }
    }
}
