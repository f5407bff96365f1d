//! Fetches the real Windows programs that the tests need: Python, MinGW's gcc and NVIDIA's compiler.

use anyhow::Result;
use camino::Utf8Path;
use gpuwheel_devkit::{cached_dir, from_conda_for};
use gpuwheel_fakes::TestKit;

use super::runner::WindowsRunner;

/// Python is held at 3.11 because 3.12 crashes under Wine 8.
const CONDA_PACKAGES: [&str; 4] = ["python=3.11", "pip", "setuptools", "m2w64-gcc=5.3"];
const CUDA_REQUIREMENT: &str = "cuda-toolkit[nvcc,crt,nvvm,cudart,cccl]==13.2.*";

/// Fetches whatever is not cached yet, and returns the programs' paths as Windows sees them.
pub(super) fn prepare(runner: &WindowsRunner, fake_tools: &Utf8Path) -> Result<TestKit> {
    let conda_dir =
        cached_dir("windows-python", &CONDA_PACKAGES, |dir| install_conda_packages(&dir.join("prefix")))?;
    let python = conda_dir.join("prefix/python.exe");
    let gcc = conda_dir.join("prefix/Library/mingw-w64/bin/gcc.exe");

    let nvidia_site =
        cached_dir("windows-cuda", &[CUDA_REQUIREMENT], |dir| install_cuda(runner, &python, dir))?;

    Ok(TestKit {
        python: runner.windows_path(&python),
        gcc: runner.windows_path(&gcc),
        nvidia_site: runner.windows_path(&nvidia_site),
        fake_program: runner.windows_path(fake_tools),
    })
}

fn install_conda_packages(prefix: &Utf8Path) -> Result<()> {
    from_conda_for("win-64", &CONDA_PACKAGES, prefix)?;
    if !cfg!(windows) {
        move_packages_to_windows_layout(prefix)?;
    }
    Ok(())
}

/// On Linux, micromamba installs pip and setuptools where only a Linux Python would look for them.
fn move_packages_to_windows_layout(prefix: &Utf8Path) -> Result<()> {
    let windows_site = prefix.as_std_path().join("Lib/site-packages");
    for package in fs_err::read_dir(prefix.join("lib/python3.11/site-packages"))? {
        let package = package?;
        fs_err::rename(package.path(), windows_site.join(package.file_name()))?;
    }

    // Windows programs ignore case, so they could open `lib` when they mean `Lib`.
    fs_err::remove_dir_all(prefix.join("lib"))?;
    Ok(())
}

/// Installs NVIDIA's wheels with the Windows Python, so that pip picks those for Windows.
fn install_cuda(runner: &WindowsRunner, python: &Utf8Path, site_dir: &Utf8Path) -> Result<()> {
    let pip_install = runner
        .command(python)
        .args(["-m", "pip", "install", "--quiet", "--no-cache-dir", "--only-binary=:all:"])
        .args(["--target", runner.windows_path(site_dir).as_str(), CUDA_REQUIREMENT]);
    runner.run(pip_install)
}
