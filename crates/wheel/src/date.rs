//! The timestamp that every file in a written wheel gets, so that the wheel is reproducible.

use gpuwheel_model::{Cause, Failure};
use rawzip::time::UtcDateTime;

/// The start of 1980, which is the earliest time that ZIP can store.
const EARLIEST_ZIP_TIME: i64 = 315_532_800;
/// The end of 2107, which is the latest time that ZIP can store.
const LATEST_ZIP_TIME: i64 = 4_354_819_198;

/// A point in time that ZIP can store, as seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuildDate(i64);

impl BuildDate {
    /// The environment variable that sets the date.
    pub const ENV_VAR: &str = "SOURCE_DATE_EPOCH";

    /// Parses the value of [`Self::ENV_VAR`]. If the variable is unset, the date is the first day of 1980.
    pub fn from_env_value(value: Option<&str>) -> Result<Self, Failure> {
        let Some(value) = value else { return Ok(Self(EARLIEST_ZIP_TIME)) };
        let Ok(seconds) = value.trim().parse::<i64>() else {
            return Err(Failure::new(
                Cause::BadConfig,
                format!("{}: `{value}` is not a whole number", Self::ENV_VAR),
                "Give the seconds since 1970, as `git log -1 --format=%ct` prints them.",
            ));
        };
        Ok(Self(seconds.clamp(EARLIEST_ZIP_TIME, LATEST_ZIP_TIME)))
    }

    /// The day in UTC, as a number such as 20261225.
    pub fn to_yyyymmdd(self) -> u64 {
        let time = UtcDateTime::from_unix(self.0);
        u64::from(time.year()) * 10_000 + u64::from(time.month()) * 100 + u64::from(time.day())
    }

    /// The MS-DOS format that ZIP uses, in UTC. The low 16 bits are the time, and the high 16 bits the date.
    pub(crate) fn to_dos_timestamp(self) -> u32 {
        let time = UtcDateTime::from_unix(self.0);
        ((u32::from(time.year()) - 1980) << 25)
            | (u32::from(time.month()) << 21)
            | (u32::from(time.day()) << 16)
            | (u32::from(time.hour()) << 11)
            | (u32::from(time.minute()) << 5)
            | (u32::from(time.second()) / 2)
    }
}
