//! `verify`: checks that a wheel is fit to publish, without running any of its code.

use camino::Utf8Path;
use gpuwheel_build::{Context, verify};
use gpuwheel_config::Layer;
use gpuwheel_model::Result;
use serde_json::json;

use super::TaskError;
use crate::output::Console;

pub(super) fn run(
    wheel: &Utf8Path,
    torch_wheel: Option<&Utf8Path>,
    layers: &[Layer],
    context: &Context,
    console: &Console,
) -> Result<(), TaskError> {
    let report = verify::run(context, wheel, torch_wheel, layers)?;
    let passed = match report.outcome {
        Ok(passed) => passed,
        Err(failure) => {
            return Err(TaskError::with_partial_result(failure, json!({ "coverage": report.coverage })));
        }
    };

    let mut text = format!("{wheel}: {}", passed.verdict);
    if let Some(version) = &passed.torch {
        text += &format!("; torch {version} has its symbols");
    }
    let mut json = json!(passed);
    json["path"] = json!(wheel);
    json["coverage"] = json!(report.coverage);
    json["problems"] = json!([]);
    console.result(json, &format!("{text}\n"));
    Ok(())
}
