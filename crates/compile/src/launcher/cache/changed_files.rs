//! Finds an input that changed while the compiler ran. The object may then hold either version, so it is not stored.

use std::fs::Metadata;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::paths::real_path;

/// Returns the first of `files` that was changed or removed after the file with the metadata `start_marker` was made.
pub(super) fn find_changed_since<'a>(
    start_marker: &Metadata,
    files: &'a [Utf8PathBuf],
    installed_dirs: &[Utf8PathBuf],
) -> Option<&'a Utf8PathBuf> {
    files.iter().find(|path| has_changed_since(start_marker, path, installed_dirs))
}

fn has_changed_since(start_marker: &Metadata, path: &Utf8Path, installed_dirs: &[Utf8PathBuf]) -> bool {
    let Ok(file) = path.metadata() else { return true };
    if last_change_time(&file) <= last_change_time(start_marker) {
        return false;
    }
    // Installers hard-link a package's files from their downloads, so installing the same package for another
    // build updates these files' change times. Nobody edits them, so their modification times can be trusted.
    let is_installed =
        real_path(path).is_ok_and(|path| installed_dirs.iter().any(|dir| path.starts_with(dir)));
    !is_installed || file.modified().ok() > start_marker.modified().ok()
}

/// Returns the inode's change time, which, unlike the modification time, no program can set.
#[cfg(unix)]
fn last_change_time(metadata: &Metadata) -> impl PartialOrd + use<> {
    use std::os::unix::fs::MetadataExt;
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Returns the later of the modification and creation times. A copied file keeps its old modification
/// time, but gets a new creation time.
#[cfg(windows)]
fn last_change_time(metadata: &Metadata) -> impl PartialOrd + use<> {
    metadata.modified().ok().max(metadata.created().ok())
}

#[cfg(all(test, unix))]
mod tests {
    use std::{fs, thread, time::Duration};

    use super::*;

    #[test]
    fn a_new_hard_link_counts_as_a_change_only_outside_the_installed_folders() {
        let guard = tempfile::tempdir().unwrap();
        let dir = real_path(guard.path().to_str().unwrap()).unwrap();
        let headers = [dir.join("header.h")];
        fs::write(&headers[0], "old").unwrap();
        fs::write(dir.join("marker"), "").unwrap();
        let start_marker = dir.join("marker").metadata().unwrap();
        let installed_dirs = [dir.clone()];
        assert_eq!(find_changed_since(&start_marker, &headers, &[]), None);

        // A file system's clock advances in steps of a few milliseconds.
        thread::sleep(Duration::from_millis(50));
        fs::hard_link(&headers[0], dir.join("link.h")).unwrap();
        assert_eq!(find_changed_since(&start_marker, &headers, &[]), Some(&headers[0]));
        assert_eq!(find_changed_since(&start_marker, &headers, &installed_dirs), None);

        fs::write(&headers[0], "new").unwrap();
        assert_eq!(find_changed_since(&start_marker, &headers, &installed_dirs), Some(&headers[0]));
    }
}
