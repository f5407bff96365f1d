//! Reads a wheel's central directory, which is ZIP's list of files, and rejects an
//! unsafe or inconsistent one.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use gpuwheel_model::size::{GIB, MIB, human};
use rawzip::{CompressionMethod, FileReader, ZipArchive, ZipFileHeaderRecord, extra_fields::ExtraFieldId};

use super::{HEADER_BUFFER_BYTES, WheelEntry};
use crate::{entry_path, zip_writer::StorageInfo};

const MAX_FILES: u64 = 100_000;
const MAX_TOTAL_UNPACKED_BYTES: u64 = 64 * GIB;
const MAX_TOTAL_PATH_BYTES: u64 = 16 * MIB;
/// No Deflate stream expands by a larger factor.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// Reads and validates all entries, including those for folders.
/// They are returned in the order of their data.
pub(super) fn read_entries(archive: &ZipArchive<FileReader>, buffer: &mut [u8]) -> Result<Vec<WheelEntry>> {
    const DAMAGED: &str = "its list of files is damaged";
    let stated_count = archive.entries_hint();
    ensure!(stated_count <= MAX_FILES, "it holds more than {MAX_FILES} files");

    let mut central_headers = archive.entries(buffer);
    let mut local_header_buffer = vec![0; HEADER_BUFFER_BYTES];
    let mut entries = Vec::new();
    let mut unpacked_bytes = 0u64;
    let mut path_bytes = 0;

    // The limits are checked after every entry, so that a huge directory is never held in memory.
    while let Some(header) = central_headers.next_entry().context(DAMAGED)? {
        ensure!((entries.len() as u64) < stated_count, DAMAGED);

        let raw_path = header.file_path().as_bytes();
        let Ok(path) = str::from_utf8(raw_path) else {
            bail!("the path {:?} is not UTF-8", String::from_utf8_lossy(raw_path));
        };
        entry_path::validate(path)?;

        unpacked_bytes = unpacked_bytes.saturating_add(header.uncompressed_size_hint());
        ensure!(
            unpacked_bytes <= MAX_TOTAL_UNPACKED_BYTES,
            "it unpacks to more than {}",
            human(MAX_TOTAL_UNPACKED_BYTES)
        );
        path_bytes += path.len() as u64;
        ensure!(path_bytes <= MAX_TOTAL_PATH_BYTES, "its paths take over {}", human(MAX_TOTAL_PATH_BYTES));

        let storage = parse_storage_info(&header).with_context(|| path.to_owned())?;
        let archive_range = locate_entry(archive, &header, &mut local_header_buffer)
            .with_context(|| format!("{path} is damaged"))?;
        entries.push(WheelEntry {
            path: path.to_owned(),
            is_executable: header.mode().permissions() & 0o111 != 0,
            recorded_sha256: None,
            storage,
            archive_range,
        });
    }
    ensure!(entries.len() as u64 == stated_count, DAMAGED);

    entries.sort_by_key(|entry| entry.archive_range.start);
    check_entry_ranges(&entries, archive.directory_offset())?;
    Ok(entries)
}

fn parse_storage_info(header: &ZipFileHeaderRecord) -> Result<StorageInfo> {
    ensure!(!header.flags().is_encrypted(), "it is encrypted");
    let is_deflated = match header.compression_method() {
        CompressionMethod::STORE => false,
        CompressionMethod::DEFLATE => true,
        other => bail!("it is compressed with method {other}, and only Deflate is supported"),
    };

    let size = header.uncompressed_size_hint();
    let compressed_size = header.compressed_size_hint();
    let are_sizes_possible = if is_deflated {
        size <= compressed_size.saturating_mul(MAX_DEFLATE_RATIO)
    } else {
        size == compressed_size
    };
    ensure!(are_sizes_possible, "{compressed_size} bytes cannot unpack to {size}");
    Ok(StorageInfo { is_deflated, crc32: header.crc32(), size, compressed_size })
}

/// Returns the range of the archive that an entry's local header and data take up.
///
/// Fails unless the local header agrees with the central one. Streaming installers trust the first and other
/// installers the second, so a disagreement would make them install different files.
fn locate_entry(
    archive: &ZipArchive<FileReader>,
    central: &ZipFileHeaderRecord,
    buffer: &mut [u8],
) -> Result<Range<u64>> {
    let entry = archive.get_entry(central.wayfinder())?;
    let local = entry.local_header(buffer)?;

    // The `wheel tags` command has written wrong ZIP64 sizes into local headers. Such a wheel is accepted,
    // because rewriting it corrects them.
    let has_zip64_sizes = local.extra_fields().any(|(id, _)| id == ExtraFieldId::ZIP64);
    let sizes_agree = local.uncompressed_size_hint() == central.uncompressed_size_hint()
        && local.compressed_size_hint() == central.compressed_size_hint();
    let content_agrees = local.crc32() == central.crc32() && (has_zip64_sizes || sizes_agree);
    ensure!(
        local.file_path().as_bytes() == central.file_path().as_bytes()
            && local.compression_method() == central.compression_method()
            && (local.flags().has_data_descriptor() || content_agrees),
        "its header disagrees with the list of files"
    );

    let (_, data_end) = entry.compressed_data_range();
    Ok(central.local_header_offset()..data_end)
}

/// Checks that the entries start at the beginning of the file, and overlap neither
/// each other nor the directory.
fn check_entry_ranges(sorted_entries: &[WheelEntry], directory_offset: u64) -> Result<()> {
    // A truncated wheel can end with a complete archive that was stored inside it. That one starts later.
    if let Some(first) = sorted_entries.first() {
        ensure!(first.archive_range.start == 0, "it is cut short, or has other data before its first file");
    }
    for (entry, next) in sorted_entries.iter().zip(sorted_entries.iter().skip(1)) {
        ensure!(
            entry.archive_range.end <= next.archive_range.start,
            "{} and {} overlap",
            entry.path,
            next.path
        );
    }
    if let Some(last) = sorted_entries.last() {
        ensure!(last.archive_range.end <= directory_offset, "{} and the list of files overlap", last.path);
    }
    Ok(())
}
