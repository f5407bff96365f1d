//! Writes a ZIP archive strictly forwards, so that it can be hashed while it is written.
//!
//! The existing ZIP crates either seek back to fill in a header, or put the sizes after the data. In
//! the second case a streaming installer has to guess how wide those sizes are. Here each header is
//! complete before its data.

use std::io::{self, Write};

use gpuwheel_model::text;
use sha2::{Digest, Sha256};

use crate::date::BuildDate;

const LOCAL_HEADER_SIGNATURE: &[u8] = b"PK\x03\x04";
const CENTRAL_HEADER_SIGNATURE: &[u8] = b"PK\x01\x02";
const ZIP64_END_SIGNATURE: &[u8] = b"PK\x06\x06";
const ZIP64_END_LOCATOR_SIGNATURE: &[u8] = b"PK\x06\x07";
const END_SIGNATURE: &[u8] = b"PK\x05\x06";

const ZIP64_FIELD_ID: u16 = 1;
/// The versions of the ZIP format that a reader needs for Deflate and for ZIP64.
const VERSION_DEFLATE: u16 = 20;
const VERSION_ZIP64: u16 = 45;
/// Tells readers that the external attributes hold Unix permissions.
const MADE_ON_UNIX: u16 = 3 << 8;
const FLAG_UTF8_NAME: u16 = 1 << 11;
const METHOD_STORE: u16 = 0;
const METHOD_DEFLATE: u16 = 8;
/// In a 32-bit field, this value means that the real number is in the ZIP64 field.
const ZIP64_MARKER: u64 = u32::MAX as u64;

/// How a file's data is stored in an archive.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StorageInfo {
    /// False if the data is stored without compression.
    pub(crate) is_deflated: bool,
    /// The checksum of the uncompressed data.
    pub(crate) crc32: u32,
    /// The size of the uncompressed data.
    pub(crate) size: u64,
    pub(crate) compressed_size: u64,
}

/// The hash and size of a whole archive.
pub(crate) struct ArchiveDigest {
    /// In hexadecimal.
    pub(crate) sha256: String,
    pub(crate) size: u64,
}

/// Writes ZIP records around data that the caller has already compressed.
pub(crate) struct ZipWriter<W> {
    output: W,
    /// How many bytes have been written.
    position: u64,
    hasher: Sha256,
    dos_timestamp: u32,
    /// The central directory so far. [`Self::finish`] writes it.
    central_directory: Vec<u8>,
    file_count: u64,
}

impl<W: Write> ZipWriter<W> {
    /// Every file in the archive gets `date` as its modification time.
    pub(crate) fn new(output: W, date: BuildDate) -> Self {
        Self {
            output,
            position: 0,
            hasher: Sha256::new(),
            dos_timestamp: date.to_dos_timestamp(),
            central_directory: Vec::new(),
            file_count: 0,
        }
    }

    /// Writes a file's header. The caller must then append exactly `storage.compressed_size` bytes.
    pub(crate) fn start_file(
        &mut self,
        path: &str,
        is_executable: bool,
        storage: StorageInfo,
    ) -> io::Result<()> {
        let path_length = u16::try_from(path.len()).map_err(io::Error::other)?;
        let has_zip64_sizes = storage.size.max(storage.compressed_size) >= ZIP64_MARKER;
        let has_zip64_offset = self.position >= ZIP64_MARKER;
        let version = if has_zip64_sizes || has_zip64_offset { VERSION_ZIP64 } else { VERSION_DEFLATE };

        // The ZIP64 field has both sizes or neither. Only the central header can also have the offset in it.
        let mut zip64_numbers = Vec::new();
        if has_zip64_sizes {
            zip64_numbers.extend([storage.size, storage.compressed_size]);
        }
        let local_zip64_field = zip64_field(&zip64_numbers);
        if has_zip64_offset {
            zip64_numbers.push(self.position);
        }
        let central_zip64_field = zip64_field(&zip64_numbers);

        let flags = if path.is_ascii() { 0 } else { FLAG_UTF8_NAME };
        let method = if storage.is_deflated { METHOD_DEFLATE } else { METHOD_STORE };
        let size_field = |size| field_32(if has_zip64_sizes { ZIP64_MARKER } else { size });
        let common_fields = [
            &version.to_le_bytes()[..],
            &flags.to_le_bytes(),
            &method.to_le_bytes(),
            &self.dos_timestamp.to_le_bytes(),
            &storage.crc32.to_le_bytes(),
            &size_field(storage.compressed_size),
            &size_field(storage.size),
            &path_length.to_le_bytes(),
        ]
        .concat();

        let unix_mode: u32 = if is_executable { 0o100_755 } else { 0o100_644 };
        let comment_length = [0; 2];
        let disk_number = [0; 2];
        let internal_attributes = [0; 2];
        let central_header = [
            CENTRAL_HEADER_SIGNATURE,
            &(MADE_ON_UNIX | version).to_le_bytes(),
            &common_fields,
            &(central_zip64_field.len() as u16).to_le_bytes(),
            &comment_length,
            &disk_number,
            &internal_attributes,
            &(unix_mode << 16).to_le_bytes(),
            &field_32(self.position),
            path.as_bytes(),
            &central_zip64_field,
        ];
        self.central_directory.extend(central_header.concat());
        self.file_count += 1;

        let local_header = [
            LOCAL_HEADER_SIGNATURE,
            &common_fields,
            &(local_zip64_field.len() as u16).to_le_bytes(),
            path.as_bytes(),
            &local_zip64_field,
        ];
        self.append(&local_header.concat())
    }

