//! Decompresses device code into a temporary file.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use flate2::bufread::ZlibDecoder;
use gpuwheel_model::size::{GIB, MIB, human};
use ruzstd::decoding::StreamingDecoder;

use crate::{
    file_slice::{FileSlice, remaining_bytes},
    read_error::TempDirError,
};

pub(crate) const ZSTD_MAGIC: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();

/// The zstd decoder holds its window in memory. Compilers use at most this size, and it is zstd's own limit.
const MAX_WINDOW_BYTES: u64 = 128 * MIB;
/// The most that one stream may decompress to.
const MAX_STREAM_BYTES: u64 = 8 * GIB;
/// The most that all streams of one binary may decompress to.
const MAX_TOTAL_BYTES: u64 = 64 * GIB;
const WRITE_BUFFER_BYTES: usize = 128 * 1024;

#[derive(Clone, Copy)]
pub(crate) enum CompressionMethod {
    Zlib,
    Zstd,
}

/// Decompresses the streams of one binary. Each stream overwrites the previous one in the temporary file.
pub(crate) struct Decompressor {
    temp_dir: PathBuf,
    /// Created on first use, because most binaries have no compressed code.
    temp_file: Option<File>,
    total_bytes: u64,
}

/// The result of decompressing one stream.
pub(crate) struct Decompressed<'a> {
    pub(crate) content: FileSlice<'a>,
    /// How many bytes of the input the stream took up.
    pub(crate) compressed_size: u64,
}

impl Decompressor {
    pub(crate) fn new(temp_dir: &Path) -> Self {
        Self { temp_dir: temp_dir.to_owned(), temp_file: None, total_bytes: 0 }
    }

    /// Decompresses the stream at the start of `input`.
    pub(crate) fn decompress(
        &mut self,
        method: CompressionMethod,
        input: FileSlice,
    ) -> Result<Decompressed<'_>> {
        let temp_file = match &mut self.temp_file {
            Some(file) => file,
            empty => empty.insert(tempfile::tempfile_in(&self.temp_dir).context(TempDirError)?),
        };
        temp_file.rewind()?;

        let mut reader = BufReader::new(input);
        let decoder: Box<dyn Read> = match method {
            CompressionMethod::Zlib => Box::new(ZlibDecoder::new(&mut reader)),
            CompressionMethod::Zstd => {
                let window = zstd_window_size(input)?;
                ensure!(window <= MAX_WINDOW_BYTES, "its device code takes {} to unpack", human(window));
                Box::new(StreamingDecoder::new(&mut reader)?)
            }
        };
        let size = copy_to_file(decoder.take(MAX_STREAM_BYTES + 1), temp_file)
            .context("its device code cannot be unpacked")?;

        self.total_bytes += size;
        ensure!(
            size <= MAX_STREAM_BYTES && self.total_bytes <= MAX_TOTAL_BYTES,
            "its device code unpacks to more than {} in one piece, or {} in all",
            human(MAX_STREAM_BYTES),
            human(MAX_TOTAL_BYTES)
        );
        Ok(Decompressed {
            content: FileSlice::new(temp_file, size),
            compressed_size: input.size - remaining_bytes(&reader),
        })
    }
}

/// Returns the number of bytes copied.
fn copy_to_file(mut reader: impl Read, file: &File) -> io::Result<u64> {
    let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
    let size = io::copy(&mut reader, &mut writer)?;
    writer.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(size)
}

/// Reads the window size from a zstd frame header (RFC 8878), because the decoder sets no limit of its own.
fn zstd_window_size(frame: FileSlice) -> Result<u64> {
    const MAGIC_BYTES: u64 = 4;
    const SINGLE_SEGMENT_FLAG: u8 = 0x20;
    const DICTIONARY_ID_MASK: u8 = 0x03;
    const CONTENT_SIZE_SHIFT: u8 = 6;

    let [frame_descriptor, window_descriptor] = frame.read_array_at(MAGIC_BYTES)?;
    let is_single_segment = frame_descriptor & SINGLE_SEGMENT_FLAG != 0;
    if !is_single_segment {
        let mantissa = u64::from(window_descriptor & 7);
        let exponent = window_descriptor >> 3;
        // This is 2^(10 + exponent) × (1 + mantissa / 8).
        return Ok((8 + mantissa) << (7 + exponent));
    }

    // The window of a single-segment frame is its whole content, whose size follows the dictionary ID.
    let dictionary_id_size = [0, 1, 2, 4][usize::from(frame_descriptor & DICTIONARY_ID_MASK)];
    let content_size_offset = MAGIC_BYTES + 1 + dictionary_id_size;
    match frame_descriptor >> CONTENT_SIZE_SHIFT {
        // The size field has one or two bytes, so the content is certainly smaller than this.
        0 | 1 => Ok(MIB),
        2 => frame.read_uint_at::<4>(content_size_offset),
        _ => frame.read_uint_at::<8>(content_size_offset),
    }
}
