//! File locks, with which several gpuwheel processes share one cache. Waiting for a lock can be cancelled.

use std::{
    fs::{File, TryLockError},
    thread,
    time::Duration,
};

use camino::Utf8Path;
use gpuwheel_model::Result;

use crate::Cancel;

const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// Takes an exclusive lock on `path`, and creates the file if necessary.
///
/// The lock lasts until the returned file is dropped or this process ends. If another process holds the
/// lock, `on_wait` is called once before waiting for it.
pub fn lock(path: &Utf8Path, cancel: &Cancel, on_wait: impl FnOnce()) -> Result<File> {
    acquire(path, File::try_lock, cancel, on_wait)
}

/// Does the same as [`lock`], but takes a shared lock, which several processes can hold at once.
pub fn lock_shared(path: &Utf8Path, cancel: &Cancel, on_wait: impl FnOnce()) -> Result<File> {
    acquire(path, File::try_lock_shared, cancel, on_wait)
}

fn acquire(
    path: &Utf8Path,
    try_lock: fn(&File) -> Result<(), TryLockError>,
    cancel: &Cancel,
    on_wait: impl FnOnce(),
) -> Result<File> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    let file = fs_err::OpenOptions::new().create(true).read(true).append(true).open(path)?.into_file();

    // The lock is polled, because a blocking call would not notice Ctrl-C.
    let mut on_wait = Some(on_wait);
    loop {
        match try_lock(&file) {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => {
                return Err(anyhow::Error::new(error).context(format!("cannot lock {path}")).into());
            }
            Err(TryLockError::WouldBlock) => {}
        }

        if let Some(on_wait) = on_wait.take() {
            on_wait();
        }
        cancel.check()?;
        thread::sleep(RETRY_INTERVAL);
    }
}
