//! Unpacks compressed device code into a temporary file.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek},
};

use anyhow::{Context, Result, ensure};
use flate2::bufread::ZlibDecoder;
use gpuwheel_model::size::{GIB, MIB, human};
use ruzstd::decoding::StreamingDecoder;

use crate::{
    scan::ScratchFailed,
    span::{Span, unread},
};

pub(crate) const ZSTD_MAGIC: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();
/// The decoder holds this much in memory. It is the most that compilers use, and zstd's own limit.
const MAX_WINDOW_BYTES: u64 = 128 * MIB;
const MAX_IMAGE_BYTES: u64 = 8 * GIB;
const MAX_TOTAL_BYTES: u64 = 64 * GIB;

#[derive(Clone, Copy)]
pub(crate) enum Method {
    Zlib,
    Zstd,
}

/// Serves one binary, and holds one image at a time.
#[derive(Default)]
pub(crate) struct Unpacker {
    scratch: Option<File>,
    total_bytes: u64,
}

impl Unpacker {
    /// Unpacks the stream that `packed` begins with, and also returns the stream's length.
    pub(crate) fn unpack(&mut self, method: Method, packed: Span) -> Result<(Span<'_>, u64)> {
        let scratch = match &mut self.scratch {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().context(ScratchFailed)?),
        };
        scratch.rewind()?;
        let mut reader = BufReader::new(packed);
        let decoder: Box<dyn Read> = match method {
            Method::Zlib => Box::new(ZlibDecoder::new(&mut reader)),
            Method::Zstd => {
                let window = zstd_window(packed)?;
                ensure!(window <= MAX_WINDOW_BYTES, "its device code takes {} to unpack", human(window));
                Box::new(StreamingDecoder::new(&mut reader)?)
            }
        };
        let mut writer = BufWriter::with_capacity(1 << 17, &*scratch);
        let size = io::copy(&mut decoder.take(MAX_IMAGE_BYTES + 1), &mut writer)
            .and_then(|size| writer.into_inner().map(|_| size).map_err(io::IntoInnerError::into_error))
            .context("its device code cannot be unpacked")?;
        self.total_bytes += size;
        ensure!(
            size <= MAX_IMAGE_BYTES && self.total_bytes <= MAX_TOTAL_BYTES,
            "its device code unpacks to more than {} in one piece, or {} in all",
            human(MAX_IMAGE_BYTES),
            human(MAX_TOTAL_BYTES)
        );
        Ok((Span::new(scratch, size), packed.size - unread(&reader)))
    }
}

/// From the frame's header, as RFC 8878 lays it out. The decoder sets no limit of its own.
fn zstd_window(frame: Span) -> Result<u64> {
    let [descriptor, window] = frame.bytes(4)?;
    let is_one_segment = descriptor & 0x20 != 0;
    if !is_one_segment {
        return Ok((8 + u64::from(window & 7)) << (7 + (window >> 3)));
    }
    let content_size = 5 + [0, 1, 2, 4][usize::from(descriptor & 3)];
    match descriptor >> 6 {
        0 | 1 => Ok(MIB),
        2 => frame.number::<4>(content_size),
        _ => frame.number::<8>(content_size),
    }
}
