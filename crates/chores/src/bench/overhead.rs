//! The `launcher` and `plan` benchmarks: the time that gpuwheel adds outside the compilers.

use anyhow::{Context, Result};
use camino::Utf8Path;
use xshell::cmd;

use super::{
    PYPROJECT_WITH_LOCAL_BACKEND,
    measure::{median_seconds, time_command},
    row::BenchmarkRow,
};
use crate::gpuwheel_command::Gpuwheel;

/// Measures what the launcher adds to each compile. The project's backend does the timing.
pub(super) fn time_launcher(gpuwheel: &Gpuwheel, project: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    fs_err::write(project.join("pyproject.toml"), PYPROJECT_WITH_LOCAL_BACKEND)?;
    fs_err::write(project.join("backend.py"), include_str!("../../python/time_launcher.py"))?;

    let out_dir = project.join("out");
    let options = ["--arch", "9.0", "--no-kernels", "--no-cache", "--out", out_dir.as_str()];
    gpuwheel.run(&[&["build-wheel", project.as_str()], &options[..]].concat())?;

    let medians = fs_err::read(project.join("medians.json"))?;
    let [launcher_ms, direct_ms]: [f64; 2] = serde_json::from_slice(&medians)?;
    Ok(vec![BenchmarkRow {
        label: "the launcher, per compile",
        value: launcher_ms - direct_ms,
        limit: 5.0,
        unit: " ms",
        readings: format!("{launcher_ms:.2} ms through it, {direct_ms:.2} ms direct"),
    }])
}

/// Measures `gpuwheel plan` on a torch extension, and shows the time of importing torch for comparison.
pub(super) fn time_warm_plan(gpuwheel: &Gpuwheel, _scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    const PROJECT: &str = "examples/torch";
    const RUNS: usize = 21;

    // This also warms the cache, by fetching torch and the toolkit.
    let env = gpuwheel.build_env(&[PROJECT])?;
    let plan = gpuwheel.run(&["plan", PROJECT])?;
    let plan_seconds = median_seconds(gpuwheel, &["plan", PROJECT], RUNS)?;

    let python = plan["python"]["executable"].as_str().context("no Python")?;
    let import_seconds = time_command(cmd!(gpuwheel.shell, "{python} -c 'import torch'").envs(&env))?;

    Ok(vec![BenchmarkRow {
        label: "a warm plan",
        value: plan_seconds,
        limit: 0.3,
        unit: " s",
        readings: format!("`import torch` takes {import_seconds:.1} s"),
    }])
}
