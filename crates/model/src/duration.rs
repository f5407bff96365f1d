//! Parses and formats lengths of time, such as `5h30m`.

use std::time::Duration;

use crate::{ParseError, text};

const SECONDS_PER_DAY: f64 = 86_400.0;
const MAX_DAYS: f64 = 365.0;

/// Parses a length of time such as `5h30m`, `90 min` or `1.5h`.
///
/// A number without a unit is rejected, because it could mean seconds or minutes.
pub fn parse(input: &str) -> Result<Duration, ParseError> {
    let lowercase = input.to_lowercase();
    let mut rest = lowercase.trim();
    let mut total_seconds = 0.0;
    while !rest.is_empty() {
        let (number, after_number) = text::split_before(rest, char::is_alphabetic);
        let (unit, after_unit) = text::split_before(after_number, |c| !c.is_alphabetic());
        rest = after_unit;

        let Some(unit_seconds) = seconds_per_unit(unit) else {
            return Err(ParseError::new(format!("`{input}` is not a length of time, or a unit is missing")));
        };
        match number.trim().parse::<f64>() {
            Ok(number) if number >= 0.0 => total_seconds += unit_seconds * number,
            _ => return Err(ParseError::new(format!("`{input}` is not a length of time"))),
        }
    }

    if total_seconds < 1.0 {
        return Err(ParseError::new(format!("`{input}` is less than a second")));
    }
    if total_seconds > MAX_DAYS * SECONDS_PER_DAY {
        return Err(ParseError::new(format!("`{input}` is more than {MAX_DAYS} days")));
    }
    Ok(Duration::from_secs_f64(total_seconds))
}

fn seconds_per_unit(unit: &str) -> Option<f64> {
    match unit {
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1.0),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60.0),
        "h" | "hr" | "hrs" | "hour" | "hours" => Some(3600.0),
        "d" | "day" | "days" => Some(SECONDS_PER_DAY),
        _ => None,
    }
}

/// Formats `time` for people to read, as in `0.4s`, `12s`, `3m05s` or `1h02m`.
pub fn human(time: Duration) -> String {
    let seconds = time.as_secs();
    match seconds {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        10..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_valid_durations_and_rejects_invalid_ones() {
        for (text, seconds) in
            [("5h30m", 19_800), (" 1H 5 min ", 3900), ("1.5h", 5400), ("45s", 45), ("2 days", 172_800)]
        {
            assert_eq!(parse(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for bad in ["", "90", "5h30", "h", "0s", "-1h", "1h-30m", "5:30", "1e9h", "infh", "500ms", "400d"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn printed_durations_parse_back_and_random_text_never_panics() {
        let alphabet: Vec<char> = "019.hms é-+".chars().collect();
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let time = Duration::from_secs((random.u64(..1 << 24) >> random.u32(..24)) | 1);
            assert!(time - parse(&human(time)).unwrap() <= time / 10, "{time:?}");

            let noise: String = (0..random.usize(..9)).filter_map(|_| random.choice(&alphabet)).collect();
            if let Ok(parsed) = parse(&noise) {
                assert!(parsed.as_secs() >= 1, "{noise}");
            }
        }
    }
}
