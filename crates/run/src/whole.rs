use std::{io::Write, os::unix::fs::PermissionsExt};

use anyhow::{Context, Result};
use camino::Utf8Path;

/// The file appears whole or not at all.
pub fn write_whole(path: &Utf8Path, content: &[u8]) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    fs_err::create_dir_all(dir)?;
    let mut staged =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(dir)?;
    staged.write_all(content)?;
    staged
        .persist(path)
        .map(drop)
        .map_err(|failed| failed.error)
        .with_context(|| format!("cannot write {path}"))
}
