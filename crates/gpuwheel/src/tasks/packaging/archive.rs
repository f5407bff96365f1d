//! `archive`: a libtorch-style zip from a wheel.

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_host::Variables;
use gpuwheel_model::{Cause, Failure, size::human, text};
use gpuwheel_run::{copy_whole, interrupt};
use gpuwheel_wheel::{
    Date, Written,
    archive::{self, Archived, Request},
};
use serde_json::json;

use crate::{
    cli::packaging::{ArchiveOptions, Variant},
    output::Console,
    session::out_dir,
    tasks::deliver,
};

pub(super) fn run(options: &ArchiveOptions, console: &Console) -> Result<()> {
    let build_hash = options.build_hash.as_deref();
    if let Some(given) = build_hash.filter(|it| !archive::is_revision(it)) {
        let message = format!("--build-hash: {given:?} is not a git revision");
        bail!(Failure::new(Cause::BadUsage, message, "Give what `git rev-parse HEAD` prints."));
    }
    let request =
        Request { with_wheels: &options.with_wheel, is_debug: options.variant == Variant::Debug, build_hash };
    let Archived { archive, latest_name, needs, .. } =
        write(&options.wheel, &request, &options.out, console)?;
    let mut paths = vec![archive.path.clone()];
    if options.latest {
        paths.push(archive.path.with_file_name(latest_name));
        copy_whole(&paths[0], &paths[1])?;
    }
    let archives: Vec<_> =
        paths.iter().map(|path| json!({ "path": path, "sha256": archive.sha256, "needs": needs })).collect();
    console.result(json!({ "archives": archives }), &(text::join(&paths, "\n") + "\n"));
    Ok(())
}

/// Archives a wheel alone, and tells the user of the archive and of what it lacks.
pub(in crate::tasks) fn write_archive(
    wheel: &Utf8Path,
    is_debug: bool,
    out: &Utf8Path,
    console: &Console,
) -> Result<Written> {
    Ok(write(wheel, &Request { is_debug, ..Request::default() }, out, console)?.archive)
}

fn write(wheel: &Utf8Path, request: &Request, out: &Utf8Path, console: &Console) -> Result<Archived> {
    let date = Date::from_variable(Variables::of_process().get(Date::VARIABLE))?;
    let out = out_dir(out)?;
    let (_guard, staging) = deliver::staging_dir(&out)?;
    let mut archived = console
        .step(&format!("Archive {}", wheel.file_name().unwrap_or(wheel.as_str())), || {
            archive::write(wheel, request, &staging, date, &interrupt::check)
        })?;
    archived.archive = deliver::deliver(archived.archive, &out, console)?;
    archived.warnings.iter().for_each(|warning| console.warn(warning));
    if !archived.needs.is_empty() {
        console.warn(&format!(
            "the archive still needs {}\nIts users must install these, unless you add their wheels with `archive --with-wheel`.",
            text::join(&archived.needs, ", ")
        ));
    }
    let Written { path, sha256, size_bytes } = &archived.archive;
    console.note("archive", &format!("{path} ({})\nsha256 {sha256}", human(*size_bytes)));
    Ok(archived)
}
