//! `inspect`: shows what a wheel or a binary holds.

use camino::Utf8Path;
use gpuwheel_model::Result;

use crate::output::{Console, contents, describe};

pub(super) fn run(file: &Utf8Path, console: &Console) -> Result<()> {
    let inspection = gpuwheel_wheel::inspect(file)?;
    console.result(serde_json::to_value(&inspection)?, &describe::table(&contents::rows(&inspection)));
    Ok(())
}
