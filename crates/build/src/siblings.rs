//! Reads siblings: local wheels that take the place of published ones. They come from `--with-wheel`,
//! and from the earlier projects of the same run.

use anyhow::Context as _;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::list_dir;
use gpuwheel_model::{Cause, Failure, Result, Sibling, digest, text};
use gpuwheel_wheel::Wheel;
use pep440_rs::Version;
use wildmatch::WildMatch;

use crate::report::BuiltWheel;

/// Reads every wheel that matches one of `patterns`, each of which may have `*` in its file name.
pub(crate) fn matching(patterns: &[Utf8PathBuf]) -> Result<Vec<Sibling>> {
    let mut siblings = Vec::new();
    for pattern in patterns {
        let name_pattern = WildMatch::new(pattern.file_name().unwrap_or_default());
        let mut paths = list_dir(pattern.parent().unwrap_or(pattern));
        paths
            .retain(|path| path.is_file() && path.file_name().is_some_and(|name| name_pattern.matches(name)));
        if paths.is_empty() {
            let remedy = "Give --with-wheel the path of a wheel; no published one is taken instead.";
            return Err(Failure::new(Cause::SiblingMismatch, format!("no wheel matches {pattern}"), remedy));
        }
        for path in paths {
            add(&mut siblings, read(&path)?)?;
        }
    }
    Ok(siblings)
}

pub(crate) fn read(path: &Utf8Path) -> Result<Sibling> {
    let (name, version) = name_and_version(path)?;
    let sha256 = digest::of_file(path).with_context(|| format!("cannot read {path}"))?;
    Ok(Sibling { name, version, path: camino::absolute_utf8(path)?, sha256 })
}

/// Its digest is already known, so the wheel is not hashed again.
pub(crate) fn of_built_wheel(wheel: &BuiltWheel) -> Result<Sibling> {
    let (name, version) = name_and_version(&wheel.path)?;
    Ok(Sibling { name, version, path: camino::absolute_utf8(&wheel.path)?, sha256: wheel.sha256.clone() })
}

/// A wheel's normalised name and its version.
pub(crate) fn name_and_version(path: &Utf8Path) -> Result<(String, Version)> {
    let wheel = Wheel::open(path)?;
    let (name, version) = wheel.name_and_version();
    let name = text::normalize_name(name);
    match version.parse() {
        Ok(version) if name.chars().all(text::is_package_name_char) => Ok((name, version)),
        _ => Err(Failure::new(
            Cause::BadInput,
            format!("{path} has no valid name and version"),
            "Give a valid wheel.",
        )),
    }
}

/// Refuses a second, different wheel of the same package.
pub(crate) fn add(siblings: &mut Vec<Sibling>, new: Sibling) -> Result<()> {
    match siblings.iter().find(|sibling| sibling.name == new.name) {
        None => siblings.push(new),
        Some(old) if old.sha256 == new.sha256 => {}
        Some(old) => {
            let message = format!("two wheels match {}: {} and {}", new.name, old.path, new.path);
            return Err(Failure::new(Cause::SiblingMismatch, message, "Name only one of them."));
        }
    }
    Ok(())
}
