//! `test`: runs a project's tests on a wheel, in a new environment.

use gpuwheel_build::{
    Context,
    testing::{self, TestRequest},
};
use serde_json::json;

use super::TaskError;
use crate::{cli::pipeline::TestArgs, output::Console};

pub(super) fn run(options: &TestArgs, context: &Context, console: &Console) -> Result<(), TaskError> {
    let request = TestRequest {
        wheel: &options.wheel,
        project: options.project.as_deref(),
        commands: &options.command,
        axes: &options.axis,
        layers: &options.flags.layers()?,
    };
    let report = testing::run(context, &request)?;

    let mut rows = vec![vec!["Tests".to_owned(), "Result".to_owned()]];
    for run in &report.runs {
        rows.push(vec![run.title.clone(), if run.passed { "passed" } else { "failed" }.to_owned()]);
    }
    console.table(&rows);

    let json = json!(report);
    if let Some(failure) = report.failure {
        return Err(TaskError::with_partial_result(failure, json));
    }
    console.result(json, "");
    Ok(())
}
