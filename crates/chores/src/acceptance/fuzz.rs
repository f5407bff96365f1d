//! The `fuzz` check: damages real compilers' output at random, and has gpuwheel inspect it.
//!
//! gpuwheel may refuse a damaged file, but it must not panic, hang or use much memory.

use std::{
    panic, process,
    time::{Duration, Instant, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail, ensure};
use camino::Utf8Path;
use fastrand::Rng;
use gpuwheel_model::size;

use super::fuzz_samples;
use crate::{gpuwheel_command::Gpuwheel, procfs::peak_resident_bytes, temp_dir::TempDir};

const TIME_PER_SAMPLE: Duration = Duration::from_secs(15);
const MAX_READ_TIME: Duration = Duration::from_secs(2);
const MAX_RESIDENT_BYTES: u64 = 200_000_000;

enum ReadOutcome {
    Accepted,
    /// The file was refused with a message meant for users.
    Refused,
    /// The reader panicked, took too long, or returned an unexpected kind of error.
    Misbehaved,
}

pub(super) fn check(gpuwheel: &Gpuwheel) -> Result<String> {
    let scratch = TempDir::new()?;
    let samples = fuzz_samples::make_all(gpuwheel, scratch.path())?;
    let seed = UNIX_EPOCH.elapsed()?.as_secs();
    let mut random = Rng::with_seed(seed);

    let mut accepted = 0_u64;
    let mut refused = 0_u64;
    for sample in samples {
        let original = fs_err::read(&sample)?;
        let start = Instant::now();
        while start.elapsed() < TIME_PER_SAMPLE {
            fs_err::write(&sample, damage(&original, &mut random))?;
            match try_reading(&sample) {
                ReadOutcome::Accepted => accepted += 1,
                ReadOutcome::Refused => refused += 1,
                ReadOutcome::Misbehaved => bail!("seed {seed} broke the reading of {sample}"),
            }
        }
    }

    let peak_bytes = peak_resident_bytes(process::id()).context("no peak in /proc")?;
    let peak = size::human(peak_bytes);
    ensure!(peak_bytes <= MAX_RESIDENT_BYTES, "with seed {seed}, reading took {peak}");
    Ok(format!("{refused} damaged files refused and {accepted} read, within {peak}"))
}

fn try_reading(file: &Utf8Path) -> ReadOutcome {
    let start = Instant::now();
    let result = panic::catch_unwind(|| gpuwheel_wheel::inspect(file));
    if start.elapsed() >= MAX_READ_TIME {
        return ReadOutcome::Misbehaved;
    }

    match result {
        Ok(Ok(_inspection)) => ReadOutcome::Accepted,
        Ok(Err(failure)) if !failure.is_unexpected => ReadOutcome::Refused,
        _ => ReadOutcome::Misbehaved,
    }
}

/// Returns a copy of `original` with a few fields overwritten. One copy in twenty is also cut short.
fn damage(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..12) {
        overwrite_random_field(&mut bytes, random);
    }

    if random.u8(..20) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
    }
    bytes
}

/// Overwrites up to eight bytes, half of the time with an extreme value and otherwise with random bytes.
fn overwrite_random_field(bytes: &mut [u8], random: &mut Rng) {
    let offset = random.usize(..bytes.len());
    let length = random.choice([1, 1, 2, 4, 8]).unwrap_or(1);
    let end = (offset + length).min(bytes.len());
    let field = &mut bytes[offset..end];

    if random.bool() {
        field.fill(random.choice([0, 0x7f, 0x80, 0xff]).unwrap_or(0));
    } else {
        random.fill(field);
    }
}
