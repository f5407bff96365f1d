//! Reads files that a user wrote, such as `pyproject.toml`. A missing file counts as empty.

use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, Result, size, text};
use serde::de::DeserializeOwned;

const MAX_FILE_BYTES: u64 = 16 * size::MIB;

/// Reads a text file in any encoding. Use this for files that are only searched for words.
pub fn read_text(path: &Utf8Path) -> Result<String> {
    Ok(text::decode(&read_bytes(path)?))
}

/// Reads and parses a TOML file, which must be UTF-8.
pub fn read_toml_or_empty<T: DeserializeOwned>(path: &Utf8Path) -> Result<T> {
    let content = String::from_utf8(read_bytes(path)?).map_err(|error| invalid_toml(path, &error))?;
    toml::from_str(text::without_bom(&content)).map_err(|error| invalid_toml(path, &error))
}

fn invalid_toml(path: &Utf8Path, error: &dyn std::error::Error) -> Failure {
    let message = format!("cannot read {path}: {}", error.to_string().trim_end());
    Failure::new(Cause::BadConfig, message, "Correct that place, and save the file as UTF-8 TOML.")
}

fn read_bytes(path: &Utf8Path) -> Result<Vec<u8>> {
    let file_bytes = match path.metadata() {
        Ok(metadata) if metadata.is_file() => metadata.len(),
        _ => return Ok(Vec::new()),
    };
    if file_bytes > MAX_FILE_BYTES {
        let message = format!("{path} is larger than {}", size::human(MAX_FILE_BYTES));
        return Err(Failure::new(Cause::BadInput, message, "Check that it is the file you meant."));
    }
    Ok(fs_err::read(path)?)
}
