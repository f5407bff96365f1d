//! Computes SHA-256 digests, as hexadecimal text.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
};

use camino::Utf8Path;
use sha2::{Digest, Sha256};

use crate::text;

const READ_BUFFER_BYTES: usize = 1 << 18;

/// Returns the SHA-256 of `bytes`.
pub fn of_bytes(bytes: &[u8]) -> String {
    text::hex(&Sha256::digest(bytes))
}

/// Returns the SHA-256 of a file's content, without holding the whole file in memory.
pub fn of_file(path: &Utf8Path) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, File::open(path)?);
    let mut hasher = Sha256::new();
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(text::hex(&hasher.finalize()));
        }
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
}
