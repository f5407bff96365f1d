//! Downloads wheels that other projects have published.

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use crate::locations::cache_dir;

/// Downloads a published wheel for Python 3.12, once, and returns its path.
///
/// `requirement` must pin a version, as in `torch==2.16.0`. `platform` is a wheel tag, such as `win_amd64`.
pub fn published(requirement: &str, platform: &str) -> Result<Utf8PathBuf> {
    let downloads_dir = cache_dir()?.join("downloads/published");
    let wheel_dir = downloads_dir.join(format!("{requirement}-{platform}"));

    if !wheel_dir.exists() {
        fs_err::create_dir_all(&downloads_dir)?;
        let staging = tempfile::tempdir_in(&downloads_dir)?;
        let staging_dir = Utf8Path::from_path(staging.path()).context("the cache's path is not UTF-8")?;
        download_wheel(requirement, platform, staging_dir)?;

        // The rename fails if another process has finished the same download first, which is fine.
        let renamed = fs_err::rename(staging_dir, &wheel_dir);
        ensure!(renamed.is_ok() || wheel_dir.exists(), "cannot make {wheel_dir}");
    }

    let wheel = wheel_dir.read_dir_utf8()?.next().with_context(|| format!("{wheel_dir} is empty"))?;
    Ok(wheel?.into_path())
}

fn download_wheel(requirement: &str, platform: &str, destination: &Utf8Path) -> Result<()> {
    let mut args = vec!["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary", ":all:"];
    args.extend(["--python-version", "3.12", "--platform", platform]);
    args.extend(["--dest", destination.as_str(), requirement]);
    duct::cmd("python3", args).stdin_null().run()?;
    Ok(())
}
