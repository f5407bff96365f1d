//! The `flash-attn` check: a build that is stopped at a deadline resumes from its finished compiles.
//!
//! A whole build of flash-attn takes hours, so only its first minutes are run.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use gpuwheel_model::size;
use serde_json::Value;

use super::packages::TABLE_HEADER;
use crate::gpuwheel_command::{CACHE_SALT_VARIABLE, Gpuwheel, unique_name};

const MEMORY_BUDGET_GIB: u64 = 8;
const DEADLINE_EXIT_CODE: i32 = 75;

/// What a build had done when its deadline stopped it.
struct StoppedBuild {
    finished_compiles: u64,
    /// How many of the finished compiles came from the object cache.
    cached_compiles: u64,
    peak_memory_bytes: u64,
}

pub(super) fn check(gpuwheel: &Gpuwheel) -> Result<String> {
    // Both builds share one salt, so the second finds the objects of the first and no others.
    let _cold_cache = gpuwheel.shell.push_env(CACHE_SALT_VARIABLE, unique_name());
    let project_and_options = ["flash-attn", "--arch", "8.6", "--memory", &format!("{MEMORY_BUDGET_GIB}GiB")];
    gpuwheel.run(&[&["setup"], &project_and_options[..]].concat())?;

    let first = build_until_deadline(gpuwheel, &project_and_options, "8m")?;
    let resumed = build_until_deadline(gpuwheel, &project_and_options, "1m")?;
    let finished = first.finished_compiles;
    let reused = resumed.cached_compiles;
    ensure!(finished > 0 && reused == finished, "{finished} compiles finished, and {reused} were reused");

    let peak_memory = size::human(first.peak_memory_bytes);
    let row = format!(
        "| flash-attn, to a deadline | 8 min | | {peak_memory} | {finished}, all reused on resuming | |"
    );
    Ok(format!("{TABLE_HEADER}\n{row}"))
}

/// Runs a build, which must stop at `deadline` and stay within the memory budget.
fn build_until_deadline(
    gpuwheel: &Gpuwheel,
    project_and_options: &[&str],
    deadline: &str,
) -> Result<StoppedBuild> {
    let args = [&["build-wheel", "--deadline", deadline], project_and_options].concat();
    let output = Command::from(gpuwheel.command(&args)).stderr(Stdio::inherit()).output()?;
    let report: Value = serde_json::from_slice(&output.stdout)?;
    ensure!(
        output.status.code() == Some(DEADLINE_EXIT_CODE),
        "it did not stop at the deadline: {}",
        report["error"]
    );

    let peak_memory_bytes = report["peak_memory_bytes"].as_u64().unwrap_or(0);
    ensure!(peak_memory_bytes <= MEMORY_BUDGET_GIB * size::GIB, "it took {peak_memory_bytes} bytes");
    Ok(StoppedBuild {
        finished_compiles: report["compiles"]["total"].as_u64().unwrap_or(0),
        cached_compiles: report["compiles"]["cached"].as_u64().unwrap_or(0),
        peak_memory_bytes,
    })
}
