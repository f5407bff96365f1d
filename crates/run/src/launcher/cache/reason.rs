//! Why a compile is not taken from the cache, or not stored there.

use std::{fmt, io};

/// A clause that can follow "because".
#[derive(Debug, PartialEq)]
pub(crate) struct Reason(String);

pub(super) fn because<T>(clause: impl Into<String>) -> Result<T, Reason> {
    Err(Reason(clause.into()))
}

impl From<&str> for Reason {
    fn from(clause: &str) -> Self {
        Self(clause.to_owned())
    }
}

impl From<String> for Reason {
    fn from(clause: String) -> Self {
        Self(clause)
    }
}

impl From<io::Error> for Reason {
    fn from(error: io::Error) -> Self {
        Self(format!("of an error: {error}"))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
