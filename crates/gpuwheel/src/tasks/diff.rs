//! `diff`: shows how two wheels differ, and how the inputs of their builds differed.

use std::collections::BTreeSet;

use camino::Utf8Path;
use gpuwheel_build::{Context, record, settings};
use gpuwheel_config::Layer;
use gpuwheel_host::{Cache, read_text};
use gpuwheel_model::{Cause, Failure, Result, digest};
use gpuwheel_wheel::Difference;
use serde_json::{Value, json};

use super::TaskError;
use crate::output::Console;

/// The message lists at most this many differences. The JSON result lists all of them.
const MAX_DIFFERENCES_SHOWN: usize = 40;

/// Fails if the wheels differ.
pub(super) fn run(
    [first_wheel, second_wheel]: [&Utf8Path; 2],
    layers: &[Layer],
    context: &Context,
    console: &Console,
) -> Result<(), TaskError> {
    let cache = Cache::new(settings::without_files(context, layers)?.cache_dir);
    let differences = gpuwheel_wheel::diff(first_wheel, second_wheel)?;
    if differences.is_empty() {
        let sha256 = digest::of_file(first_wheel)?;
        let result = json!({ "sha256": sha256, "differences": [], "inputs": [] });
        console.result(result, &format!("the same bytes: sha256 {sha256}\n"));
        return Ok(());
    }

    let mut input_differences = Vec::new();
    if let Some(first_record) = find_build_record(first_wheel, &cache)
        && let Some(second_record) = find_build_record(second_wheel, &cache)
    {
        input_differences = diff_json("", &first_record["inputs"], &second_record["inputs"]);
    }

    let failure = Failure::new(
        Cause::WheelsDiffer,
        failure_message(&differences, &input_differences),
        "Build both with --reproducible and --locked. What still differs then, the project itself writes.",
    );
    let partial_result = json!({ "differences": differences, "inputs": input_differences });
    Err(TaskError::with_partial_result(failure, partial_result))
}

fn failure_message(differences: &[Difference], input_differences: &[String]) -> String {
    let mut message = "the wheels differ:".to_owned();
    for difference in differences.iter().take(MAX_DIFFERENCES_SHOWN) {
        message += &format!("\n  {}", describe_difference(difference));
    }
    if differences.len() > MAX_DIFFERENCES_SHOWN {
        message += &format!("\n  and {} more, which --json lists", differences.len() - MAX_DIFFERENCES_SHOWN);
    }
    if !input_differences.is_empty() {
        message += &format!("\nand so did their builds:\n  {}", input_differences.join("\n  "));
    }
    message
}

/// Formats a difference as `PATH: section NAME: DETAIL`, leaving out the parts that it lacks.
fn describe_difference(difference: &Difference) -> String {
    let mut line = String::new();
    if let Some(path) = &difference.path {
        line += &format!("{path}: ");
    }
    if let Some(section) = &difference.section {
        line += &format!("section {section}: ");
    }
    line + &difference.detail
}

/// Looks for the record of the build that made `wheel`, first beside the wheel and then in the cache.
fn find_build_record(wheel: &Utf8Path, cache: &Cache) -> Option<Value> {
    let sha256 = digest::of_file(wheel).ok()?;
    for path in [record::path_in_dir(wheel.parent()?, wheel), record::path_in_cache(cache, &sha256)] {
        // The hash rules out the record of another build that made a wheel of the same name.
        if let Ok(content) = read_text(&path)
            && let Ok(record) = serde_json::from_str::<Value>(&content)
            && record["outputs"]["sha256"] == sha256
        {
            return Some(record);
        }
    }
    None
}

/// Returns one line for each nested value that differs. `key_path` names the two values, as in `python.version`.
fn diff_json(key_path: &str, first: &Value, second: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    if let (Value::Object(first_fields), Value::Object(second_fields)) = (first, second) {
        let keys: BTreeSet<_> = first_fields.keys().chain(second_fields.keys()).collect();
        for key in keys {
            let nested_path = format!("{key_path}.{key}");
            lines.extend(diff_json(nested_path.trim_start_matches('.'), &first[key], &second[key]));
        }
    } else if first != second {
        lines.push(format!("{key_path}: {first} against {second}"));
    }
    lines
}
