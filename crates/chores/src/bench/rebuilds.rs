//! The `rebuilds` benchmark: how much the caches save after a first build of causal-conv1d.
//!
//! The package is rebuilt in the same folder, in a new folder, and for a second Python with its own torch.

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_devkit::from_conda;

use super::{measure::time_command, row::BenchmarkRow};
use crate::gpuwheel_command::{CACHE_SALT_VARIABLE, Gpuwheel, unique_name};

/// Every build that names this requirement unpacks the sources into a new folder.
const REQUIREMENT: &str = "causal-conv1d==1.7.0";
const ARCH: &str = "9.0";

pub(super) fn rebuild_causal_conv1d(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let second_python = fetch_second_python(gpuwheel)?;
    // All builds share one salt, so only the first finds the object cache empty.
    let _cold_cache = gpuwheel.shell.push_env(CACHE_SALT_VARIABLE, unique_name());
    let time_build = |project_and_options: &[&str]| {
        let args =
            [&["build-wheel", "--arch", ARCH, "--out", scratch.as_str()], project_and_options].concat();
        time_command(gpuwheel.command(&args))
    };

    fetch_tools(gpuwheel, &[REQUIREMENT])?;
    let sources = unpack_sources(gpuwheel, scratch)?;
    let first_build = time_build(&[sources.as_str()])?;
    let in_same_folder = time_build(&[sources.as_str()])?;
    let in_new_folder = time_build(&[REQUIREMENT])?;

    let for_second_python = [REQUIREMENT, "--python", second_python.as_str()];
    fetch_tools(gpuwheel, &for_second_python)?;
    let with_second_python = time_build(&for_second_python)?;

    Ok(vec![
        BenchmarkRow::time_ratio("a rebuild in the same folder", 0.05, &[in_same_folder], &[first_build]),
        BenchmarkRow::time_ratio("a rebuild from a new folder", 0.05, &[in_new_folder], &[first_build]),
        BenchmarkRow::time_ratio("a second Python", 0.25, &[with_second_python], &[first_build]),
    ])
}

/// Returns a Python of another minor version than the one that gpuwheel uses by default.
fn fetch_second_python(gpuwheel: &Gpuwheel) -> Result<Utf8PathBuf> {
    let doctor_report = gpuwheel.run(&["doctor"])?;
    let default_version = doctor_report["python"]["version"].as_str().unwrap_or_default();
    let package = if default_version.starts_with("3.12") { "python=3.13" } else { "python=3.12" };
    Ok(from_conda(&[package])?.join("python"))
}

/// Fetches the toolkit and torch for a build, so that their downloads are not timed.
fn fetch_tools(gpuwheel: &Gpuwheel, project_and_options: &[&str]) -> Result<()> {
    gpuwheel.run(&[&["setup", "--arch", ARCH], project_and_options].concat())?;
    Ok(())
}

/// Returns a folder in `scratch` with the package's sources.
///
/// gpuwheel removes its own copy after a build, so a hook copies the sources and then aborts the build.
fn unpack_sources(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Utf8PathBuf> {
    let sources = scratch.join("sources");
    let hook = "cp -R . \"$COPY\" && exit 1";
    let build = gpuwheel.command(&["build-wheel", REQUIREMENT, "--arch", ARCH, "--before-build", hook]);
    build.env("COPY", &sources).ignore_status().output()?;

    ensure!(sources.is_dir(), "the sources of {REQUIREMENT} were not unpacked");
    Ok(sources)
}
