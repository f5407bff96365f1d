//! Reads what Cargo prints under `--message-format=json`: one JSON object on each line.

use camino::Utf8PathBuf;
use serde_json::Value;

/// Returns the path of the first executable that Cargo says it built.
pub(crate) fn first_executable(messages: &str) -> Option<Utf8PathBuf> {
    messages.lines().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(Utf8PathBuf::from)
    })
}
