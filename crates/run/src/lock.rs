use std::{
    fs::{File, TryLockError},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use camino::Utf8Path;

use crate::interrupt;

/// Holds `path` against other processes until the file is dropped or this process dies.
/// `on_wait` is called once if another process has it.
pub fn lock(path: &Utf8Path, on_wait: impl FnOnce()) -> Result<File> {
    take(path, File::try_lock, on_wait)
}

/// As [`lock`], but other processes may hold it in this way too.
pub fn lock_shared(path: &Utf8Path, on_wait: impl FnOnce()) -> Result<File> {
    take(path, File::try_lock_shared, on_wait)
}

fn take(
    path: &Utf8Path,
    try_lock: fn(&File) -> Result<(), TryLockError>,
    on_wait: impl FnOnce(),
) -> Result<File> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    let file = fs_err::OpenOptions::new().create(true).read(true).append(true).open(path)?.into_file();
    let mut on_wait = Some(on_wait);
    loop {
        match try_lock(&file) {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {path}"));
            }
            Err(TryLockError::WouldBlock) => on_wait.take().into_iter().for_each(|notify| notify()),
        }
        // A blocking lock would not notice Ctrl-C.
        interrupt::check()?;
        thread::sleep(Duration::from_millis(50));
    }
}
