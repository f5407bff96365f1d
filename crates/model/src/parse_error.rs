//! The error for text that is not a valid value.

use std::{error::Error, fmt};

/// Says what is wrong with some text. The caller knows where the text came from,
/// and adds that and a remedy to make a [`Failure`](crate::Failure).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(String);

impl ParseError {
    pub fn new(problem: impl fmt::Display) -> Self {
        Self(problem.to_string())
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for ParseError {}
