//! A temporary folder for the input and output files of one installer command.

use camino::Utf8PathBuf;
use gpuwheel_model::{Result, paths::tool_safe_temp_dir};

/// A temporary folder with a UTF-8 path. It is removed when dropped.
pub(crate) struct TempDir {
    path: Utf8PathBuf,
    _guard: tempfile::TempDir,
}

impl TempDir {
    pub(crate) fn new() -> Result<Self> {
        let guard = tempfile::tempdir_in(tool_safe_temp_dir())?;
        let path = Utf8PathBuf::try_from(guard.path().to_owned())?;
        Ok(Self { path, _guard: guard })
    }

    /// Returns the path of `file_name` inside the folder.
    pub(crate) fn join(&self, file_name: &str) -> Utf8PathBuf {
        self.path.join(file_name)
    }
}
