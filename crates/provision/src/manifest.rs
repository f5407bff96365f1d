//! The files of a cache entry as they were made, by which later damage shows.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    io::{self, Read},
    time::UNIX_EPOCH,
};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, children};
use walkdir::WalkDir;

use crate::environment::site_dirs;

const FILE_NAME: &str = "gpuwheel-files.txt";

/// One line of the manifest. A link has no checksum.
struct Row<'a> {
    size: u64,
    modified: u128,
    checksum: Option<u32>,
    path: &'a str,
}

impl<'a> Row<'a> {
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

pub(crate) fn write(dir: &Utf8Path) -> Result<()> {
    let mut lines = String::new();
    // Python rewrites its bytecode as it likes.
    for entry in WalkDir::new(dir).into_iter().filter_entry(|it| it.file_name() != "__pycache__") {
        let entry = entry?;
        let Some(path) = entry.path().strip_prefix(dir)?.to_str() else { continue };
        if entry.file_type().is_dir()
            || path.contains('\n')
            || [FILE_NAME, Cache::RECEIPT_FILE].contains(&path)
        {
            continue;
        }
        let metadata = entry.metadata()?;
        let checksum =
            if metadata.is_file() { checksum(&dir.join(path))?.to_string() } else { "link".to_owned() };
        lines += &format!("{} {} {checksum} {path}\n", metadata.len(), modified(&metadata));
    }
    gpuwheel_run::write_whole(&dir.join(FILE_NAME), lines.as_bytes())
}

/// The first file that is missing or has changed. A file is read only if its date has changed.
pub(crate) fn damaged_file(dir: &Utf8Path) -> Option<Utf8PathBuf> {
    let manifest = fs::read_to_string(dir.join(FILE_NAME)).ok();
    let mut is_outdated = manifest.is_none();
    if manifest.is_none()
        && let Some(file) = differs_from_record(dir)
    {
        return Some(file);
    }
    for row in manifest.iter().flat_map(|it| it.lines()).filter_map(Row::parse) {
        let path = dir.join(row.path);
        let Ok(metadata) = path.symlink_metadata() else { return Some(path) };
        let Some(expected) = row.checksum else { continue };
        let has_other_date = modified(&metadata) != row.modified;
        if metadata.len() != row.size || has_other_date && checksum(&path).ok() != Some(expected) {
            return Some(path);
        }
        is_outdated |= has_other_date;
    }
    if is_outdated {
        // It only saves reading the same files again, so a cache that cannot be written does without.
        let _ = write(dir);
    }
    None
}

/// The first installed Python file whose size is not the one that its package states.
pub(crate) fn differs_from_record(dir: &Utf8Path) -> Option<Utf8PathBuf> {
    // Several packages may each bring their own version of one file.
    let mut sizes = HashMap::<Utf8PathBuf, Vec<u64>>::new();
    for site in site_dirs(dir).chain([dir.to_owned()]) {
        for package in children(&site).iter().filter(|it| it.extension() == Some("dist-info")) {
            let Ok(record) = csv::ReaderBuilder::new().has_headers(false).from_path(package.join("RECORD"))
            else {
                continue;
            };
            for row in record.into_records().flatten() {
                let Some((path, Ok(size))) = row.get(0).zip(row.get(2).map(str::parse)) else { continue };
                if !path.starts_with("..") && !path.ends_with(".pyc") {
                    sizes.entry(site.join(path)).or_default().push(size);
                }
            }
        }
    }
    let differs =
        |(path, sizes): &(Utf8PathBuf, Vec<u64>)| !path.metadata().is_ok_and(|it| sizes.contains(&it.len()));
    sizes.into_iter().find(differs).map(|(path, _)| path)
}

fn modified(metadata: &Metadata) -> u128 {
    metadata
        .modified()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .unwrap_or_default()
        .as_nanos()
}

fn checksum(path: &Utf8Path) -> io::Result<u32> {
    let mut file = fs_err::File::open(path)?;
    let mut buffer = vec![0; file.metadata()?.len().clamp(1, 1 << 18) as usize];
    let mut hasher = crc32fast::Hasher::new();
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hasher.finalize())
}
