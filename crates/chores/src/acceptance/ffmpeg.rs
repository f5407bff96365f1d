//! The `ffmpeg` check: builds `examples/pipeline`, and runs its tests with every FFmpeg version that it names.

use anyhow::{Result, ensure};

use crate::gpuwheel_command::{Gpuwheel, reported_wheel};

const PROJECT: &str = "examples/pipeline";
const FFMPEG_VERSION_COUNT: usize = 5;

pub(super) fn check(gpuwheel: &Gpuwheel) -> Result<String> {
    let options = ["--accelerator", "cuda13.0", "--arch", "9.0", "--out", "target/acceptance"];
    let build_report = gpuwheel.run(&[&["build-wheel", PROJECT], &options[..]].concat())?;
    let wheel = reported_wheel(&build_report)?;

    let test_report = gpuwheel.run(&["test", wheel.as_str(), "--project", PROJECT])?;
    let runs = &test_report["runs"];
    ensure!(runs.as_array().map(Vec::len) == Some(FFMPEG_VERSION_COUNT), "the runs were {runs}");
    Ok(runs.to_string())
}
