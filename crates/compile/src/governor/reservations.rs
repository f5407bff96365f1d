//! Shares memory reservations between the gpuwheel builds that run on one machine.
//!
//! A build reserves the memory that its running compiles are expected to take but have not taken yet.
//! Other builds must not count that memory as free.
//!
//! Each build keeps rewriting one small file, in a folder that all builds can find whatever their
//! cache and temporary folders are. The file's name holds the time at which the build started. Its
//! content is the number of reserved bytes, or 0 while the build is idle.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use gpuwheel_schedule::OtherBuilds;
use tempfile::NamedTempFile;

const FILE_PREFIX: &str = "gpuwheel-build-";
const FILE_SUFFIX: &str = ".claim";
/// How often the folders are searched for the files of other builds.
const RESCAN_SECONDS: f64 = 2.0;
/// A build still counts as compiling for this long after its last compile, or its last write to its file.
const ACTIVE_SECONDS: f64 = 3.0;
/// A file that has not been written for this long was left behind by a killed build.
const ABANDONED_SECONDS: f64 = 24.0 * 3600.0;
/// Caps the sum of the reservations, so that a nonsensical file cannot overflow later arithmetic.
const MAX_TOTAL_BYTES: u64 = 1 << 60;

/// This build's reservation file, and the list of the other builds' files.
pub(super) struct Reservations {
    /// It is `None` if no folder is writable. This build then still sees the others, but they do not see it.
    own_file: Option<NamedTempFile>,
    other_files: Vec<PathBuf>,
    last_scan_at: f64,
    last_compiling_at: f64,
}

impl Reservations {
    /// Creates this build's file, which is removed when the value is dropped.
    pub(super) fn register() -> Self {
        // With zero padding, the files of older builds sort first.
        let started_at_millis = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let prefix = format!("{FILE_PREFIX}{started_at_millis:015}-");
        let own_file = shared_dirs().iter().find_map(|dir| create_reservation_file(dir, &prefix));
        Self { own_file, other_files: Vec::new(), last_scan_at: f64::MIN, last_compiling_at: f64::MIN }
    }

    /// Writes this build's reservation for other builds to read.
    pub(super) fn publish(&mut self, now: f64, is_compiling: bool, reserved_bytes: u64) {
        if is_compiling {
            self.last_compiling_at = now;
        }
        // An active build writes at least 1, because 0 means that it is idle.
        let is_active = now - self.last_compiling_at < ACTIVE_SECONDS;
        let published_bytes = if is_active { reserved_bytes.max(1) } else { 0 };

        if let Some(own_file) = &mut self.own_file
            && own_file.rewind().is_ok()
        {
            let _ = own_file.write_all(&published_bytes.to_le_bytes());
        }
    }

    /// Adds up the reservations of the other builds that are compiling.
    pub(super) fn read_other_builds(&mut self, now: f64) -> OtherBuilds {
        let own_name = self.own_file.as_ref().and_then(|file| file.path().file_name());
        if now - self.last_scan_at >= RESCAN_SECONDS {
            self.last_scan_at = now;
            self.other_files = find_reservation_files();
            self.other_files.retain(|path| path.file_name() != own_name);
        }

        let mut others = OtherBuilds::default();
        for path in &self.other_files {
            let Some(bytes) = read_active_reservation(path) else { continue };
            others.count += 1;
            others.promised_bytes = others.promised_bytes.saturating_add(bytes).min(MAX_TOTAL_BYTES);

            // A build that the others cannot see must give way to all of them.
            let started_before_us = own_name.is_none() || path.file_name() < own_name;
            others.has_older_build |= started_before_us;
        }
        others
    }
}

/// Returns the folders for reservation files. A build writes to the first one that it can, and
/// reads them all.
fn shared_dirs() -> Vec<PathBuf> {
    let mut dirs = match env::var_os("LOCALAPPDATA") {
        Some(app_data) if cfg!(windows) => vec![PathBuf::from(app_data).join("Temp")],
        _ => vec!["/tmp".into(), "/dev/shm".into()],
    };
    dirs.push(env::temp_dir());
    dirs
}

fn create_reservation_file(dir: &Path, prefix: &str) -> Option<NamedTempFile> {
    let mut file =
        gpuwheel_process::shareable_temp_file().prefix(prefix).suffix(FILE_SUFFIX).tempfile_in(dir).ok()?;
    // A full disk may still allow an empty file, so only a write shows that the folder is usable.
    file.write_all(&0_u64.to_le_bytes()).ok()?;
    Some(file)
}

fn find_reservation_files() -> Vec<PathBuf> {
    // The map drops duplicates, because the temporary folder is usually one of the other folders too.
    let mut paths_by_name = BTreeMap::new();
    for dir in shared_dirs() {
        let Ok(entries) = fs::read_dir(dir) else { continue };
        for entry in entries.flatten().filter(is_reservation_file) {
            paths_by_name.insert(entry.file_name(), entry.path());
        }
    }
    paths_by_name.into_values().collect()
}

fn is_reservation_file(entry: &fs::DirEntry) -> bool {
    let name = entry.file_name();
    name.to_str().is_some_and(|name| name.starts_with(FILE_PREFIX) && name.ends_with(FILE_SUFFIX))
        && entry.file_type().is_ok_and(|file_type| file_type.is_file())
}

/// Returns the bytes that another build has reserved, or `None` if that build is not compiling.
/// It also removes the file if it has been abandoned.
fn read_active_reservation(path: &Path) -> Option<u64> {
    let mut file = File::open(path).ok()?;
    let modified = file.metadata().ok()?.modified().ok()?;
    let age_seconds = modified.elapsed().unwrap_or_default().as_secs_f64();
    if age_seconds > ABANDONED_SECONDS {
        let _ = fs::remove_file(path);
    }
    // A suspended build stops writing its file. It takes no more memory, and releases none.
    if age_seconds >= ACTIVE_SECONDS {
        return None;
    }

    let mut content = [0; 8];
    file.read_exact(&mut content).ok()?;
    match u64::from_le_bytes(content) {
        0 => None,
        bytes => Some(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reservation_is_seen_in_every_shared_folder() {
        // Real builds may be running beside the test, but their reservations are far smaller.
        const RESERVED_BYTES: u64 = 1 << 50;

        for dir in shared_dirs().into_iter().filter(|dir| dir.is_dir()) {
            let mut other_build =
                tempfile::Builder::new().prefix(FILE_PREFIX).suffix(FILE_SUFFIX).tempfile_in(&dir).unwrap();
            other_build.write_all(&RESERVED_BYTES.to_le_bytes()).unwrap();

            let seen = Reservations::register().read_other_builds(0.0).promised_bytes;
            assert!((RESERVED_BYTES..2 * RESERVED_BYTES).contains(&seen), "{seen} in {}", dir.display());
        }
    }
}
