//! Caches folders that gpuwheel's provisioner cannot make, such as a Wine prefix or a Debian chroot.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::fingerprint;
use gpuwheel_process::Cancel;

use crate::locations::cache_dir;

/// Returns a folder in the development cache, calling `fill` on it if this is the first request.
///
/// `cache_key` lists whatever decides the folder's contents, so a new key gives a new folder.
/// If an earlier `fill` was interrupted, the folder is emptied and filled again.
pub fn cached_dir(
    name: &str,
    cache_key: &[&str],
    fill: impl FnOnce(&Utf8Path) -> Result<()>,
) -> Result<Utf8PathBuf> {
    let dir = cache_dir()?.join("prepared").join(format!("{name}-{}", fingerprint(&cache_key)));
    let lock_file = Utf8PathBuf::from(format!("{dir}.lock"));
    let _lock = gpuwheel_process::lock(&lock_file, &Cancel::default(), || eprintln!("Waiting for {dir}"))
        .map_err(anyhow::Error::msg)?;

    let completion_marker = dir.join("complete");
    if completion_marker.exists() {
        return Ok(dir);
    }

    eprintln!("Preparing {dir}");
    if dir.exists() {
        fs_err::remove_dir_all(&dir)?;
    }
    fs_err::create_dir_all(&dir)?;
    fill(&dir)?;
    fs_err::write(completion_marker, "")?;
    Ok(dir)
}
