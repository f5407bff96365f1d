//! Unpacks a tar or ZIP archive of sources, within limits on its size, and finds the project in it.

use std::{
    io::{self, BufRead, BufReader},
    path::{Component, Path, PathBuf},
};

use anyhow::anyhow;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{list_dir, project::Project};
use gpuwheel_model::{Cause, Failure, Result, size};
use gpuwheel_process::Cancel;
use walkdir::WalkDir;

use super::{ProjectKind, resolve_subdirectory};

const MAX_FILES: usize = 500_000;
const MAX_UNPACKED_BYTES: u64 = 16 * size::GIB;

const ZIP_MAGIC: &[u8] = b"PK";
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// A symbolic link in a tar archive.
struct Symlink {
    /// The link's own path in the archive.
    path: PathBuf,
    target: PathBuf,
}

/// Unpacks `archive` into `destination`, and returns the project's root folder there.
pub(super) fn unpack_project(
    archive: &Utf8Path,
    destination: &Utf8Path,
    kind: ProjectKind,
    subdirectory: Option<&str>,
    cancel: &Cancel,
) -> Result<Utf8PathBuf> {
    extract(archive, destination, cancel)?;
    match find_source_root(destination, kind, subdirectory) {
        Some(root) => resolve_subdirectory(root, subdirectory),
        None if matches!(kind, ProjectKind::Python) => {
            // An archive of a whole repository wraps it in one folder, and may keep the Python project further down.
            let top = if let [wrapper] = &list_dir(destination)[..] {
                wrapper.clone()
            } else {
                destination.to_owned()
            };
            let root = Project::find_root(&top)?;
            if kind.is_project_root(&root) { Ok(root) } else { Err(kind.not_found_in(archive)) }
        }
        None => Err(kind.not_found_in(archive)),
    }
}

/// Extracts `archive`, whose format is recognised from its first bytes.
pub(super) fn extract(archive: &Utf8Path, destination: &Utf8Path, cancel: &Cancel) -> Result<()> {
    fs_err::create_dir_all(destination)?;
    let mut file = BufReader::new(fs_err::File::open(archive)?);

    let first_bytes = file.fill_buf()?;
    let extracted = if first_bytes.starts_with(ZIP_MAGIC) {
        extract_zip(file, destination, cancel)
    } else if first_bytes.starts_with(GZIP_MAGIC) {
        extract_tar(flate2::bufread::MultiGzDecoder::new(file), destination, cancel)
    } else {
        extract_tar(file, destination, cancel)
    };

    extracted.map_err(|failure| {
        // A full disk or a cancelled run is not the archive's fault.
        if failure.cause == Cause::DiskFull || !failure.is_unexpected {
            return failure;
        }
        let message = format!("cannot unpack {archive}: {failure}");
        Failure::new(Cause::BadInput, message, "Get a whole copy of the sdist.")
    })
}

/// Returns the root of the unpacked sources, which `subdirectory` is relative to.
///
/// Most archives wrap everything in one top-level folder, but a flat archive does not.
fn find_source_root(
    unpacked_dir: &Utf8Path,
    kind: ProjectKind,
    subdirectory: Option<&str>,
) -> Option<Utf8PathBuf> {
    let could_be_root = |dir: &Utf8Path| match subdirectory {
        Some(subdirectory) => dir.join(subdirectory).is_dir(),
        None => kind.is_project_root(dir),
    };
    let top_level = list_dir(unpacked_dir);
    // An archive made on macOS has a second top-level folder, `__MACOSX`, which holds only metadata.
    let candidates: Vec<_> =
        top_level.iter().filter(|dir| could_be_root(dir) && dir.file_name() != Some("__MACOSX")).collect();

    // For `subdirectory=demo` and an archive that holds only `demo/demo`, the outer `demo` is the wrapper.
    let has_wrapper_dir = subdirectory.is_some() && !candidates.is_empty() && top_level.len() == 1;
    if could_be_root(unpacked_dir) && !has_wrapper_dir {
        return Some(unpacked_dir.to_owned());
    }

    match candidates[..] {
        [only_candidate] => Some(only_candidate.clone()),
        // The caller then reports the missing subdirectory, which says more than "no project".
        _ if subdirectory.is_some() => Some(unpacked_dir.to_owned()),
        _ => None,
    }
}

