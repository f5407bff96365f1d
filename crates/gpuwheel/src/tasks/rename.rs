//! `rename`, and what a build that renames must know beforehand.

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_host::Variables;
use gpuwheel_model::{Cause, Failure, size::human, text};
use gpuwheel_plan::config::Config;
use gpuwheel_run::interrupt;
use gpuwheel_wheel::{Changes, Date, Written};
use serde_json::json;

use super::deliver;
use crate::{
    cli::{RenameOptions, flags},
    output::Console,
    session::{Session, out_dir},
};

pub(super) fn run(
    wheel: &Utf8Path,
    out: &Utf8Path,
    options: &RenameOptions,
    console: &Console,
) -> Result<()> {
    let variables = Variables::of_process();
    // No file is read: the current folder's project need not be this wheel's.
    let (renaming, warnings) = Config::resolve_renaming(&flags(options), &variables)?;
    warnings.iter().for_each(|warning| console.warn(warning));
    if renaming.is_empty() {
        bail!(Failure::new(
            Cause::BadUsage,
            "nothing to change was given",
            "Give --name, --version, --local, --rename-dependency, --python-tag, --abi-tag or --platform-tag.",
        ));
    }
    let date = Date::from_variable(variables.get(Date::VARIABLE))?;
    let out = out_dir(out)?;
    let (_guard, staging) = deliver::staging_dir(&out)?;
    let written = rewrite(wheel, Changes { renaming, ..Changes::default() }, &staging, date, console)?;
    deliver::check_spares_input(wheel, &written, &out)?;
    report(&deliver::deliver(written, &out, console)?, console);
    Ok(())
}

pub(super) fn report(Written { path, sha256, size_bytes }: &Written, console: &Console) {
    console.note("wheel", &format!("{path} ({})\nsha256 {sha256}", human(*size_bytes)));
    let mut result = console.tally.take();
    result["wheels"] = json!([{ "path": path, "sha256": sha256 }]);
    console.result(result, &format!("{path}\n"));
}

/// Finds, before anything compiles, what would fail or be overwritten afterwards.
pub(super) fn check_ahead(sessions: &[Session]) -> Result<(), Failure> {
    let new_name = |session: &Session| session.config.renaming.name.as_deref().map(text::normalize_name);
    for (index, session) in sessions.iter().enumerate() {
        date_for(session)?;
        let Some(name) = new_name(session) else { continue };
        let is_rival = |other: &&Session| {
            other.project.name != session.project.name && new_name(other) == new_name(session)
        };
        if let Some(other) = sessions[..index].iter().find(is_rival) {
            return Err(Failure::new(
                Cause::BadUsage,
                format!("{} and {} would both be named {name}", other.project.name, session.project.name),
                "Build them one at a time, or give each its own `name` in its gpuwheel.toml.",
            ));
        }
    }
    Ok(())
}

/// The date that the backend is given too.
pub(super) fn date_for(session: &Session) -> Result<Date, Failure> {
    Date::from_variable(session.stated_date().filter(|it| !it.is_empty()))
}

pub(super) fn rewrite(
    wheel: &Utf8Path,
    changes: Changes,
    out: &Utf8Path,
    date: Date,
    console: &Console,
) -> Result<Written> {
    let rewritten = gpuwheel_wheel::rewrite(wheel, changes, out, date, &interrupt::check)?;
    rewritten.warnings.iter().for_each(|warning| console.warn(warning));
    Ok(rewritten.wheel)
}
