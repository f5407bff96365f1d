//! Writes wheels reproducibly: the same files always give the same bytes.
//! Every task writes through this module.

use std::io::{self, BufWriter, Read, Seek, Write};

use anyhow::Context;
use camino::{Utf8Path, Utf8PathBuf};
use flate2::{Compression, Crc, write::DeflateEncoder};
use gpuwheel_model::{Cause, Failure, Result};
use sha2::{Digest, Sha256};

use crate::{
    date::BuildDate,
    entry_path,
    reader::{Wheel, WheelEntry},
    record::{self, RecordWriter, Sha256Bytes},
    zip_writer::{ArchiveDigest, StorageInfo, ZipWriter},
};

const CHUNK_BYTES: usize = 256 * 1024;
/// A file is compressed before its header is written. Beyond this size, the compressed data waits on disk.
const MAX_COMPRESSED_BYTES_IN_MEMORY: usize = 4 << 20;

/// Called before each chunk that is written. If it fails, writing stops and leaves no file behind.
pub type CancelCheck<'a> = &'a dyn Fn() -> Result<(), Failure>;

/// Where the content of a file in a new wheel comes from. Nothing is read until the wheel is written.
pub enum FileSource<'a> {
    /// A file of another wheel, copied still compressed.
    /// It keeps its executable bit and any hash from RECORD.
    Copied(&'a Wheel, &'a WheelEntry),
    /// A file of another wheel, compressed again so that the result does not depend on the
    /// original compressor.
    Recompressed(&'a Wheel, &'a WheelEntry),
    /// Content in memory. The file is not executable.
    Bytes(Vec<u8>),
    /// A file on disk.
    File { path: Utf8PathBuf, is_executable: bool },
}

/// Collects a wheel's files in any order, and then writes them sorted.
///
/// It generates RECORD itself. If the caller adds a RECORD or its signatures, they are dropped.
pub struct WheelWriter<'a> {
    date: BuildDate,
    files: Vec<PendingFile<'a>>,
}

struct PendingFile<'a> {
    /// Its path in the new archive.
    path: String,
    source: FileSource<'a>,
}

/// A wheel or ZIP archive that has been written.
#[derive(Debug)]
pub struct WrittenArchive {
    pub path: Utf8PathBuf,
    /// The hash of the whole file, in hexadecimal.
    pub sha256: String,
    pub size_bytes: u64,
}

impl<'a> WheelWriter<'a> {
    /// Every file in the wheel gets `date` as its modification time.
    pub fn new(date: BuildDate) -> Self {
        Self { date, files: Vec::new() }
    }

    /// Adds a file at `path` in the wheel.
    pub fn add(&mut self, path: impl Into<String>, source: FileSource<'a>) {
        self.files.push(PendingFile { path: path.into(), source });
    }

    /// Writes the wheel to `dir/file_name` atomically.
    /// A wheel that it copies from is never modified in place.
    pub fn write(
        mut self,
        dir: &Utf8Path,
        file_name: &str,
        check_cancelled: CancelCheck,
    ) -> Result<WrittenArchive> {
        let reject = |error| invalid_files_failure(file_name, error);
        self.validate_paths().map_err(reject)?;
        let dist_info = entry_path::find_dist_info(self.paths()).map_err(reject)?.to_owned();
        self.files.retain(|file| !record::is_record_or_signature(&dist_info, &file.path));

        // Sort by path, with `.dist-info` last.
        let is_in_dist_info = |file: &PendingFile| {
            let (top_dir, _) = entry_path::split_top_dir(&file.path);
            top_dir == dist_info
        };
        self.files.sort_by(|left, right| {
            (is_in_dist_info(left), &left.path).cmp(&(is_in_dist_info(right), &right.path))
        });
        self.write_atomically(dir, file_name, Some(&dist_info), check_cancelled)
    }

