//! Compiles the release executable, linked so that it runs on older systems than the current one.

use std::env::consts::ARCH;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::Os;
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::cargo_messages::first_executable;

/// The oldest glibc that torch and the current manylinux images support.
const MANYLINUX_GLIBC: &str = "2_28";

/// A release build of gpuwheel.
pub(super) struct Executable {
    pub(super) path: Utf8PathBuf,
    /// Rust's name for the system that it runs on, such as `x86_64-unknown-linux-gnu`.
    pub(super) triple: String,
    /// A wheel's name for that system, such as `manylinux_2_28_x86_64`.
    pub(super) platform_tag: String,
}

/// Compiles the executable. On Linux, the existing `gpuwheel` first fetches the linker.
pub(super) fn compile(shell: &Shell, gpuwheel: &Utf8Path) -> Result<Executable> {
    let triple = cmd!(shell, "rustc --print host-tuple").read()?;

    let cargo = cmd!(shell, "cargo rustc --locked --release --package gpuwheel --bin gpuwheel")
        .arg("--message-format=json-render-diagnostics");
    let cargo = match Os::CURRENT {
        // Only the final link gets this flag, so all other crates are shared with an ordinary release build.
        Os::Linux => cargo.arg("--").arg(format!("-Clinker={}", fetch_manylinux_gcc(shell, gpuwheel)?)),
        // The C runtime is linked statically because Windows does not come with its DLL.
        Os::Windows => cargo.env("RUSTFLAGS", "-Ctarget-feature=+crt-static"),
        Os::Macos => cargo.env("MACOSX_DEPLOYMENT_TARGET", "11.0"),
    };
    let path = first_executable(&cargo.read()?).context("Cargo named no executable")?;

    Ok(Executable { platform_tag: platform_tag(&path)?, path, triple })
}

/// Fetches the gcc that `gpuwheel --manylinux` uses, which links against the old glibc, and returns its path.
fn fetch_manylinux_gcc(shell: &Shell, gpuwheel: &Utf8Path) -> Result<String> {
    let cache_dir = gpuwheel_devkit::cache_dir()?;
    let options = ["--accelerator", "cpu", "--manylinux", MANYLINUX_GLIBC, "--cache-dir", cache_dir.as_str()];
    // Any project would do. It is named only because `plan` needs one.
    let project = "examples/saxpy";
    cmd!(shell, "{gpuwheel} setup {project} {options...} --quiet").quiet().run()?;

    let plan = cmd!(shell, "{gpuwheel} plan {project} {options...} --json").read()?;
    let plan: Value = serde_json::from_str(&plan)?;
    let gcc = plan["compiler"]["cc"]["path"].as_str().context("the plan names no C compiler")?;
    Ok(gcc.to_owned())
}

/// Returns the wheel's platform tag. `gpuwheel verify` later checks that the executable satisfies it.
fn platform_tag(executable: &Utf8Path) -> Result<String> {
    let is_arm = ARCH == "aarch64";
    let tag = match Os::CURRENT {
        Os::Linux => format!("manylinux_{MANYLINUX_GLIBC}_{ARCH}"),
        Os::Windows if is_arm => "win_arm64".to_owned(),
        Os::Windows => "win_amd64".to_owned(),
        Os::Macos => {
            let binaries = gpuwheel_wheel::inspect(executable).map_err(anyhow::Error::msg)?.binaries;
            let oldest_macos =
                binaries.first().and_then(|binary| binary.min_os).context("it names no oldest macOS")?;
            let machine = if is_arm { "arm64" } else { ARCH };
            format!("macosx_{}_0_{machine}", oldest_macos.major)
        }
    };
    Ok(tag)
}
