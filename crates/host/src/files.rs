//! Lists folders and detects changed files. A path that cannot be read is never an error here.

use std::time::{Duration, UNIX_EPOCH};

use camino::{Utf8DirEntry, Utf8Path, Utf8PathBuf};
use gpuwheel_model::fingerprint;

/// Returns the paths of a folder's entries, sorted by name. A folder that cannot be read counts as empty.
pub fn list_dir(dir: impl AsRef<Utf8Path>) -> Vec<Utf8PathBuf> {
    let Ok(entries) = dir.as_ref().read_dir_utf8() else {
        return Vec::new();
    };
    let mut paths: Vec<_> = entries.flatten().map(Utf8DirEntry::into_path).collect();
    paths.sort();
    paths
}

/// Returns the paths of a folder's entries whose names start with `prefix`, sorted by name.
pub(crate) fn list_dir_with_prefix(dir: impl AsRef<Utf8Path>, prefix: &str) -> Vec<Utf8PathBuf> {
    let mut paths = list_dir(dir);
    paths.retain(|path| path.file_name().is_some_and(|name| name.starts_with(prefix)));
    paths
}

/// Returns a hash of the sizes and modification times of `paths`.
///
/// The hash changes when one of the files is replaced, or when one of the folders gains or loses an entry.
pub fn file_stamp<'a>(paths: impl IntoIterator<Item = &'a Utf8PathBuf>) -> String {
    let states: Vec<_> = paths.into_iter().map(|path| size_and_modification_time(path)).collect();
    fingerprint(&states)
}

fn size_and_modification_time(path: &Utf8Path) -> Option<(u64, Duration)> {
    let metadata = path.metadata().ok()?;
    let modified = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some((metadata.len(), modified))
}
