//! The `rename`, `inspect`, `verify` and `wheel-memory` benchmarks.
//!
//! They run on PyPI's torch wheel. `wheel-memory` also runs on a wheel ten times that size.

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_devkit::{INSTALLERS, from_conda, from_pypi, install_with};
use xshell::cmd;

use super::{
    measure::{maximum, peak_megabytes, time_command},
    row::BenchmarkRow,
};
use crate::gpuwheel_command::Gpuwheel;

const ROUNDS: usize = 2;

/// The seconds that each side took in each round.
#[derive(Default)]
struct TaskTimes {
    gpuwheel: Vec<f64>,
    /// The usual tools for the same job.
    baseline: Vec<f64>,
}

pub(super) fn time_rename(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let torch = torch_wheel()?;
    let site_dir = from_pypi(&["wheel"])?;
    let wheel_tool = || cmd!(gpuwheel.shell, "python3 -m wheel").env("PYTHONPATH", &site_dir);
    let out_dir = scratch.join("out");
    let unpack_dir = scratch.join("unpacked");

    let times = time_both_sides(gpuwheel, &rename_args(&torch, &out_dir), scratch, || {
        // The input is the wheel that gpuwheel just wrote, so `wheel unpack` also checks its RECORD.
        let renamed = only_child(&out_dir)?;
        let unpack_seconds =
            time_command(wheel_tool().args(["unpack", renamed.as_str(), "--dest", unpack_dir.as_str()]))?;
        let unpacked = only_child(&unpack_dir)?;
        let pack_seconds =
            time_command(wheel_tool().args(["pack", unpacked.as_str(), "--dest-dir", scratch.as_str()]))?;
        Ok(unpack_seconds + pack_seconds)
    })?;

    let label = "rename, against `wheel unpack` and `wheel pack`";
    Ok(vec![BenchmarkRow::time_ratio(label, 0.05, &times.gpuwheel, &times.baseline)])
}

pub(super) fn time_inspect(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let shell = gpuwheel.shell;
    let torch = torch_wheel()?;
    let unzip = from_conda(&["unzip"])?.join("unzip");
    let cuobjdump = gpuwheel_devkit::cuobjdump()?;
    // cuobjdump fails on a library without device code, and `find -exec` ignores that failure.
    let dump_each_library = ["-name", "*.so*", "-exec", cuobjdump.as_str(), "-all", "{}", ";"];

    let times = time_both_sides(gpuwheel, &["inspect", torch.as_str()], scratch, || {
        let unzip_seconds = time_command(cmd!(shell, "{unzip} -q {torch} -d {scratch}"))?;
        let dump_seconds = time_command(cmd!(shell, "find {scratch} {dump_each_library...}"))?;
        Ok(unzip_seconds + dump_seconds)
    })?;

    let label = "inspect, against `unzip` and `cuobjdump`";
    Ok(vec![BenchmarkRow::time_ratio(label, 0.5, &times.gpuwheel, &times.baseline)])
}

pub(super) fn time_verify(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let torch = torch_wheel()?;
    let site_dir = from_pypi(&["auditwheel"])?;

    let times = time_both_sides(gpuwheel, &["verify", torch.as_str()], scratch, || {
        time_command(cmd!(gpuwheel.shell, "python3 -m auditwheel show {torch}").env("PYTHONPATH", &site_dir))
    })?;

    let label = "verify, against `auditwheel show`";
    Ok(vec![BenchmarkRow::time_ratio(label, 0.333, &times.gpuwheel, &times.baseline)])
}

/// In each round, times a gpuwheel task, then calls `time_baseline`, and then empties `scratch`.
fn time_both_sides(
    gpuwheel: &Gpuwheel,
    args: &[&str],
    scratch: &Utf8Path,
    time_baseline: impl Fn() -> Result<f64>,
) -> Result<TaskTimes> {
    let mut times = TaskTimes::default();
    for _ in 0..ROUNDS {
        times.gpuwheel.push(time_command(gpuwheel.command(args))?);
        times.baseline.push(time_baseline()?);
        fs_err::remove_dir_all(scratch)?;
        fs_err::create_dir(scratch)?;
    }
    Ok(times)
}

/// Also checks that pip and uv can install the renamed huge wheel, which needs ZIP's 64-bit records.
pub(super) fn measure_peak_memory(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let shell = gpuwheel.shell;
    let torch = torch_wheel()?;
    let huge_wheel = scratch.join("huge-1-py3-none-linux_x86_64.whl");
    cmd!(shell, "python3 crates/chores/python/make_huge_wheel.py {torch} {huge_wheel}").quiet().run()?;

    let out_dir = scratch.join("out");
    let on_torch = peak_memory_of_wheel_tasks(gpuwheel, "memory, on torch", &torch, &out_dir)?;
    shell.remove_path(&out_dir)?;
    let on_huge_wheel = peak_memory_of_wheel_tasks(gpuwheel, "memory, beyond 4 GiB", &huge_wheel, &out_dir)?;

    // Each copy of the huge wheel is removed as soon as possible, to spare the disk.
    fs_err::remove_file(huge_wheel)?;
    let renamed = only_child(&out_dir)?;
    for installer in INSTALLERS {
        let site_dir = scratch.join(installer);
        let installed = install_with(installer, &renamed, &site_dir)?;
        ensure!(installed == "renamed 1+bench", "{installer} installed {installed:?}");
        fs_err::remove_dir_all(site_dir)?;
    }
    Ok(vec![on_torch, on_huge_wheel])
}

/// Returns the highest peak of `rename`, `inspect` and `verify`. The renamed wheel is left in `out_dir`.
fn peak_memory_of_wheel_tasks(
    gpuwheel: &Gpuwheel,
    label: &'static str,
    wheel: &Utf8Path,
    out_dir: &Utf8Path,
) -> Result<BenchmarkRow> {
    let peaks = [
        peak_megabytes(gpuwheel, &rename_args(wheel, out_dir))?,
        peak_megabytes(gpuwheel, &["inspect", wheel.as_str()])?,
        peak_megabytes(gpuwheel, &["verify", wheel.as_str()])?,
    ];
    let wheel_megabytes = fs_err::metadata(wheel)?.len() / 1_000_000;

    Ok(BenchmarkRow {
        label,
        value: maximum(&peaks),
        limit: 200.0,
        unit: " MB",
        readings: format!("{peaks:.0?} MB to rename, inspect and verify {wheel_megabytes} MB"),
    })
}

fn torch_wheel() -> Result<Utf8PathBuf> {
    gpuwheel_devkit::published("torch==2.16.0", "manylinux_2_28_x86_64")
}

fn rename_args<'a>(wheel: &'a Utf8Path, out_dir: &'a Utf8Path) -> Vec<&'a str> {
    vec!["rename", wheel.as_str(), "--out", out_dir.as_str(), "--name", "renamed", "--local", "bench"]
}

/// Returns the one file or folder in `dir`.
fn only_child(dir: &Utf8Path) -> Result<Utf8PathBuf> {
    let entry = dir.read_dir_utf8()?.next().with_context(|| format!("{dir} is empty"))?;
    Ok(entry?.into_path())
}
