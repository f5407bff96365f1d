//! The speed and memory targets. Each comparison is measured in one run, on one machine.

mod builds;
mod first_wheel;
mod memory;
mod overhead;

use std::time::Instant;

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use xshell::{Cmd, Shell};

use crate::gpuwheel_command::{Gpuwheel, select};

struct Measurement {
    name: &'static str,
    limit: f64,
    unit: &'static str,
    /// Gives the figure, and the readings behind it. The path is an empty folder.
    measure: fn(&Gpuwheel, &Utf8Path) -> Result<(f64, String)>,
}

const MEASUREMENTS: [Measurement; 6] = [
    Measurement { name: "narrowing", limit: 0.25, unit: "×", measure: builds::narrowing },
    Measurement { name: "same-work", limit: 1.03, unit: "×", measure: builds::same_work },
    Measurement { name: "launcher", limit: 5.0, unit: " ms", measure: overhead::launcher },
    Measurement { name: "plan", limit: 0.3, unit: " s", measure: overhead::plan },
    Measurement { name: "memory", limit: 60.0, unit: " MB", measure: memory::own_peak },
    Measurement { name: "first-wheel", limit: 300.0, unit: " s", measure: first_wheel::from_new_clone },
];

pub(crate) fn run(shell: &Shell, names: &[String]) -> Result<()> {
    let gpuwheel = Gpuwheel::new(shell)?;
    let mut missed = Vec::new();
    println!("| Measurement | Target | Result | Readings |\n|---|---|---|---|");
    for Measurement { name, limit, unit, measure } in select(&MEASUREMENTS, |it| it.name, names)? {
        let scratch = tempfile::tempdir()?;
        let (figure, readings) = measure(&gpuwheel, &Utf8PathBuf::try_from(scratch.path().to_owned())?)?;
        println!("| {name} | ≤ {limit}{unit} | {figure:.2}{unit} | {readings} |");
        missed.extend((figure > *limit).then_some(*name));
    }
    ensure!(missed.is_empty(), "missed: {}", missed.join(", "));
    Ok(())
}

/// The wall-clock seconds of a command that must succeed.
fn seconds(command: Cmd) -> Result<f64> {
    let start = Instant::now();
    let output = command.quiet().ignore_status().output()?;
    let elapsed = start.elapsed().as_secs_f64();
    ensure!(output.status.success(), "a timed command failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(elapsed)
}

fn median(mut readings: Vec<f64>) -> f64 {
    readings.sort_by(f64::total_cmp);
    readings[readings.len() / 2]
}
