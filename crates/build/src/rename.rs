//! Changes a wheel's name, version, tags or dependencies.

use camino::Utf8Path;
use gpuwheel_config::Layer;
use gpuwheel_model::{Cause, Failure, Result};
use gpuwheel_wheel::{BuildDate, WheelChanges, WrittenArchive};

use crate::{context::Context, folders};

/// Writes a renamed copy of `wheel` into `out`.
pub fn run(context: &Context, wheel: &Utf8Path, out: &Utf8Path, layers: &[Layer]) -> Result<WrittenArchive> {
    // No configuration file is read, because the current folder's project need not be this wheel's.
    let (renaming, warnings) = gpuwheel_config::resolve_renaming(layers, &context.env)?;
    context.warn_of_each(&warnings);
    if renaming.is_empty() {
        return Err(Failure::new(
            Cause::BadUsage,
            "nothing to change was given",
            "Give --name, --version, --local, --rename-dependency, --python-tag, --abi-tag or --platform-tag.",
        ));
    }
    let date = BuildDate::from_env_value(context.env.get(BuildDate::ENV_VAR))?;
    let out = folders::out_dir(out)?;

    let (_guard, staging_dir) = folders::staging_dir(&out)?;
    let written =
        rewrite(context, wheel, WheelChanges { renaming, ..WheelChanges::default() }, &staging_dir, date)?;
    folders::check_input_survives(wheel, &written, &out)?;
    folders::deliver(context, written, &out)
}

/// Writes a copy of `wheel` with `changes` into `dir`, and reports any warnings.
pub(crate) fn rewrite(
    context: &Context,
    wheel: &Utf8Path,
    changes: WheelChanges,
    dir: &Utf8Path,
    date: BuildDate,
) -> Result<WrittenArchive> {
    let rewritten = gpuwheel_wheel::rewrite(wheel, changes, dir, date, &|| context.cancel.check())?;
    context.warn_of_each(&rewritten.warnings);
    Ok(rewritten.wheel)
}
