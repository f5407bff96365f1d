//! Unpacks an archive of sources.

use std::{
    io::{self, BufRead, BufReader},
    path::{Component, PathBuf},
};

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::children;
use gpuwheel_model::{Cause, Failure, is_disk_full, size};
use gpuwheel_run::interrupt;
use walkdir::WalkDir;

use super::{Contents, inside};

const MAX_FILES: usize = 500_000;
const MAX_UNPACKED_BYTES: u64 = 16 * size::GIB;

/// Returns the project's folder inside `destination`.
pub(super) fn unpack(
    archive: &Utf8Path,
    destination: &Utf8Path,
    contents: Contents,
    subdirectory: Option<&str>,
) -> Result<Utf8PathBuf> {
    fs_err::create_dir_all(destination)?;
    let mut file = BufReader::new(fs_err::File::open(archive)?);
    let unpacked = match file.fill_buf()? {
        [b'P', b'K', ..] => unzip(file, destination),
        [0x1f, 0x8b, ..] => untar(flate2::bufread::MultiGzDecoder::new(file), destination),
        _ => untar(file, destination),
    };
    unpacked.map_err(|error| {
        if is_disk_full(error.chain()) || error.is::<Failure>() {
            return error;
        }
        Failure::new(
            Cause::BadInput,
            format!("cannot unpack {archive}: {error:#}"),
            "Get a whole copy of the sdist.",
        )
        .into()
    })?;
    let holds_it = |top: &Utf8Path| match subdirectory {
        Some(subdirectory) => top.join(subdirectory).is_dir(),
        None => contents.is_at(top),
    };
    // Archives made on macOS have a second top folder, of metadata.
    let mut tops = children(destination);
    tops.retain(|dir| holds_it(dir) && dir.file_name() != Some("__MACOSX"));
    let is_flat = holds_it(destination)
        && (subdirectory.is_none() || tops.is_empty() || children(destination).len() > 1);
    match &tops[..] {
        [only] if !is_flat => Ok(inside(only.clone(), subdirectory)?),
        _ if is_flat || subdirectory.is_some() => Ok(inside(destination.to_owned(), subdirectory)?),
        _ => Err(contents.not_in(archive).into()),
    }
}

fn check_size(files: usize, bytes: u64) -> Result<()> {
    ensure!(files <= MAX_FILES, "it holds more than {MAX_FILES} files");
    ensure!(bytes <= MAX_UNPACKED_BYTES, "it unpacks to more than {}", size::human(MAX_UNPACKED_BYTES));
    Ok(interrupt::check()?)
}

fn untar(reader: impl io::Read, destination: &Utf8Path) -> Result<()> {
    let mut archive = tar::Archive::new(reader);
    let mut bytes: u64 = 0;
    let mut links = Vec::new();
    for (index, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        bytes = bytes.saturating_add(entry.size());
        check_size(index + 1, bytes)?;
        if cfg!(windows) && entry.header().entry_type().is_symlink() {
            links.push((entry.path()?.into_owned(), entry.link_name()?.unwrap_or_default().into_owned()));
            continue;
        }
        ensure!(
            entry.unpack_in(destination)?,
            "{} would be written outside its folder",
            entry.path()?.display()
        );
    }
    copy_linked(&links, destination, bytes)?;
    // gzip's checksum comes after the last entry.
    io::copy(&mut io::Read::take(archive.into_inner(), size::MIB), &mut io::sink())?;
    Ok(())
}

/// Windows keeps symbolic links for administrators, so each becomes a copy of what it leads to in the archive.
fn copy_linked(links: &[(PathBuf, PathBuf)], destination: &Utf8Path, mut bytes: u64) -> Result<()> {
    let root = destination.canonicalize()?;
    let mut files = 0;
    for (path, target) in links {
        let is_inside =
            path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_inside, "{} would be written outside its folder", path.display());
        let path = destination.as_std_path().join(path);
        fs_err::create_dir_all(path.with_file_name(""))?;
        let target =
            path.with_file_name(target).canonicalize().ok().filter(|target| target.starts_with(&root));
        // Listed first, since a folder may hold a link to itself.
        let entries: Vec<_> = target.iter().flat_map(WalkDir::new).collect::<Result<_, _>>()?;
        for entry in entries.iter().filter(|entry| entry.file_type().is_file()) {
            let copy: PathBuf = path
                .components()
                .chain(entry.path().components().skip(entry.path().components().count() - entry.depth()))
                .collect();
            fs_err::create_dir_all(copy.with_file_name(""))?;
            (files, bytes) = (files + 1, bytes + fs_err::copy(entry.path(), copy)?);
            check_size(files, bytes)?;
        }
    }
    Ok(())
}

fn unzip(reader: impl io::Read + io::Seek, destination: &Utf8Path) -> Result<()> {
    let mut archive = zip::ZipArchive::new(reader)?;
    let sizes: Result<Vec<_>, _> =
        (0..archive.len()).map(|index| archive.by_index_raw(index).map(|entry| entry.size())).collect();
    check_size(archive.len(), sizes?.into_iter().fold(0, u64::saturating_add))?;
    Ok(archive.extract(destination)?)
}
