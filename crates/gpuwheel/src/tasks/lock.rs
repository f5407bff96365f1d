//! `lock`: pins every tool of a build in `gpuwheel.lock`.

use gpuwheel_build::{Context, lock};
use gpuwheel_config::Layer;
use gpuwheel_model::Result;
use serde_json::json;

use crate::output::Console;

pub(super) fn run(project: &str, layers: &[Layer], context: &Context, console: &Console) -> Result<()> {
    let report = lock::run(context, project, layers)?;
    console.result(json!(report), &format!("{}\n", report.path));
    Ok(())
}
