//! Reads the log in which the fake tools record their calls.

use anyhow::Result;
use camino::Utf8Path;

/// The environment variable that names the log file. Each call appends its command line to that file,
/// as one JSON array on one line.
pub const LOG_VARIABLE: &str = "FAKE_TOOL_LOG";

/// Returns the command lines in a log, each with the program first. A log that does not exist has none.
pub fn logged_calls(log: &Utf8Path) -> Result<Vec<Vec<String>>> {
    if !log.exists() {
        return Ok(Vec::new());
    }

    let mut calls = Vec::new();
    for line in fs_err::read_to_string(log)?.lines() {
        calls.push(serde_json::from_str(line)?);
    }
    Ok(calls)
}