    /// Like [`Self::write`], for a ZIP archive that is not a wheel and so gets no RECORD.
    pub(crate) fn write_plain_zip(
        mut self,
        dir: &Utf8Path,
        file_name: &str,
        check_cancelled: CancelCheck,
    ) -> Result<WrittenArchive> {
        self.validate_paths().map_err(|error| invalid_files_failure(file_name, error))?;
        self.files.sort_by(|left, right| left.path.cmp(&right.path));
        self.write_atomically(dir, file_name, None, check_cancelled)
    }

    /// Writes to a temporary file, and renames it once it is complete.
    /// A RECORD goes into `dist_info`, if given.
    fn write_atomically(
        self,
        dir: &Utf8Path,
        file_name: &str,
        dist_info: Option<&str>,
        check_cancelled: CancelCheck,
    ) -> Result<WrittenArchive> {
        let destination = dir.join(file_name);
        let cannot_write = || format!("cannot write {destination}");
        fs_err::create_dir_all(dir)?;
        let mut temp_file = create_hidden_temp_file(dir).with_context(cannot_write)?;

        let entry_writer = EntryWriter {
            zip: ZipWriter::new(BufWriter::with_capacity(CHUNK_BYTES, temp_file.as_file_mut()), self.date),
            spool_dir: dir,
            copier: ChunkCopier { buffer: vec![0; CHUNK_BYTES], check_cancelled },
        };
        let digest = entry_writer
            .write_archive(&self.files, dist_info)
            .map_err(|failure| failure.with_context(&cannot_write()))?;

        temp_file.persist(&destination).map_err(|failed| failed.error).with_context(cannot_write)?;
        Ok(WrittenArchive { path: destination, sha256: digest.sha256, size_bytes: digest.size })
    }

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.path.as_str())
    }

    /// Applies the same rules as [`Wheel::open`], so that the result can be read back.
    fn validate_paths(&self) -> anyhow::Result<()> {
        for path in self.paths() {
            entry_path::validate(path)?;
        }
        entry_path::check_for_clashes(self.paths())
    }
}

fn invalid_files_failure(file_name: &str, error: anyhow::Error) -> Failure {
    let remedy = "Correct the wheel's files, or choose a name that does not clash with them.";
    Failure::new(Cause::BadInput, format!("cannot make {file_name}: {error:#}"), remedy)
}

/// The file gets the permissions of an ordinary new file. By default, only its owner could read it.
fn create_hidden_temp_file(dir: &Utf8Path) -> io::Result<tempfile::NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".gpuwheel-");
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    builder.tempfile_in(dir)
}

/// The hash and size of a file's uncompressed content, as RECORD lists them.
struct ContentDigest {
    sha256: Sha256Bytes,
    size: u64,
}

/// Streams files from their sources into a ZIP archive.
struct EntryWriter<'a, W> {
    zip: ZipWriter<W>,
    /// Where large compressed data waits. This is the output's folder, because the system's temporary folder
    /// may be small or in memory.
    spool_dir: &'a Utf8Path,
    copier: ChunkCopier<'a>,
}

