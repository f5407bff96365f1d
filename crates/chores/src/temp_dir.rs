//! Temporary folders whose paths are UTF-8, as gpuwheel's crates and command lines need.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

/// A folder that is removed, with its contents, when this value is dropped.
pub(crate) struct TempDir {
    path: Utf8PathBuf,
    _remove_on_drop: tempfile::TempDir,
}

impl TempDir {
    /// Creates an empty folder in the system's temporary folder.
    #[cfg(target_os = "linux")]
    pub(crate) fn new() -> Result<Self> {
        Self::wrap(tempfile::tempdir()?)
    }

    /// Creates an empty hidden folder in `parent`. Its files can be renamed into `parent` atomically.
    pub(crate) fn hidden_in(parent: &Utf8Path) -> Result<Self> {
        Self::wrap(tempfile::Builder::new().prefix(".gpuwheel-").tempdir_in(parent)?)
    }

    fn wrap(dir: tempfile::TempDir) -> Result<Self> {
        let path = Utf8PathBuf::try_from(dir.path().to_owned())?;
        Ok(Self { path, _remove_on_drop: dir })
    }

    pub(crate) fn path(&self) -> &Utf8Path {
        &self.path
    }
}
