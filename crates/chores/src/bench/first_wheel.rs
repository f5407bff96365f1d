//! The `first-wheel` benchmark: the README's command, in a new clone of the last commit, with empty caches.

use anyhow::Result;
use camino::Utf8Path;
use xshell::{Shell, cmd};

use super::{measure::time_command, row::BenchmarkRow};
use crate::gpuwheel_command::Gpuwheel;

/// Each of these variables is pointed at an empty folder of the same name.
const CACHE_VARIABLES: [&str; 4] = ["CARGO_HOME", "CARGO_TARGET_DIR", "GPUWHEEL_CACHE_DIR", "UV_CACHE_DIR"];

pub(super) fn build_in_new_clone(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let shell = gpuwheel.shell;
    let clone = scratch.join("clone");
    cmd!(shell, "git clone --quiet . {clone}").quiet().run()?;
    let _in_clone = shell.push_dir(&clone);

    let empty_caches = CACHE_VARIABLES.map(|name| (name, scratch.join(name)));
    copy_cargo_config(shell, &scratch.join("CARGO_HOME"))?;

    let compile_xtask = cmd!(shell, "cargo xtask --version");
    let rust_seconds = time_command(compile_xtask.envs(empty_caches.clone()))?;
    let build_wheel = cmd!(shell, "cargo xtask build-wheel examples/saxpy --arch '8.0;9.0+PTX'");
    let wheel_seconds = time_command(build_wheel.envs(empty_caches))?;

    Ok(vec![BenchmarkRow {
        label: "a new clone to its first wheel",
        value: rust_seconds + wheel_seconds,
        limit: 300.0,
        unit: " s",
        readings: format!("{rust_seconds:.0} s for Rust, {wheel_seconds:.0} s for the toolkit and the wheel"),
    }])
}

/// Copies the user's Cargo configuration, which may name the only registry that the machine can reach.
fn copy_cargo_config(shell: &Shell, new_cargo_home: &Utf8Path) -> Result<()> {
    let users_cargo_home = shell.var("CARGO_HOME").unwrap_or_default();
    let config = Utf8Path::new(&users_cargo_home).join("config.toml");
    if config.is_absolute() && config.exists() {
        shell.copy_file(config, shell.create_dir(new_cargo_home)?)?;
    }
    Ok(())
}
