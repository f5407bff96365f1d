//! Measures the time and memory of commands, and summarises the readings.

use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::{Cmd, cmd};

use crate::gpuwheel_command::Gpuwheel;

/// Runs a command that must succeed, and returns its wall-clock time in seconds.
pub(super) fn time_command(command: Cmd) -> Result<f64> {
    let start = Instant::now();
    let output = command.quiet().ignore_status().output()?;
    let seconds = start.elapsed().as_secs_f64();

    ensure!(output.status.success(), "a timed command failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(seconds)
}

/// Runs a gpuwheel task `runs` times, and returns the median time in seconds.
pub(super) fn median_seconds(gpuwheel: &Gpuwheel, args: &[&str], runs: usize) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..runs {
        times.push(time_command(gpuwheel.command(args))?);
    }

    times.sort_by(f64::total_cmp);
    Ok(times[runs / 2])
}

/// Runs a gpuwheel task that must succeed, and returns its peak resident memory.
pub(super) fn peak_megabytes(gpuwheel: &Gpuwheel, args: &[&str]) -> Result<f64> {
    let executable = &gpuwheel.executable;
    let kib =
        cmd!(gpuwheel.shell, "python3 crates/chores/python/peak_memory.py {executable} {args...}").read()?;
    Ok(kib.parse::<f64>()? * 1024.0 / 1e6)
}

pub(super) fn minimum(readings: &[f64]) -> f64 {
    readings.iter().copied().fold(f64::MAX, f64::min)
}

pub(super) fn maximum(readings: &[f64]) -> f64 {
    readings.iter().copied().fold(0.0, f64::max)
}