    /// Writes `bytes` to the archive as they are.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.position += bytes.len() as u64;
        self.output.write_all(bytes)
    }

    /// Writes the central directory and the records that end the archive.
    pub(crate) fn finish(mut self) -> io::Result<ArchiveDigest> {
        let directory = std::mem::take(&mut self.central_directory);
        let directory_offset = self.position;
        let directory_size = directory.len() as u64;
        self.append(&directory)?;

        if self.file_count >= u16::MAX.into() || self.position >= ZIP64_MARKER {
            self.append_zip64_end(directory_offset, directory_size)?;
        }

        let disk_numbers = [0; 4];
        // The count appears twice: for this disk, and for the whole archive.
        let file_count = u16::try_from(self.file_count).unwrap_or(u16::MAX).to_le_bytes();
        let comment_length = [0; 2];
        let end_record = [
            END_SIGNATURE,
            &disk_numbers,
            &file_count,
            &file_count,
            &field_32(directory_size),
            &field_32(directory_offset),
            &comment_length,
        ];
        self.append(&end_record.concat())?;

        self.output.flush()?;
        Ok(ArchiveDigest { sha256: text::hex(&self.hasher.finalize()), size: self.position })
    }

    /// Writes the ZIP64 end record, followed by the locator that points to it.
    fn append_zip64_end(&mut self, directory_offset: u64, directory_size: u64) -> io::Result<()> {
        let disk_number = [0; 4];
        let disk_count = 1u32.to_le_bytes();
        let versions = [MADE_ON_UNIX | VERSION_ZIP64, VERSION_ZIP64].map(u16::to_le_bytes);
        let numbers =
            [self.file_count, self.file_count, directory_size, directory_offset].map(u64::to_le_bytes);

        let body = [versions.as_flattened(), &disk_number, &disk_number, numbers.as_flattened()].concat();
        let locator =
            [ZIP64_END_LOCATOR_SIGNATURE, &disk_number, &self.position.to_le_bytes(), &disk_count].concat();
        self.append(&[ZIP64_END_SIGNATURE, &(body.len() as u64).to_le_bytes(), &body, &locator].concat())
    }
}

/// Encodes a 32-bit field. A number that does not fit becomes [`ZIP64_MARKER`].
fn field_32(number: u64) -> [u8; 4] {
    (number.min(ZIP64_MARKER) as u32).to_le_bytes()
}

/// Encodes the extra field that holds 64-bit `numbers`. With no numbers, there is no field.
fn zip64_field(numbers: &[u64]) -> Vec<u8> {
    let mut field = Vec::new();
    if numbers.is_empty() {
        return field;
    }

    field.extend(ZIP64_FIELD_ID.to_le_bytes());
    field.extend((size_of_val(numbers) as u16).to_le_bytes());
    for number in numbers {
        field.extend(number.to_le_bytes());
    }
    field
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    const EMPTY_FILE: StorageInfo = StorageInfo { is_deflated: false, crc32: 0, size: 0, compressed_size: 0 };

    #[test]
    fn an_archive_with_over_65535_files_lists_them_all() {
        let mut bytes = Vec::new();
        let mut writer = ZipWriter::new(&mut bytes, BuildDate::from_env_value(None).unwrap());
        for number in 0..66_000 {
            writer.start_file(&number.to_string(), false, EMPTY_FILE).unwrap();
        }
        writer.finish().unwrap();

        assert_eq!(zip::ZipArchive::new(Cursor::new(bytes)).unwrap().len(), 66_000);
    }

    /// This test skips over each file's data and leaves a hole. Windows would fill the holes with gigabytes.
    #[cfg(unix)]
    #[test]
    fn sizes_and_offsets_around_four_gib_are_read_back_correctly() {
        use std::io::Seek;

        let sizes = [ZIP64_MARKER, 0, ZIP64_MARKER - 1, 5 << 30, 0];
        let file = tempfile::tempfile().unwrap();
        let mut writer = ZipWriter::new(&file, BuildDate::from_env_value(None).unwrap());
        let mut data_offsets = Vec::new();
        for (index, size) in sizes.into_iter().enumerate() {
            let storage = StorageInfo { size, compressed_size: size, ..EMPTY_FILE };
            writer.start_file(&index.to_string(), false, storage).unwrap();
            data_offsets.push(writer.position);
            writer.position = (&file).seek(io::SeekFrom::Current(size as i64)).unwrap();
        }
        writer.finish().unwrap();

        let mut archive = zip::ZipArchive::new(&file).unwrap();
        archive.validate_header_consistency().unwrap();
        for (index, size) in sizes.into_iter().enumerate() {
            let entry = archive.by_index_raw(index).unwrap();
            assert_eq!(entry.data_start(), Some(data_offsets[index]));
            assert_eq!(entry.size(), size);
            assert_eq!(entry.compressed_size(), size);
        }
    }
}
