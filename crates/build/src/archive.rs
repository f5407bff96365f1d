//! Makes a libtorch-style zip from a wheel.

use camino::Utf8Path;
use gpuwheel_model::{Result, size::human, text};
use gpuwheel_wheel::{
    BuildDate, WrittenArchive,
    archive::{self, ArchiveOptions, BuiltArchive},
};

use crate::{context::Context, folders};

/// Writes the archive into `out`, and tells the user about it and about the libraries that it lacks.
pub fn write(
    context: &Context,
    wheel: &Utf8Path,
    request: &ArchiveOptions,
    out: &Utf8Path,
) -> Result<BuiltArchive> {
    let date = BuildDate::from_env_value(context.env.get(BuildDate::ENV_VAR))?;
    let out = folders::out_dir(out)?;
    let (_guard, staging_dir) = folders::staging_dir(&out)?;

    let title = format!("Archive {}", wheel.file_name().unwrap_or(wheel.as_str()));
    let check_cancel = || context.cancel.check();
    let mut archived =
        context.step(&title, || archive::write(wheel, request, &staging_dir, date, &check_cancel))?;
    archived.archive = folders::deliver(context, archived.archive, &out)?;

    context.warn_of_each(&archived.warnings);
    if !archived.missing_libraries.is_empty() {
        context.warn(&format!(
            "the archive still needs {}\nIts users must install these, unless you add their wheels with `archive --with-wheel`.",
            text::join(&archived.missing_libraries, ", ")
        ));
    }
    let WrittenArchive { path, sha256, size_bytes } = &archived.archive;
    context.note("archive", &format!("{path} ({})\nsha256 {sha256}", human(*size_bytes)));
    Ok(archived)
}
