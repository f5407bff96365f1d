//! What gpuwheel costs where it does no compiling.

use anyhow::{Context, Result};
use camino::Utf8Path;
use serde_json::Value;
use xshell::cmd;

use super::{Figure, median, seconds};
use crate::gpuwheel_command::Gpuwheel;

pub(super) fn launcher(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<Figure>> {
    fs_err::write(scratch.join("pyproject.toml"), super::memory::PYPROJECT)?;
    fs_err::write(scratch.join("backend.py"), include_str!("../../python/time_launcher.py"))?;
    let (project, out) = (scratch.as_str(), scratch.join("out"));
    seconds(gpuwheel.command(&[
        "build-wheel",
        project,
        "--arch",
        "9.0",
        "--no-kernels",
        "--no-cache",
        "--out",
        out.as_str(),
    ]))?;
    let [through, direct]: [f64; 2] = serde_json::from_slice(&fs_err::read(scratch.join("medians.json"))?)?;
    let readings = format!("{through:.2} ms through it, {direct:.2} ms direct");
    Ok(vec![Figure {
        what: "the launcher, per compile",
        value: through - direct,
        limit: 5.0,
        unit: " ms",
        readings,
    }])
}

pub(super) fn plan(gpuwheel: &Gpuwheel, _scratch: &Utf8Path) -> Result<Vec<Figure>> {
    const RUNS: usize = 21;
    let shell = gpuwheel.shell;
    let variables = gpuwheel.variables(&["examples/torch"])?;
    let plan: Value = gpuwheel.json(&["plan", "examples/torch"])?;
    let python = plan["python"]["executable"].as_str().context("no Python")?;
    let ours = median(
        (0..RUNS).map(|_| seconds(gpuwheel.command(&["plan", "examples/torch"]))).collect::<Result<_>>()?,
    );
    let import = seconds(cmd!(shell, "{python} -c 'import torch'").envs(&variables))?;
    let readings = format!("`import torch` takes {import:.1} s");
    Ok(vec![Figure { what: "a warm plan", value: ours, limit: 0.3, unit: " s", readings }])
}
