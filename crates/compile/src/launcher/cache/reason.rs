//! The explanation that the user gets when an object is not taken from the cache, or not stored there.

use std::{fmt, io};

/// The reason given when stored metadata makes no sense.
pub(super) const DAMAGED_ENTRY: &str = "its entry in the cache is damaged";

/// A clause that completes a sentence such as "a.cu is compiled, because ...".
#[derive(Debug, PartialEq)]
pub(crate) struct NotCachedReason(String);

impl From<&str> for NotCachedReason {
    fn from(clause: &str) -> Self {
        Self(clause.to_owned())
    }
}

impl From<String> for NotCachedReason {
    fn from(clause: String) -> Self {
        Self(clause)
    }
}

impl From<io::Error> for NotCachedReason {
    fn from(error: io::Error) -> Self {
        Self(format!("of an error: {error}"))
    }
}

impl fmt::Display for NotCachedReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