impl<W: Write> EntryWriter<'_, W> {
    fn write_archive(mut self, files: &[PendingFile], dist_info: Option<&str>) -> Result<ArchiveDigest> {
        let mut record = RecordWriter::new();
        for file in files {
            let digest = self.write_file(&file.path, &file.source)?;
            record.add_file(&file.path, &digest.sha256, digest.size)?;
        }

        if let Some(dist_info) = dist_info {
            let record_path = format!("{dist_info}/RECORD");
            let content = record.finish(&record_path)?;
            self.write_file(&record_path, &FileSource::Bytes(content))?;
        }
        Ok(self.zip.finish()?)
    }

    fn write_file(&mut self, path: &str, source: &FileSource) -> Result<ContentDigest> {
        match source {
            FileSource::Copied(wheel, entry) => self.copy_entry(path, wheel, entry),
            FileSource::Recompressed(wheel, entry) => {
                let map_read_error = |error| damaged_entry_error(wheel, entry, error);
                self.compress(path, entry.is_executable, wheel.read(entry), map_read_error)
            }
            FileSource::Bytes(bytes) => self.compress(path, false, bytes.as_slice(), Failure::from),
            FileSource::File { path: source_path, is_executable } => {
                self.compress(path, *is_executable, fs_err::File::open(source_path)?, Failure::from)
            }
        }
    }

    /// Copies an entry's compressed data. The entry is unpacked only if its hash is not known from RECORD.
    fn copy_entry(&mut self, path: &str, wheel: &Wheel, entry: &WheelEntry) -> Result<ContentDigest> {
        let sha256 = match entry.recorded_sha256 {
            Some(recorded) => recorded,
            None => self.hash_entry(wheel, entry)?,
        };

        self.zip.start_file(path, entry.is_executable, entry.storage)?;
        let map_read_error = |error| damaged_entry_error(wheel, entry, error);
        let copied_size =
            self.copier.copy(wheel.read_compressed(entry), map_read_error, |chunk| self.zip.append(chunk))?;
        if copied_size != entry.storage.compressed_size {
            return Err(map_read_error(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(ContentDigest { sha256, size: entry.size() })
    }

    fn hash_entry(&mut self, wheel: &Wheel, entry: &WheelEntry) -> Result<Sha256Bytes> {
        let mut hasher = Sha256::new();
        let map_read_error = |error| damaged_entry_error(wheel, entry, error);
        self.copier.copy(wheel.read(entry), map_read_error, |chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        Ok(hasher.finalize().into())
    }

    /// Compresses `content` and writes it as the file at `path`.
    fn compress(
        &mut self,
        path: &str,
        is_executable: bool,
        content: impl Read,
        map_read_error: impl Fn(io::Error) -> Failure,
    ) -> Result<ContentDigest> {
        // The header needs the checksum and both sizes, so the data is compressed into a spool first.
        let spool = tempfile::spooled_tempfile_in(MAX_COMPRESSED_BYTES_IN_MEMORY, self.spool_dir);
        let mut encoder = DeflateEncoder::new(spool, Compression::default());
        let mut hasher = Sha256::new();
        let mut crc = Crc::new();
        let size = self.copier.copy(content, map_read_error, |chunk| {
            hasher.update(chunk);
            crc.update(chunk);
            encoder.write_all(chunk)
        })?;
        let mut spool = encoder.finish()?;
        let compressed_size = spool.stream_position()?;
        spool.rewind()?;

        let storage = StorageInfo { is_deflated: true, crc32: crc.sum(), size, compressed_size };
        self.zip.start_file(path, is_executable, storage)?;
        self.copier.copy(spool, Failure::from, |chunk| self.zip.append(chunk))?;
        Ok(ContentDigest { sha256: hasher.finalize().into(), size })
    }
}

fn damaged_entry_error(wheel: &Wheel, entry: &WheelEntry, error: io::Error) -> Failure {
    let error = anyhow::Error::new(error).context(format!("{} is damaged", entry.path));
    wheel.read_failure(error)
}

/// Copies streams through one reusable buffer, and checks for cancellation before each chunk.
struct ChunkCopier<'a> {
    buffer: Vec<u8>,
    check_cancelled: CancelCheck<'a>,
}

impl ChunkCopier<'_> {
    /// Passes all of `input` to `write_chunk`, and returns the number of bytes.
    ///
    /// Unlike `io::copy`, this keeps read errors apart from write errors, so a damaged input is not
    /// mistaken for a full disk.
    fn copy(
        &mut self,
        mut input: impl Read,
        map_read_error: impl Fn(io::Error) -> Failure,
        mut write_chunk: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<u64> {
        let mut total_bytes = 0;
        loop {
            (self.check_cancelled)()?;
            let length = input.read(&mut self.buffer).map_err(&map_read_error)?;
            if length == 0 {
                return Ok(total_bytes);
            }
            write_chunk(&self.buffer[..length])?;
            total_bytes += length as u64;
        }
    }
}
