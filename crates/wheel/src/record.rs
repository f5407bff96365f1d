//! Parses and writes RECORD, the CSV file that lists the path, hash and size of each file in a wheel.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

pub(crate) type Sha256Bytes = [u8; 32];

/// A row has two commas. The limit leaves room for commas in paths, and for rows of files that were removed.
const MAX_COMMAS: usize = 2_000_000;

/// Whether `path` is RECORD or a signature over it.
///
/// RECORD has no hash for these files, and a rewritten wheel cannot keep them.
pub(crate) fn is_record_or_signature(dist_info: &str, path: &str) -> bool {
    matches!(path.strip_prefix(dist_info), Some("/RECORD" | "/RECORD.jws" | "/RECORD.p7s"))
}

/// One row of RECORD. A field that the row lacks is empty.
pub(crate) struct RecordRow<'a> {
    pub(crate) path: &'a [u8],
    /// For example, `sha256=` and a digest in base64.
    hash: &'a [u8],
    /// In decimal.
    pub(crate) size: &'a [u8],
    /// The index of the file among the wheel's entries, or `None` if the wheel has no such file.
    pub(crate) entry_index: Option<usize>,
}

impl RecordRow<'_> {
    pub(crate) fn has_size(&self, size: u64) -> bool {
        self.size == size.to_string().as_bytes()
    }

    /// The decoded digest, if the row's hash is valid and uses `algorithm`.
    pub(crate) fn digest(&self, algorithm: &str) -> Option<Vec<u8>> {
        let base64 = str::from_utf8(self.hash).ok()?.strip_prefix(algorithm)?.strip_prefix('=')?;
        URL_SAFE_NO_PAD.decode(base64.trim_end_matches('=')).ok()
    }
}

/// Calls `visit` for each row of `record`. `entry_paths` are the paths of the wheel's entries, in order.
pub(crate) fn visit_rows<'a>(
    record: &[u8],
    entry_paths: impl Iterator<Item = &'a str>,
    mut visit: impl FnMut(RecordRow) -> Result<()>,
) -> Result<()> {
    let index_by_path: HashMap<&[u8], usize> =
        entry_paths.enumerate().map(|(index, path)| (path.as_bytes(), index)).collect();

    // The CSV parser stores an offset for each field of a row, so an endless row would fill the memory.
    let comma_count = memchr::memchr_iter(b',', record).count();
    ensure!(comma_count <= MAX_COMMAS, "its RECORD has more than {MAX_COMMAS} fields");

    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(record);
    let mut fields = csv::ByteRecord::new();
    while reader.read_byte_record(&mut fields)? {
        let [path, hash, size] = [0, 1, 2].map(|index| fields.get(index).unwrap_or_default());
        let entry_index = index_by_path
            .get(path)
            .or_else(|| index_by_path.get(with_forward_slashes(path).as_slice()))
            .copied();
        visit(RecordRow { path, hash, size, entry_index })?;
    }
    Ok(())
}

/// Some build backends on Windows write backslashes into RECORD.
fn with_forward_slashes(path: &[u8]) -> Vec<u8> {
    path.iter().map(|byte| if *byte == b'\\' { b'/' } else { *byte }).collect()
}

/// Builds the content of a new RECORD.
pub(crate) struct RecordWriter {
    csv: csv::Writer<Vec<u8>>,
}

impl RecordWriter {
    pub(crate) fn new() -> Self {
        Self { csv: csv::Writer::from_writer(Vec::new()) }
    }

    pub(crate) fn add_file(&mut self, path: &str, sha256: &Sha256Bytes, size: u64) -> Result<()> {
        let hash = format!("sha256={}", URL_SAFE_NO_PAD.encode(sha256));
        Ok(self.csv.write_record([path, &hash, &size.to_string()])?)
    }

    /// Adds RECORD's row for itself, which has no hash and no size, and returns the content.
    pub(crate) fn finish(mut self, record_path: &str) -> Result<Vec<u8>> {
        self.csv.write_record([record_path, "", ""])?;
        Ok(self.csv.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}
