//! Whole builds of `examples/setuptools`, against pip with the same toolkit.

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use xshell::cmd;

use super::{Figure, seconds};
use crate::gpuwheel_command::Gpuwheel;

const NINE_TARGETS: &str = "7.5;8.0;8.6;8.9;9.0;10.0;10.3;12.0;12.1";
/// Enough kernels for the nine targets to take over a minute on two cores.
const HEAVY: &str = "-DMAX_TERMS=120";
const ROUNDS: usize = 3;

pub(super) fn narrowing(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<Figure>> {
    let (ours, pips) = compare(gpuwheel, scratch, &["--arch", "9.0"], None)?;
    Ok(vec![Figure::ratio("one GPU against pip's nine", 0.25, &ours, &pips)])
}

/// With nothing rewritten, both sides run the very same compiler commands.
pub(super) fn same_work(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<Figure>> {
    let (ours, pips) =
        compare(gpuwheel, scratch, &["--arch", NINE_TARGETS, "--no-rewrite"], Some("--no-build-isolation"))?;
    Ok(vec![Figure::ratio("the same work as pip", 1.03, &ours, &pips)])
}

fn compare(
    gpuwheel: &Gpuwheel,
    scratch: &Utf8Path,
    options: &[&str],
    pip_option: Option<&str>,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let shell = gpuwheel.shell;
    let out = scratch.join("out");
    let ours = |project: &Utf8Path| {
        gpuwheel.uncached(&[&["build-wheel", project.as_str(), "--out", out.as_str()], options].concat())
    };
    // A small build first, so that downloads are outside the timing.
    seconds(ours(&fresh_copy(scratch)?))?;
    let toolkit = plain_toolkit(gpuwheel, scratch)?;
    let environment = scratch.join("venv");
    cmd!(shell, "python3 -m venv {environment}").quiet().run()?;
    let pip = environment.join("bin/pip");
    seconds(cmd!(shell, "{pip} install --upgrade pip setuptools wheel"))?;

    let _heavy = shell.push_env("NVCC_FLAGS", HEAVY);
    let (mut our_times, mut pips_times) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        our_times.push(seconds(ours(&fresh_copy(scratch)?))?);
        let project = fresh_copy(scratch)?;
        let command = cmd!(shell, "{pip} wheel --no-deps {pip_option...} --wheel-dir {out} {project}");
        pips_times.push(seconds(command.env("CUDA_HOME", &toolkit))?);
    }
    Ok((our_times, pips_times))
}

fn fresh_copy(scratch: &Utf8Path) -> Result<Utf8PathBuf> {
    let dir = Utf8PathBuf::try_from(tempfile::tempdir_in(scratch)?.keep())?;
    let example = gpuwheel_devkit::repository().join("examples/setuptools");
    let parts = ["pyproject.toml", "setup.py", "src"].map(|name| example.join(name));
    fs_extra::copy_items(&parts, &dir, &fs_extra::dir::CopyOptions::new())?;
    Ok(dir)
}

/// The provisioned toolkit as a `CUDA_HOME` for pip, with no launcher in it.
fn plain_toolkit(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Utf8PathBuf> {
    let plan = gpuwheel.json(&["plan", "examples/setuptools", "--arch", NINE_TARGETS])?;
    let root = Utf8Path::new(plan["accelerator"]["root"].as_str().context("no toolkit")?);
    let home = scratch.join("toolkit");
    fs_err::create_dir(&home)?;
    let lib = if root.join("lib64").exists() { "lib64" } else { "lib" };
    for (target, name) in [("bin", "bin"), (lib, "lib64")] {
        fs_err::os::unix::fs::symlink(root.join(target), home.join(name))?;
    }
    Ok(home)
}
