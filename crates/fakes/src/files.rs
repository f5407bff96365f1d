//! Helpers for creating the files of a fake installation.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

/// Appends a `/`-separated path to `dir`, using the system's own separator. That matters because `cmd`
/// takes a `/` for the start of an option.
pub(crate) fn join_native(dir: &Utf8Path, relative: &str) -> Utf8PathBuf {
    let mut path = dir.to_owned();
    path.extend(relative.split('/'));
    path
}

/// Writes a file, and first creates its folder if necessary.
pub(crate) fn write_creating_folders(path: &Utf8Path, content: impl AsRef<[u8]>) -> Result<()> {
    if let Some(parent) = path.parent() {
        fs_err::create_dir_all(parent)?;
    }
    Ok(fs_err::write(path, content)?)
}
