//! Records the files of a new cache entry in a manifest, so that later damage can be detected.
//!
//! Each line of a manifest is `SIZE MODIFIED CHECKSUM PATH`.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    io::{self, Read},
    time::UNIX_EPOCH,
};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::Cache;
use walkdir::WalkDir;

use crate::venv::{dist_info_dirs, site_dirs};

const MANIFEST_FILE: &str = "gpuwheel-files.txt";
const MAX_READ_BUFFER_BYTES: u64 = 1 << 18;

/// One line of a manifest.
struct RecordedFile<'a> {
    size: u64,
    /// The time of the last change, in nanoseconds since 1970.
    modified: u128,
    /// The CRC-32 of the content. A symbolic link has none.
    checksum: Option<u32>,
    /// The path from the entry's folder.
    path: &'a str,
}

impl<'a> RecordedFile<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.splitn(4, ' ');
        Some(Self {
            size: fields.next()?.parse().ok()?,
            modified: fields.next()?.parse().ok()?,
            checksum: fields.next()?.parse().ok(),
            path: fields.next()?,
        })
    }
}

/// Writes the manifest of the entry at `dir`.
pub(crate) fn write(dir: &Utf8Path) -> Result<()> {
    let mut manifest = String::new();
    // Bytecode is left out, because Python may rewrite it at any time.
    for file in WalkDir::new(dir).into_iter().filter_entry(|file| file.file_name() != "__pycache__") {
        let file = file?;
        let Some(path) = file.path().strip_prefix(dir)?.to_str() else { continue };
        let is_bookkeeping = path == MANIFEST_FILE || path == Cache::RECEIPT_FILE;
        if file.file_type().is_dir() || path.contains('\n') || is_bookkeeping {
            continue;
        }

        let metadata = file.metadata()?;
        let checksum =
            if metadata.is_file() { checksum(&dir.join(path))?.to_string() } else { "link".to_owned() };
        manifest += &format!("{} {} {checksum} {path}\n", metadata.len(), modified_nanos(&metadata));
    }
    gpuwheel_process::write_atomically(&dir.join(MANIFEST_FILE), manifest.as_bytes())
}

/// Returns the first file of the entry at `dir` that is missing or has changed.
///
/// A file's content is read only if its modification time has changed.
pub(crate) fn find_damaged_file(dir: &Utf8Path) -> Option<Utf8PathBuf> {
    let Ok(manifest) = fs::read_to_string(dir.join(MANIFEST_FILE)) else {
        let damaged_file = find_record_mismatch(dir);
        if damaged_file.is_none() {
            try_to_update(dir);
        }
        return damaged_file;
    };

    let mut has_outdated_times = false;
    for recorded in manifest.lines().filter_map(RecordedFile::parse) {
        let path = dir.join(recorded.path);
        let Ok(metadata) = path.symlink_metadata() else { return Some(path) };
        let Some(recorded_checksum) = recorded.checksum else { continue };

        if metadata.len() != recorded.size {
            return Some(path);
        }
        if modified_nanos(&metadata) != recorded.modified {
            if checksum(&path).ok() != Some(recorded_checksum) {
                return Some(path);
            }
            has_outdated_times = true;
        }
    }

    if has_outdated_times {
        try_to_update(dir);
    }
    None
}

/// Writes the manifest of an intact entry again. That only saves the next run from reading the same
/// files, so a failure, as in a read-only cache, is ignored.
fn try_to_update(dir: &Utf8Path) {
    let _ = write(dir);
}

/// Returns a file of an installed Python package that is missing, or whose size differs from the one
/// in the package's RECORD.
pub(crate) fn find_record_mismatch(dir: &Utf8Path) -> Option<Utf8PathBuf> {
    for (path, allowed_sizes) in read_record_sizes(dir) {
        if !path.metadata().is_ok_and(|metadata| allowed_sizes.contains(&metadata.len())) {
            return Some(path);
        }
    }
    None
}

/// Returns the sizes that the RECORD files under `dir` state for each installed file.
///
/// A file can have several sizes, because several packages may each bring their own version of it.
fn read_record_sizes(dir: &Utf8Path) -> HashMap<Utf8PathBuf, Vec<u64>> {
    let mut sizes = HashMap::<Utf8PathBuf, Vec<u64>>::new();
    // The entry is either a virtual environment, or a folder that packages were installed directly into.
    for site_dir in site_dirs(dir).chain([dir.to_owned()]) {
        for dist_info in dist_info_dirs([&site_dir]) {
            let record = csv::ReaderBuilder::new().has_headers(false).from_path(dist_info.join("RECORD"));
            let Ok(record) = record else { continue };

            // The columns are the path, the hash and the size.
            for row in record.into_records().flatten() {
                let Some(path) = row.get(0) else { continue };
                let Some(Ok(size)) = row.get(2).map(str::parse) else { continue };
                if !path.starts_with("..") && !path.ends_with(".pyc") {
                    sizes.entry(site_dir.join(path)).or_default().push(size);
                }
            }
        }
    }
    sizes
}

/// Returns a file's modification time in nanoseconds since 1970, or 0 if it is not known.
fn modified_nanos(metadata: &Metadata) -> u128 {
    let Ok(modified) = metadata.modified() else { return 0 };
    modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
}

fn checksum(path: &Utf8Path) -> io::Result<u32> {
    let mut file = fs_err::File::open(path)?;
    let mut buffer = vec![0; file.metadata()?.len().clamp(1, MAX_READ_BUFFER_BYTES) as usize];
    let mut hasher = crc32fast::Hasher::new();
    loop {
        let length = file.read(&mut buffer)?;
        if length == 0 {
            return Ok(hasher.finalize());
        }
        hasher.update(&buffer[..length]);
    }
}
