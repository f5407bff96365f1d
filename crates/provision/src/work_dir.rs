//! A temporary folder in the cache, for one run's unpacked sources and its not yet checked wheel.

use std::fs::File;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, CacheBucket, list_dir};
use gpuwheel_model::Result;
use gpuwheel_process::Cancel;

const LOCK_FILE: &str = "in-use.lock";
const NAME_PREFIX: &str = "run-";

/// A folder that is removed when dropped. If the process is killed, the next run removes it.
pub struct WorkDir {
    path: Utf8PathBuf,
    /// The held lock, which tells other runs that the folder is in use.
    lock: Option<File>,
}

impl WorkDir {
    /// Creates a work folder, after removing any that killed runs left behind.
    pub fn new(cache: &Cache, cancel: &Cancel) -> Result<Self> {
        let parent = cache.bucket_dir(CacheBucket::Work);
        // This lock stops another run from removing the new folder before the folder has its own lock.
        let _parent_lock = gpuwheel_process::lock(&parent.join(LOCK_FILE), cancel, || ())?;
        remove_abandoned_dirs(&parent);

        let created = tempfile::Builder::new().prefix(NAME_PREFIX).tempdir_in(&parent)?;
        let path = Utf8PathBuf::try_from(created.keep())?;
        let lock = gpuwheel_process::lock(&path.join(LOCK_FILE), cancel, || ())?;
        Ok(Self { path, lock: Some(lock) })
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }
}

impl Drop for WorkDir {
    fn drop(&mut self) {
        // Windows cannot remove a folder that holds an open file, so the lock is closed first.
        self.lock = None;
        let _ = std::fs::remove_dir_all(&self.path);
    }
}

/// Removes the work folders in `parent` whose locks no process holds.
fn remove_abandoned_dirs(parent: &Utf8Path) {
    for dir in list_dir(parent) {
        let is_work_dir = dir.file_name().is_some_and(|name| name.starts_with(NAME_PREFIX));
        if is_work_dir && File::open(dir.join(LOCK_FILE)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            let _ = std::fs::remove_dir_all(dir);
        }
    }
}
