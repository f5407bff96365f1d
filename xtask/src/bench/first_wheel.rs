//! The README's command in a new clone of the last commit, with every cache empty.

use anyhow::Result;
use camino::Utf8Path;
use xshell::cmd;

use super::{Figure, seconds};
use crate::gpuwheel_command::Gpuwheel;

pub(super) fn from_new_clone(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<Figure>> {
    let shell = gpuwheel.shell;
    let clone = scratch.join("clone");
    cmd!(shell, "git clone --quiet . {clone}").quiet().run()?;
    let _in_clone = shell.push_dir(&clone);
    let empty = ["CARGO_HOME", "CARGO_TARGET_DIR", "GPUWHEEL_CACHE_DIR", "UV_CACHE_DIR"]
        .map(|name| (name, scratch.join(name)));
    // The user's Cargo settings may name the only registry that this machine reaches.
    let settings = Utf8Path::new(&shell.var("CARGO_HOME").unwrap_or_default()).join("config.toml");
    if settings.is_absolute() && settings.exists() {
        shell.copy_file(settings, shell.create_dir(&empty[0].1)?)?;
    }
    let rust = seconds(cmd!(shell, "cargo xtask --version").envs(empty.clone()))?;
    let wheel =
        seconds(cmd!(shell, "cargo xtask build-wheel examples/saxpy --arch '8.0;9.0+PTX'").envs(empty))?;
    let readings = format!("{rust:.0} s for Rust, {wheel:.0} s for the toolkit and the wheel");
    Ok(vec![Figure {
        what: "a new clone to its first wheel",
        value: rust + wheel,
        limit: 300.0,
        unit: " s",
        readings,
    }])
}
