//! Lengths of time as people type and read them.

use std::time::Duration;

const LONGEST_DAYS: f64 = 365.0;

/// Reads `5h30m`, `90 min` or `1.5h`. A number alone could be seconds or minutes, and is refused.
pub fn parse(given: &str) -> Result<Duration, String> {
    let lower = given.to_lowercase();
    let (mut rest, mut seconds) = (lower.trim(), 0.0);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c: char| c.is_alphabetic()).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let scale = match unit {
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            _ => return Err(format!("`{given}` is not a length of time, or a unit is missing")),
        };
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
        seconds += scale * number.ok_or_else(|| format!("`{given}` is not a length of time"))?;
        rest = after;
    }
    match seconds {
        ..1.0 => Err(format!("`{given}` is less than a second")),
        _ if seconds > LONGEST_DAYS * 86_400.0 => Err(format!("`{given}` is more than {LONGEST_DAYS} days")),
        _ => Ok(Duration::from_secs_f64(seconds)),
    }
}

/// `0.4s`, `12s`, `3m05s`, `1h02m`.
pub fn human(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_type_and_refuses_the_rest() {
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
    fn what_it_prints_reads_back_and_noise_never_panics() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let time = Duration::from_secs(random.u64(..1 << 24) >> random.u32(..24) | 1);
            assert!(time - parse(&human(time)).unwrap() <= time / 10, "{time:?}");
            let noise: String = (0..random.usize(..9))
                .filter_map(|_| random.choice(Vec::from_iter("019.hms é-+".chars())))
                .collect();
            assert!(parse(&noise).iter().all(|time| time.as_secs() >= 1), "{noise}");
        }
    }
}
