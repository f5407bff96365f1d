//! The folders that a task writes to, and how a finished file gets into `--out`.

use std::env;

use anyhow::Context as _;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Cause, Failure, Result, digest};
use gpuwheel_process::move_into;
use gpuwheel_wheel::WrittenArchive;
use tempfile::TempDir;

use crate::context::Context;

/// The subfolder of `--out` that keeps the files that newer ones of the same name have replaced.
pub const REPLACED_FOLDER: &str = "replaced";

pub fn current_dir() -> Result<Utf8PathBuf> {
    Ok(env::current_dir().context("cannot read the current folder")?.try_into()?)
}

/// Makes the value of `--out` absolute, and checks that files could be written there.
pub fn out_dir(given: &Utf8Path) -> Result<Utf8PathBuf> {
    let dir: Utf8PathBuf = current_dir()?.join(given).components().collect();
    check_writable(&dir, "--out")?;
    Ok(dir)
}

/// Checks that files could be written in `dir`, without creating it. `option` is the flag that names another folder.
pub fn check_writable(dir: &Utf8Path, option: &str) -> Result<()> {
    match tempfile::tempfile_in(nearest_existing(dir)) {
        Ok(_) => Ok(()),
        Err(error) => Err(Failure::new(
            Cause::BadUsage,
            format!("cannot write to {dir}: {}", error.kind()),
            format!("Name another folder with {option}."),
        )),
    }
}

/// A temporary folder on the same volume as `out`, so that delivering a file from it copies nothing.
pub(crate) fn staging_dir(out: &Utf8Path) -> Result<(TempDir, Utf8PathBuf)> {
    let guard = tempfile::Builder::new().prefix(".gpuwheel-").tempdir_in(nearest_existing(out))?;
    let path = Utf8PathBuf::try_from(guard.path().to_owned())?;
    Ok((guard, path))
}

/// Moves a finished wheel or archive into `out`. A different file of the same name is moved aside, never lost.
pub(crate) fn deliver(context: &Context, file: WrittenArchive, out: &Utf8Path) -> Result<WrittenArchive> {
    let destination = destination_of(&file, out);
    if destination.is_file() {
        let old_sha256 = digest::of_file(&destination)?;
        if old_sha256 != file.sha256 {
            let kept = move_into(&destination, &out.join(REPLACED_FOLDER).join(&old_sha256[..12]))?;
            context
                .warn(&format!("{destination} held a different file of the same name, which is now {kept}"));
        }
    }
    Ok(WrittenArchive { path: move_into(&file.path, out)?, ..file })
}

/// Refuses to deliver `file` if it would take the place of `input`, the wheel that it was made from.
pub(crate) fn check_input_survives(input: &Utf8Path, file: &WrittenArchive, out: &Utf8Path) -> Result<()> {
    let destination = destination_of(file, out);
    if same_file::is_same_file(input, &destination).unwrap_or(false) {
        return Err(Failure::new(
            Cause::BadUsage,
            format!("the new wheel would replace its own input, {destination}"),
            "Name another folder with --out.",
        ));
    }
    Ok(())
}

fn destination_of(file: &WrittenArchive, out: &Utf8Path) -> Utf8PathBuf {
    out.join(file.path.file_name().unwrap_or_default())
}

fn nearest_existing(dir: &Utf8Path) -> &Utf8Path {
    dir.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(dir)
}
