//! causal-conv1d, then again in the same folder and from a new one, then for a second Python with its own torch.

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_devkit::from_conda;

use super::{Figure, seconds};
use crate::gpuwheel_command::{Gpuwheel, SALT_VARIABLE, unique_word};

const TARGET: [&str; 3] = ["causal-conv1d==1.7.0", "--arch", "9.0"];

pub(super) fn causal_conv1d(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<Figure>> {
    let is_3_12 =
        gpuwheel.json(&["doctor"])?["python"]["version"].as_str().is_some_and(|it| it.starts_with("3.12"));
    let python = from_conda(&[if is_3_12 { "python=3.13" } else { "python=3.12" }])?.join("python");
    let second_python = ["--python", python.as_str()];
    let _salt = gpuwheel.shell.push_env(SALT_VARIABLE, unique_word());
    // Each run unpacks the source package into a folder of its own.
    let build = |options: &[&str]| {
        seconds(gpuwheel.command(&[&["setup"], &TARGET[..], options].concat()))?;
        seconds(
            gpuwheel.command(&[&["build-wheel", "--out", scratch.as_str()], &TARGET[..], options].concat()),
        )
    };
    seconds(gpuwheel.command(&[&["setup"], &TARGET[..]].concat()))?;
    let folder = unpacked(gpuwheel, scratch)?;
    let in_place = || {
        seconds(gpuwheel.command(&[
            "build-wheel",
            "--out",
            scratch.as_str(),
            folder.as_str(),
            TARGET[1],
            TARGET[2],
        ]))
    };
    let first = [in_place()?];
    Ok(vec![
        Figure::ratio("a rebuild in the same folder", 0.05, &[in_place()?], &first),
        Figure::ratio("a rebuild from a new folder", 0.05, &[build(&[])?], &first),
        Figure::ratio("a second Python", 0.25, &[build(&second_python)?], &first),
    ])
}

/// A lasting copy of the sources, which a hook takes before it ends the build.
fn unpacked(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Utf8PathBuf> {
    let folder = scratch.join("sources");
    let build = [&["build-wheel", "--before-build", "cp -R . \"$COPY\" && exit 1"], &TARGET[..]].concat();
    gpuwheel.command(&build).env("COPY", &folder).ignore_status().output()?;
    ensure!(folder.is_dir(), "the sources of {} were not unpacked", TARGET[0]);
    Ok(folder)
}
