//! A two-part version number, such as CUDA's `12.9`.

use std::{fmt, str::FromStr};

use crate::ParseError;

/// The `major.minor` version of a toolkit, compiler or interpreter. Versions compare by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Finds the first `N.N` in a tool's output, such as `cmake version 3.25.1`.
    pub fn find_in(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|candidate| {
            let mut numbers = candidate.split('.');
            let major = numbers.next()?.parse().ok()?;
            let minor = numbers.next()?.parse().ok()?;
            Some(Self::new(major, minor))
        })
    }

    /// Parses PyTorch's spelling of a CUDA version, such as the `129` of `cu129`.
    pub(crate) fn parse_without_dot(digits: &str) -> Option<Self> {
        if digits.len() != 3 {
            return None;
        }
        let number: u32 = digits.parse().ok()?;
        Some(Self::new(number / 10, number % 10))
    }

    /// Formats 12.9 as `129`.
    pub fn without_dot(self) -> String {
        format!("{}{}", self.major, self.minor)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if let Some((major, minor)) = text.split_once('.')
            && let Ok(major) = major.parse()
            && let Ok(minor) = minor.parse()
        {
            return Ok(Self::new(major, minor));
        }
        Err(ParseError::new(format!("`{text}` is not a version like 12.9")))
    }
}

crate::serde_as_text!(Version);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_by_number_and_not_by_text() {
        assert!("12.10".parse::<Version>().unwrap() > "12.9".parse().unwrap());
    }

    #[test]
    fn finds_the_version_in_tool_output() {
        assert_eq!(Version::find_in("cmake3 version 3.25.1-rc2"), Some(Version::new(3, 25)));
        assert_eq!(Version::find_in("no. version 7"), None);
    }
}
