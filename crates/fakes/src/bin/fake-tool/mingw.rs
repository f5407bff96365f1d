//! Runs the MinGW programs that do the fake tools' real work.

use std::{env, process::Command};

use anyhow::{Context, Result, ensure};
use gpuwheel_fakes::{Toolset, ToolsetTarget};

use crate::files::ascii_path;

/// Prepares a command for a MinGW program, such as `gcc` or `ar`.
pub(crate) fn command(toolset: &Toolset, program: &str) -> Result<Command> {
    let bin_dir = toolset.gcc.parent().context("gcc has no folder")?;
    let mut command = Command::new(bin_dir.join(format!("{program}.exe")));

    // gcc's helper programs find their DLLs through PATH.
    command.env("PATH", bin_dir);
    // The fakes parse gcc's messages, so those must not be translated.
    command.env("LC_ALL", "C");
    let temp_dir = ascii_path(&env::temp_dir().to_string_lossy());
    for variable in ["TMP", "TEMP", "TMPDIR"] {
        command.env(variable, &temp_dir);
    }
    Ok(command)
}

/// Fails unless MinGW can generate code for the toolset's target.
pub(crate) fn ensure_target_is_supported(toolset: &Toolset) -> Result<()> {
    ensure!(toolset.target == ToolsetTarget::X64, "the fakes make code for x64 only");
    Ok(())
}
