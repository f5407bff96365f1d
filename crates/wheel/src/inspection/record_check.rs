//! Compares a wheel's RECORD with the files that the wheel really contains.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
};

use anyhow::Result;
use sha2::{Digest, Sha384, Sha512};

use crate::{
    reader::{Wheel, WheelEntry},
    record::{self, RecordRow, Sha256Bytes, is_record_or_signature},
};

/// The most errors to collect about wrong rows, and again about missing rows.
/// More would tell the user nothing.
const MAX_ERRORS: usize = 1000;

/// Describes each way in which RECORD disagrees with the files. The map must have a hash for every entry.
pub(super) fn find_record_errors(
    wheel: &Wheel,
    sha256_by_entry_index: &BTreeMap<usize, Sha256Bytes>,
) -> Result<Vec<String>> {
    let Some(record) = wheel.read_record()? else { return Ok(vec!["it is missing".to_owned()]) };
    let entries = wheel.entries();
    let mut is_listed = vec![false; entries.len()];
    let mut errors = Vec::new();

    record::visit_rows(&record, wheel.entry_paths(), |row| {
        let path = String::from_utf8_lossy(row.path);
        let problem = match row.entry_index {
            // Some build backends list folders.
            None if path.is_empty() || path.ends_with('/') => None,
            None => Some("is listed, but is not in the wheel"),
            Some(_) if is_record_or_signature(wheel.dist_info(), &path) => None,
            Some(index) => {
                is_listed[index] = true;
                find_row_problem(&row, wheel, &entries[index], &sha256_by_entry_index[&index])?
            }
        };
        if let Some(problem) = problem
            && errors.len() < MAX_ERRORS
        {
            errors.push(format!("{path} {problem}"));
        }
        Ok(())
    })?;

    let unlisted_files = wheel
        .entry_paths()
        .enumerate()
        .filter(|(index, path)| !is_listed[*index] && !is_record_or_signature(wheel.dist_info(), path));
    for (_, path) in unlisted_files.take(MAX_ERRORS) {
        errors.push(format!("{path} is not listed"));
    }
    Ok(errors)
}

/// Says how `row` disagrees with `entry`, in words that follow the file's path.
fn find_row_problem(
    row: &RecordRow,
    wheel: &Wheel,
    entry: &WheelEntry,
    entry_sha256: &Sha256Bytes,
) -> Result<Option<&'static str>> {
    let hash_matches = if let Some(recorded) = row.digest("sha256") {
        recorded == entry_sha256
    } else if let Some(recorded) = row.digest("sha384") {
        recorded == hash_entry::<Sha384>(wheel, entry)?
    } else if let Some(recorded) = row.digest("sha512") {
        recorded == hash_entry::<Sha512>(wheel, entry)?
    } else {
        return Ok(Some("has no SHA-256 or stronger hash"));
    };

    if !hash_matches {
        return Ok(Some("has another hash"));
    }
    if !row.size.is_empty() && !row.has_size(entry.size()) {
        return Ok(Some("has another size"));
    }
    Ok(None)
}

fn hash_entry<Hasher: Digest>(wheel: &Wheel, entry: &WheelEntry) -> Result<Vec<u8>> {
    let mut content = BufReader::new(wheel.read(entry));
    let mut hasher = Hasher::new();
    loop {
        let chunk = content.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hasher.finalize().to_vec());
        }
        hasher.update(chunk);
        let length = chunk.len();
        content.consume(length);
    }
}
