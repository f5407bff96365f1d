//! The one way in which wheels are written: the same files always give the same bytes.

use std::io::{self, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use flate2::{Compression, Crc, write::DeflateEncoder};
use gpuwheel_model::{Cause, Failure};
use sha2::{Digest, Sha256};

use crate::{
    Date, Entry, Wheel,
    container::{Container, Packing},
    entry_path,
    record::{self, Record, Sha256Bytes},
};

const PIECE_BYTES: usize = 256 * 1024;
/// A new file that packs to more waits for its header on disk.
const MAX_PACKED_IN_MEMORY: usize = 4 << 20;

/// Called between pieces of a file. Its failure ends the writing, and leaves nothing behind.
pub type KeepGoing<'a> = &'a dyn Fn() -> Result<(), Failure>;

/// Where a file's content comes from. Nothing is read until the wheel is written.
pub enum Source<'a> {
    /// Copied still compressed, with its executable bit and any hash from RECORD.
    Entry(&'a Wheel, &'a Entry),
    /// Compressed anew, so that the result does not depend on what compressed it before.
    Repacked(&'a Wheel, &'a Entry),
    /// Not executable.
    Bytes(Vec<u8>),
    File {
        path: Utf8PathBuf,
        is_executable: bool,
    },
}

/// Collects a wheel's files in any order. RECORD is derived; one that is added is dropped, with its signatures.
pub struct Writer<'a> {
    date: Date,
    files: Vec<(String, Source<'a>)>,
}

#[derive(Debug)]
pub struct Written {
    pub path: Utf8PathBuf,
    pub sha256: String,
    pub size_bytes: u64,
}

impl<'a> Writer<'a> {
    pub fn new(date: Date) -> Self {
        Self { date, files: Vec::new() }
    }

    pub fn add(&mut self, path: impl Into<String>, source: Source<'a>) {
        self.files.push((path.into(), source));
    }

    /// The wheel appears at `dir/file_name` whole or not at all, and never in place of a wheel that it copies from.
    pub fn write(mut self, dir: &Utf8Path, file_name: &str, keep_going: KeepGoing) -> Result<Written> {
        let dist_info = self
            .check_paths()
            .and_then(|()| Ok(entry_path::dist_info(self.paths())?.to_owned()))
            .map_err(|error| refuse(file_name, error))?;
        self.files.retain(|(path, _)| !record::is_record_or_signature(&dist_info, path));
        let is_last = |path: &str| entry_path::split_top(path).0 == dist_info;
        self.files.sort_by(|(a, _), (b, _)| (is_last(a), a).cmp(&(is_last(b), b)));
        self.place(dir, file_name, Some(&dist_info), keep_going)
    }

    /// The same for a ZIP archive that is no wheel, and so has no RECORD.
    pub(crate) fn write_plain(
        mut self,
        dir: &Utf8Path,
        file_name: &str,
        keep_going: KeepGoing,
    ) -> Result<Written> {
        self.check_paths().map_err(|error| refuse(file_name, error))?;
        self.files.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.place(dir, file_name, None, keep_going)
    }

    fn place(
        self,
        dir: &Utf8Path,
        file_name: &str,
        dist_info: Option<&str>,
        keep_going: KeepGoing,
    ) -> Result<Written> {
        let destination = dir.join(file_name);
        fs_err::create_dir_all(dir)?;
        let failed = || format!("cannot write {destination}");
        let mut staged = staging().tempfile_in(dir).with_context(failed)?;
        let container =
            Container::new(BufWriter::with_capacity(PIECE_BYTES, staged.as_file_mut()), self.date);
        let stream = Stream { container, dir, pieces: Pieces { buffer: vec![0; PIECE_BYTES], keep_going } };
        let (sha256, size_bytes) = stream.write_all(&self.files, dist_info).with_context(failed)?;
        staged.persist(&destination).map_err(|refused| refused.error).with_context(failed)?;
        Ok(Written { path: destination, sha256, size_bytes })
    }

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|(path, _)| path.as_str())
    }

    /// Holds the files to the rules for reading a wheel.
    fn check_paths(&self) -> Result<()> {
        self.paths().try_for_each(entry_path::check)?;
        entry_path::check_distinct(self.paths())
    }
}

