//! What gpuwheel costs where it does no compiling.

use anyhow::{Context, Result};
use camino::Utf8Path;
use serde_json::Value;
use xshell::cmd;

use super::{median, seconds};
use crate::gpuwheel_command::Gpuwheel;

/// A real launcher, reporting to a journal as in a build, in front of an nvcc that does nothing.
pub(super) fn launcher(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<(f64, String)> {
    const RUNS: usize = 300;
    let shell = gpuwheel.shell;
    let variables = gpuwheel.variables(&["examples/setuptools", "--arch", "9.0"])?;
    let view = Utf8Path::new(&variables["CUDA_HOME"]);
    for name in ["nvcc", "gpuwheel-launcher.json"] {
        fs_err::copy(view.join("bin").join(name), scratch.join(name))?;
    }
    let (launcher, idle) = (scratch.join("nvcc"), scratch.join("nvcc-real"));
    let source = scratch.join("idle.c");
    fs_err::write(&source, "int main(void) { return 0; }")?;
    cmd!(shell, "cc {source} -o {idle}").quiet().run()?;
    fs_err::write(scratch.join("events.jsonl"), "")?;

    let targets =
        [75, 80, 86, 89, 90, 100, 103, 120, 121].map(|sm| format!("-gencode=arch=compute_{sm},code=sm_{sm}"));
    let includes = (0..30).map(|number| format!("-I/project/include/{number}"));
    let args: Vec<_> = targets.into_iter().chain(includes).collect();
    let time = |program: &Utf8Path| {
        let args = &args;
        let command = cmd!(shell, "{program} {args...} -std=c++17 --threads 4 -c kernel.cu -o kernel.o");
        seconds(
            command
                .envs(&variables)
                .env("GPUWHEEL_LAUNCHER_JOURNAL", scratch)
                .env("GPUWHEEL_LAUNCHER_JOBS", "2"),
        )
    };
    let pairs: Vec<_> =
        (0..RUNS).map(|_| Ok((time(&launcher)? * 1e3, time(&idle)? * 1e3))).collect::<Result<_>>()?;
    let (through, direct): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let (through, direct) = (median(through), median(direct));
    Ok((through - direct, format!("{through:.2} ms through it, {direct:.2} ms direct")))
}

pub(super) fn plan(gpuwheel: &Gpuwheel, _scratch: &Utf8Path) -> Result<(f64, String)> {
    const RUNS: usize = 21;
    let shell = gpuwheel.shell;
    let variables = gpuwheel.variables(&["examples/torch"])?;
    let plan: Value = gpuwheel.json(&["plan", "examples/torch"])?;
    let python = plan["python"]["executable"].as_str().context("no Python")?;
    let ours = median(
        (0..RUNS).map(|_| seconds(gpuwheel.command(&["plan", "examples/torch"]))).collect::<Result<_>>()?,
    );
    let import = seconds(cmd!(shell, "{python} -c 'import torch'").envs(&variables))?;
    Ok((ours, format!("`import torch` takes {import:.1} s")))
}
