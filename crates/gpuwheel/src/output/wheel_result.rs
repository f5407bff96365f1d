//! The result of a task that writes one new wheel.

use gpuwheel_model::size::human;
use gpuwheel_wheel::WrittenArchive;
use serde_json::{Value, json};

use super::console::Console;

/// `json` holds any further keys of the task's result.
pub(crate) fn print(
    console: &Console,
    WrittenArchive { path, sha256, size_bytes }: &WrittenArchive,
    mut json: Value,
) {
    console.note("wheel", &format!("{path} ({})\nsha256 {sha256}", human(*size_bytes)));
    json["wheels"] = json!([{ "path": path, "sha256": sha256 }]);
    console.result(json, &format!("{path}\n"));
}
