//! Measures the disk space that files and folders take.

use std::collections::HashSet;

use camino::Utf8Path;
use walkdir::{DirEntry, WalkDir};

/// Measures paths one after another. A file with several hard links is counted only the first time it is met.
#[derive(Default)]
pub(super) struct DiskUsage {
    counted_file_ids: HashSet<u64>,
}

impl DiskUsage {
    /// Returns the bytes that the file or folder takes, leaving out the files that were already counted.
    pub(super) fn measure(&mut self, path: &Utf8Path) -> u64 {
        let files = WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let mut total_bytes = 0;
        for file in files {
            let Some(info) = file_info(&file) else { continue };
            if info.hard_link_count == 1 || self.counted_file_ids.insert(info.id) {
                total_bytes += info.bytes;
            }
        }
        total_bytes
    }
}

struct FileInfo {
    hard_link_count: u64,
    /// Identifies the file on its volume. All hard links to a file share it.
    id: u64,
    bytes: u64,
}

#[cfg(unix)]
fn file_info(file: &DirEntry) -> Option<FileInfo> {
    use std::os::unix::fs::MetadataExt;

    const BYTES_PER_BLOCK: u64 = 512;
    let metadata = file.metadata().ok()?;
    Some(FileInfo {
        hard_link_count: metadata.nlink(),
        id: metadata.ino(),
        bytes: metadata.blocks() * BYTES_PER_BLOCK,
    })
}

#[cfg(windows)]
fn file_info(file: &DirEntry) -> Option<FileInfo> {
    let handle = std::fs::File::open(file.path()).ok()?;
    let information = winapi_util::file::information(handle).ok()?;
    Some(FileInfo {
        hard_link_count: information.number_of_links(),
        id: information.file_index(),
        bytes: information.file_size(),
    })
}
