//! The `matrix` benchmark: `gpuwheel matrix` for a thousand cells.

use anyhow::{Result, ensure};
use camino::Utf8Path;
use gpuwheel_model::text;

use super::{measure::median_seconds, row::BenchmarkRow};
use crate::gpuwheel_command::Gpuwheel;

const RUNS: usize = 21;

/// The matrix has 2 systems, 20 Python versions and 25 CUDA versions.
pub(super) fn time_thousand_cells(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let pythons = text::join((10..30).map(|minor| format!("3.{minor}")), ",");
    let cuda_versions = (120..145).map(|number| format!("cuda{}.{}", number / 10, number % 10));
    let accelerators = text::join(cuda_versions, ",");
    let axes = ["--os", "linux,windows", "--python", &pythons, "--accelerator", &accelerators];
    let args = [&["matrix", scratch.as_str()], &axes[..]].concat();

    let cell_count = gpuwheel.run(&args)?["include"].as_array().map(Vec::len);
    ensure!(cell_count == Some(1000), "it has another number of cells");

    Ok(vec![BenchmarkRow {
        label: "a matrix of 1,000 cells",
        value: median_seconds(gpuwheel, &args, RUNS)? * 1000.0,
        limit: 50.0,
        unit: " ms",
        readings: format!("the median of {RUNS} runs"),
    }])
}
