//! Tells two kinds of read error apart: a damaged input, and a temporary folder that cannot be written.

use std::fmt;

use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, is_disk_full};

/// Error context that marks a failure of the temporary folder. The input may be perfectly sound.
#[derive(Debug)]
pub(crate) struct TempDirError;

impl fmt::Display for TempDirError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("cannot unpack a binary into the temporary folder")
    }
}

/// Adds "`path` is damaged" to `error`, unless the temporary folder caused it.
pub(crate) fn mark_as_damaged(path: &str, error: anyhow::Error) -> anyhow::Error {
    if is_temp_dir_error(&error) { error } else { error.context(format!("{path} is damaged")) }
}

/// Turns an error from inspecting the file at `path` into a [`Failure`] with the matching cause and remedy.
pub(crate) fn inspection_failure(path: &Utf8Path, error: anyhow::Error) -> Failure {
    if is_temp_dir_error(&error) {
        let cause = if is_disk_full(error.chain()) { Cause::DiskFull } else { Cause::IoError };
        let message =
            format!("cannot unpack the binaries of {path} into the temporary folder: {}", error.root_cause());
        let remedy = "Free some space there, or point TMPDIR or TEMP at a folder with more room.";
        return Failure::new(cause, message, remedy);
    }

    let remedy =
        "Give the path of a whole wheel, or of an ELF, PE or Mach-O file, or of a file of device code.";
    Failure::new(Cause::BadInput, format!("cannot read {path}: {error:#}"), remedy)
}

fn is_temp_dir_error(error: &anyhow::Error) -> bool {
    error.is::<TempDirError>() || is_disk_full(error.chain())
}
