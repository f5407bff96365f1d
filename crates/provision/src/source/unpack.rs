//! Unpacks an sdist.

use std::io::{self, BufRead, BufReader};

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{children, project::Project};
use gpuwheel_model::{Cause, Failure, size};
use gpuwheel_run::interrupt;

const MAX_FILES: usize = 500_000;
const MAX_UNPACKED_BYTES: u64 = 16 * size::GIB;

/// Returns the project's folder inside `destination`.
pub(super) fn unpack(archive: &Utf8Path, destination: &Utf8Path) -> Result<Utf8PathBuf> {
    fs_err::create_dir_all(destination)?;
    let mut file = BufReader::new(fs_err::File::open(archive)?);
    let unpacked = match file.fill_buf()? {
        [b'P', b'K', ..] => unzip(file, destination),
        [0x1f, 0x8b, ..] => untar(flate2::bufread::MultiGzDecoder::new(file), destination),
        _ => untar(file, destination),
    };
    unpacked.map_err(|error| {
        let is_full = error
            .chain()
            .filter_map(|it| it.downcast_ref::<io::Error>())
            .any(|it| it.kind() == io::ErrorKind::StorageFull);
        if is_full || error.is::<Failure>() {
            return error;
        }
        Failure::new(
            Cause::BadInput,
            format!("cannot unpack {archive}: {error:#}"),
            "Get a whole copy of the sdist.",
        )
        .into()
    })?;
    // Archives made on macOS have a second top folder, of metadata.
    let projects: Vec<_> = children(destination).into_iter().filter(|dir| Project::is_at(dir)).collect();
    match &projects[..] {
        _ if Project::is_at(destination) => Ok(destination.to_owned()),
        [only] => Ok(only.clone()),
        _ => Err(super::bad_input(format!("{archive} does not hold one Python project")).into()),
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
    for (index, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        bytes = bytes.saturating_add(entry.size());
        check_size(index + 1, bytes)?;
        ensure!(
            entry.unpack_in(destination)?,
            "{} would be written outside its folder",
            entry.path()?.display()
        );
    }
    // gzip's checksum comes after the last entry.
    io::copy(&mut io::Read::take(archive.into_inner(), size::MIB), &mut io::sink())?;
    Ok(())
}

fn unzip(reader: impl io::Read + io::Seek, destination: &Utf8Path) -> Result<()> {
    let mut archive = zip::ZipArchive::new(reader)?;
    let sizes: Result<Vec<_>, _> =
        (0..archive.len()).map(|index| archive.by_index_raw(index).map(|entry| entry.size())).collect();
    check_size(archive.len(), sizes?.into_iter().fold(0, u64::saturating_add))?;
    Ok(archive.extract(destination)?)
}
