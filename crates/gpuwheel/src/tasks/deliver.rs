//! Puts a finished wheel or archive into `--out`, without losing a different one of the same name.

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Cause, Failure, digest};
use gpuwheel_run::move_into;
use gpuwheel_wheel::Written;
use tempfile::TempDir;

use crate::output::Console;

pub(super) const REPLACED_FOLDER: &str = "replaced";

/// A folder to write in that is on the volume of `out`, so that delivering from it copies nothing.
pub(super) fn staging_dir(out: &Utf8Path) -> Result<(TempDir, Utf8PathBuf)> {
    let existing = out.ancestors().find(|dir| dir.exists()).unwrap_or(out);
    let guard = tempfile::Builder::new().prefix(".gpuwheel-").tempdir_in(existing)?;
    let path = Utf8PathBuf::try_from(guard.path().to_owned())?;
    Ok((guard, path))
}

pub(super) fn deliver(file: Written, out: &Utf8Path, console: &Console) -> Result<Written> {
    let destination = out.join(file.path.file_name().unwrap_or_default());
    if destination.is_file() {
        let sha256 = digest::of_file(&destination)?;
        if sha256 != file.sha256 {
            let kept = move_into(&destination, &out.join(REPLACED_FOLDER).join(&sha256[..12]))?;
            console
                .warn(&format!("{destination} held a different file of the same name, which is now {kept}"));
        }
    }
    Ok(Written { path: move_into(&file.path, out)?, ..file })
}

/// Refuses to put `file` in the place of the wheel that it was made from.
pub(super) fn check_spares_input(input: &Utf8Path, file: &Written, out: &Utf8Path) -> Result<()> {
    let destination = out.join(file.path.file_name().unwrap_or_default());
    if same_file::is_same_file(input, &destination).unwrap_or(false) {
        bail!(Failure::new(
            Cause::BadUsage,
            format!("the new wheel would replace its own input, {destination}"),
            "Name another folder with --out."
        ));
    }
    Ok(())
}
