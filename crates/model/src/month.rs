//! The month in which something was released. That is exact enough to tell which tools were current.

use std::{fmt, str::FromStr};

use crate::ParseError;

/// The average length of a month in the Gregorian calendar.
const SECONDS_PER_MONTH: u64 = 2_629_746;

/// A month of a year, written as in `2025-08`. Earlier months compare as smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Month {
    year: u64,
    /// From 1 to 12.
    number: u64,
}

impl Month {
    /// The month of a time in seconds since 1970. Within two days of a month's end, it may be the neighbouring one.
    pub fn from_timestamp(seconds: u64) -> Self {
        let months = seconds / SECONDS_PER_MONTH;
        Self { year: 1970 + months / 12, number: 1 + months % 12 }
    }

    pub fn next(self) -> Self {
        Self { year: self.year + self.number / 12, number: 1 + self.number % 12 }
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:02}", self.year, self.number)
    }
}

impl FromStr for Month {
    type Err = ParseError;

    /// Also accepts a whole date or time, such as `2025-08-07T10:00:00Z`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut parts = text.split('-').map(str::parse);
        match (parts.next(), parts.next()) {
            (Some(Ok(year)), Some(Ok(number @ 1..=12))) => Ok(Self { year, number }),
            _ => Err(ParseError::new(format!("`{text}` is not a month like 2025-08"))),
        }
    }
}

crate::serde_as_text!(Month);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_month_after_december_is_in_the_next_year() {
        let after = |text: &str| text.parse::<Month>().unwrap().next().to_string();
        assert_eq!([after("2024-11"), after("2024-12")], ["2024-12", "2025-01"]);
    }

    #[test]
    fn a_timestamp_and_a_written_date_give_the_same_month() {
        for (seconds, date) in [(1_592_870_400, "2020-06-23"), (1_797_465_600, "2026-12-17T08:00:00Z")] {
            assert_eq!(Month::from_timestamp(seconds), date.parse().unwrap());
            assert_eq!(Month::from_timestamp(seconds).to_string(), date[..7]);
        }
        assert!("2025-13".parse::<Month>().is_err());
    }
}
