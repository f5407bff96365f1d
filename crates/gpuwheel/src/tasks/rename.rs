//! `rename`: changes a wheel's name, version, tags or dependencies.

use camino::Utf8Path;
use gpuwheel_build::{Context, rename};
use gpuwheel_config::Layer;
use gpuwheel_model::Result;
use serde_json::json;

use crate::output::{Console, wheel_result};

pub(super) fn run(
    wheel: &Utf8Path,
    out: &Utf8Path,
    layers: &[Layer],
    context: &Context,
    console: &Console,
) -> Result<()> {
    let renamed = rename::run(context, wheel, out, layers)?;
    wheel_result::print(console, &renamed, json!({}));
    Ok(())
}
