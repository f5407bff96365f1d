//! A folder for one run's unpacked sources and unchecked wheel.

use std::fs::File;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Shelf, children};

const LOCK_FILE: &str = "in-use.lock";

/// Removed when dropped, or by the next run if this one is killed.
pub struct WorkDir {
    path: Utf8PathBuf,
    lock: Option<File>,
}

impl WorkDir {
    pub fn new(cache: &Cache) -> Result<Self> {
        let shelf = cache.shelf(Shelf::Work);
        // Keeps a sweep from taking a folder that is made but not yet locked.
        let _shelf_lock = gpuwheel_run::lock(&shelf.join(LOCK_FILE), || ())?;
        for dir in children(&shelf) {
            let is_ours = dir.file_name().is_some_and(|name| name.starts_with("run-"));
            if is_ours && File::open(dir.join(LOCK_FILE)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = std::fs::remove_dir_all(dir);
            }
        }
        let path = Utf8PathBuf::try_from(tempfile::Builder::new().prefix("run-").tempdir_in(&shelf)?.keep())?;
        Ok(Self { lock: Some(gpuwheel_run::lock(&path.join(LOCK_FILE), || ())?), path })
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }
}

impl Drop for WorkDir {
    fn drop(&mut self) {
        // Windows removes no folder that holds an open file.
        self.lock.take();
        let _ = std::fs::remove_dir_all(&self.path);
    }
}