/// Fails if too much has been unpacked, or if the run has been cancelled.
pub(super) fn check_limits(file_count: usize, total_bytes: u64, cancel: &Cancel) -> Result<()> {
    if file_count > MAX_FILES {
        return Err(invalid_archive(format!("it holds more than {MAX_FILES} files")));
    }
    if total_bytes > MAX_UNPACKED_BYTES {
        return Err(invalid_archive(format!("its files take more than {}", size::human(MAX_UNPACKED_BYTES))));
    }
    cancel.check()
}

fn path_escapes(path: &Path) -> Failure {
    invalid_archive(format!("{} would be written outside its folder", path.display()))
}

/// Returns a failure that [`extract`] treats like an error of the archive libraries: it adds the
/// archive's name and a remedy.
fn invalid_archive(problem: String) -> Failure {
    Failure::from(anyhow!(problem))
}

fn extract_tar(reader: impl io::Read, destination: &Utf8Path, cancel: &Cancel) -> Result<()> {
    let mut archive = tar::Archive::new(reader);
    let mut total_bytes: u64 = 0;
    let mut symlinks_to_copy = Vec::new();

    for (index, member) in archive.entries()?.enumerate() {
        let mut member = member?;
        total_bytes = total_bytes.saturating_add(member.size());
        check_limits(index + 1, total_bytes, cancel)?;

        if cfg!(windows) && member.header().entry_type().is_symlink() {
            let path = member.path()?.into_owned();
            let target = member.link_name()?.unwrap_or_default().into_owned();
            symlinks_to_copy.push(Symlink { path, target });
            continue;
        }
        let was_unpacked = member.unpack_in(destination)?;
        if !was_unpacked {
            return Err(path_escapes(&member.path()?));
        }
    }
    copy_symlink_targets(&symlinks_to_copy, destination, total_bytes, cancel)?;

    // gzip's checksum comes after the last member, and is verified only when it is read.
    io::copy(&mut io::Read::take(archive.into_inner(), size::MIB), &mut io::sink())?;
    Ok(())
}

/// Puts a copy of each link's target where the link would be, because on Windows only administrators may
/// create symbolic links. A link that does not lead to something in the archive is skipped.
fn copy_symlink_targets(
    symlinks: &[Symlink],
    destination: &Utf8Path,
    mut total_bytes: u64,
    cancel: &Cancel,
) -> Result<()> {
    let root = destination.canonicalize()?;
    let mut file_count = 0;

    for symlink in symlinks {
        let stays_inside = |component| matches!(component, Component::Normal(_) | Component::CurDir);
        if !symlink.path.components().all(stays_inside) {
            return Err(path_escapes(&symlink.path));
        }
        let link_path = destination.as_std_path().join(&symlink.path);
        fs_err::create_dir_all(link_path.with_file_name(""))?;

        let Ok(target) = link_path.with_file_name(&symlink.target).canonicalize() else { continue };
        if !target.starts_with(&root) {
            continue;
        }

        // The files are listed before any is copied, because a folder may hold a link to itself.
        let originals: Vec<_> = WalkDir::new(&target).into_iter().collect::<Result<_, _>>()?;
        for original in originals.iter().filter(|original| original.file_type().is_file()) {
            // Unlike `join`, this adds no trailing separator when the target is itself a file.
            let relative_path = original.path().strip_prefix(&target)?;
            let copy: PathBuf = link_path.components().chain(relative_path.components()).collect();
            fs_err::create_dir_all(copy.with_file_name(""))?;

            total_bytes += fs_err::copy(original.path(), copy)?;
            file_count += 1;
            check_limits(file_count, total_bytes, cancel)?;
        }
    }
    Ok(())
}

fn extract_zip(reader: impl io::Read + io::Seek, destination: &Utf8Path, cancel: &Cancel) -> Result<()> {
    let mut archive = zip::ZipArchive::new(reader)?;

    let mut total_bytes: u64 = 0;
    for index in 0..archive.len() {
        total_bytes = total_bytes.saturating_add(archive.by_index_raw(index)?.size());
    }
    check_limits(archive.len(), total_bytes, cancel)?;

    Ok(archive.extract(destination)?)
}
