//! `env`: prints the variables that make pip and cmake work in a shell.

use gpuwheel_build::{Context, develop};
use gpuwheel_config::Layer;
use gpuwheel_model::{Os, Result};
use serde_json::json;

use crate::{
    cli::Shell,
    output::{Console, shell},
};

pub(super) fn run(
    project: Option<&str>,
    syntax: Shell,
    layers: &[Layer],
    context: &Context,
    console: &Console,
) -> Result<()> {
    let changes = develop::shell_changes(context, project, layers)?;
    let script = shell::script(syntax, Os::CURRENT, &changes.env, &changes.unset)?;
    console.result_with_secrets(json!(changes), &script);
    Ok(())
}
