//! The `memory` benchmark: gpuwheel's own peak memory during a build with a huge log and a huge wheel.

use std::{
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use camino::Utf8Path;
use serde_json::Value;

use super::{PYPROJECT_WITH_LOCAL_BACKEND, row::BenchmarkRow};
use crate::{gpuwheel_command::Gpuwheel, procfs::peak_resident_bytes};

/// A backend that prints two million lines and then one of 200 MB, and builds a library of 1 GB.
const BACKEND: &str = r#"
import os, subprocess, sys, zipfile

def build_wheel(directory, settings):
    for _ in range(2_000_000):
        sys.stdout.write("noise " * 25 + "\n")
    sys.stdout.write("x" * 200_000_000 + "\n")
    subprocess.run("nvcc -shared -Xcompiler -fPIC kernel.cu -o kernel.so".split(), check=True)
    os.truncate("kernel.so", 1_000_000_000)
    name = "huge-1-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(os.path.join(directory, name), "w") as wheel:
        wheel.write("kernel.so")
        wheel.writestr("huge-1.dist-info/WHEEL", "Tag: py3-none-linux_x86_64\n")
    return name
"#;

pub(super) fn measure_own_peak(gpuwheel: &Gpuwheel, project: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    fs_err::write(project.join("pyproject.toml"), PYPROJECT_WITH_LOCAL_BACKEND)?;
    fs_err::write(project.join("backend.py"), BACKEND)?;
    fs_err::write(project.join("kernel.cu"), "__global__ void kernel(int* x) { *x = 1; }")?;

    let out_dir = project.join("out");
    let command =
        gpuwheel.command(&["build-wheel", project.as_str(), "--arch", "9.0", "--out", out_dir.as_str()]);
    let mut build = Command::from(command).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let peak_bytes = poll_peak_bytes_until_exit(&mut build)?;
    let report: Value = serde_json::from_slice(&build.wait_with_output()?.stdout)?;
    ensure!(report["error"].is_null(), "the build failed: {}", report["error"]);

    // The log is in the cache, where it would stay after the scratch folder is gone.
    let log = report["log"].as_str().unwrap_or_default();
    let log_megabytes = fs_err::metadata(log)?.len() / 1_000_000;
    fs_err::remove_file(log)?;
    let wheel_megabytes = report["wheels"][0]["size_bytes"].as_u64().unwrap_or_default() / 1_000_000;

    Ok(vec![BenchmarkRow {
        label: "our own memory",
        value: peak_bytes as f64 / 1e6,
        limit: 60.0,
        unit: " MB",
        readings: format!("a {log_megabytes} MB log and a {wheel_megabytes} MB wheel"),
    }])
}

/// Returns the peak resident memory of `process` itself, without its children.
fn poll_peak_bytes_until_exit(process: &mut Child) -> Result<u64> {
    let mut peak_bytes = 0;
    while process.try_wait()?.is_none() {
        // The kernel keeps a high-water mark, so a peak between two polls is not missed.
        peak_bytes = peak_resident_bytes(process.id()).unwrap_or(peak_bytes);
        thread::sleep(Duration::from_millis(2));
    }
    Ok(peak_bytes)
}
