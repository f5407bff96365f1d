//! Parses and formats sizes in bytes, such as `12GiB`.

use crate::{ParseError, text};

const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;

/// Parses an amount of memory or disk space.
///
/// It rejects less than 1 MiB, because that almost always means that the unit was forgotten.
pub fn parse(input: &str) -> Result<u64, ParseError> {
    let bytes = parse_without_minimum(input)?;
    if bytes < MIB {
        return Err(ParseError::new(format!("`{input}` is less than 1 MiB; is the unit missing?")));
    }
    Ok(bytes)
}

/// Parses a size such as `12GiB`, `1.5 gb` or `512M`, however small it is.
pub fn parse_without_minimum(input: &str) -> Result<u64, ParseError> {
    let not_a_size = || ParseError::new(format!("`{input}` is not a size"));
    let lowercase = input.trim().to_lowercase();
    let (number, unit) = text::split_before(&lowercase, |c| c.is_ascii_alphabetic());
    let unit_bytes = bytes_per_unit(unit).ok_or_else(not_a_size)?;
    let number: f64 = number.trim().parse().map_err(|_| not_a_size())?;

    let bytes = number * unit_bytes as f64;
    if bytes < 0.0 {
        return Err(not_a_size());
    }
    if bytes > (1024 * TIB) as f64 {
        return Err(ParseError::new(format!("`{input}` is more than 1024 TiB")));
    }
    Ok(bytes as u64)
}

/// A single letter such as `g` is a power of 1024, as in Docker's options.
fn bytes_per_unit(unit: &str) -> Option<u64> {
    match unit {
        "" | "b" => Some(1),
        "k" | "ki" | "kib" => Some(KIB),
        "m" | "mi" | "mib" => Some(MIB),
        "g" | "gi" | "gib" => Some(GIB),
        "t" | "ti" | "tib" => Some(TIB),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "tb" => Some(1_000_000_000_000),
        _ => None,
    }
}

/// Formats `bytes` for people to read, as in `1.5 GiB`.
pub fn human(bytes: u64) -> String {
    match bytes {
        GIB.. => format!("{:.1} GiB", bytes as f64 / GIB as f64),
        MIB.. => format!("{:.1} MiB", bytes as f64 / MIB as f64),
        _ => format!("{:.1} KiB", bytes as f64 / KIB as f64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_binary_and_decimal_units() {
        assert_eq!(parse("12GiB"), Ok(12 * GIB));
        assert_eq!(parse(" 1.5 g"), Ok(GIB + GIB / 2));
        assert_eq!(parse("2GB"), Ok(2_000_000_000));
        assert_eq!(parse("4294967296"), Ok(4 * GIB));
    }

    #[test]
    fn rejects_a_missing_unit_and_invalid_numbers() {
        for bad in ["12", "0GiB", "-1GiB", "GiB", "nan", "inf", "1e3GiB", "1,5GiB", "9999999TiB"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn printed_sizes_parse_back_within_rounding() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bytes = (random.u64(MIB..1 << 42) >> random.u32(0..20)) | MIB;
            let parsed = parse(&human(bytes)).unwrap();
            assert!(parsed.abs_diff(bytes) <= bytes / 19, "{bytes} became {parsed}");
        }
    }
}