fn refuse(file_name: &str, error: anyhow::Error) -> Failure {
    let remedy = "Correct the wheel's files, or choose a name that does not clash with them.";
    Failure::new(Cause::BadInput, format!("cannot make {file_name}: {error:#}"), remedy)
}

/// Makes a hidden file that will have an ordinary file's permissions.
fn staging<'a>() -> tempfile::Builder<'a, 'a> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".gpuwheel-");
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    builder
}

struct Stream<'a, W> {
    container: Container<W>,
    /// On the output's volume, since a temporary folder may be small, or in memory.
    dir: &'a Utf8Path,
    pieces: Pieces<'a>,
}

impl<W: Write> Stream<'_, W> {
    fn write_all(mut self, files: &[(String, Source)], dist_info: Option<&str>) -> Result<(String, u64)> {
        let mut record = Record::new();
        for (path, source) in files {
            let (sha256, size) = match source {
                Source::Entry(wheel, entry) => self.copy(path, wheel, entry)?,
                Source::Repacked(wheel, entry) => {
                    self.compress(path, entry.is_executable, wheel.read(entry), |it| {
                        damaged(wheel, entry, it)
                    })?
                }
                Source::Bytes(bytes) => self.compress(path, false, bytes.as_slice(), Into::into)?,
                Source::File { path: file, is_executable } => {
                    self.compress(path, *is_executable, fs_err::File::open(file)?, Into::into)?
                }
            };
            record.add(path, &sha256, size)?;
        }
        if let Some(dist_info) = dist_info {
            let record_path = format!("{dist_info}/RECORD");
            self.compress(&record_path, false, record.finish(&record_path)?.as_slice(), Into::into)?;
        }
        Ok(self.container.finish()?)
    }

    fn copy(&mut self, path: &str, wheel: &Wheel, entry: &Entry) -> Result<(Sha256Bytes, u64)> {
        let damaged = |error| damaged(wheel, entry, error);
        let sha256 = match entry.recorded_sha256 {
            Some(recorded) => recorded,
            None => {
                let mut sha256 = Sha256::new();
                self.pieces.pass(wheel.read(entry), damaged, |piece| {
                    sha256.update(piece);
                    Ok(())
                })?;
                sha256.finalize().into()
            }
        };
        self.container.start_file(path, entry.is_executable, entry.packing)?;
        let copied = self.pieces.pass(wheel.read_packed(entry), damaged, |it| self.container.append(it))?;
        if copied != entry.packing.packed_size {
            return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok((sha256, entry.size()))
    }

    fn compress(
        &mut self,
        path: &str,
        is_executable: bool,
        content: impl Read,
        unreadable: impl Fn(io::Error) -> anyhow::Error,
    ) -> Result<(Sha256Bytes, u64)> {
        let spool = tempfile::spooled_tempfile_in(MAX_PACKED_IN_MEMORY, self.dir);
        let mut encoder = DeflateEncoder::new(spool, Compression::default());
        let (mut sha256, mut crc) = (Sha256::new(), Crc::new());
        let size = self.pieces.pass(content, unreadable, |piece| {
            sha256.update(piece);
            crc.update(piece);
            encoder.write_all(piece)
        })?;
        let mut packed = encoder.finish()?;
        let packing =
            Packing { is_deflated: true, crc32: crc.sum(), size, packed_size: packed.stream_position()? };
        packed.rewind()?;
        self.container.start_file(path, is_executable, packing)?;
        self.pieces.pass(packed, Into::into, |piece| self.container.append(piece))?;
        Ok((sha256.finalize().into(), size))
    }
}

fn damaged(wheel: &Wheel, entry: &Entry, error: io::Error) -> anyhow::Error {
    wheel.unreadable(anyhow::Error::new(error).context(format!("{} is damaged", entry.path))).into()
}

struct Pieces<'a> {
    buffer: Vec<u8>,
    keep_going: KeepGoing<'a>,
}

impl Pieces<'_> {
    /// Returns the number of bytes. Unlike `io::copy`, it tells a bad input from a full disk.
    fn pass(
        &mut self,
        mut from: impl Read,
        unreadable: impl Fn(io::Error) -> anyhow::Error,
        mut to: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<u64> {
        let mut total = 0;
        loop {
            (self.keep_going)()?;
            match from.read(&mut self.buffer).map_err(&unreadable)? {
                0 => return Ok(total),
                length => {
                    to(&self.buffer[..length])?;
                    total += length as u64;
                }
            }
        }
    }
}
