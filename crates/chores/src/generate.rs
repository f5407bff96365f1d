//! `cargo xtask generate`: rewrites the JSON schema and the option reference from gpuwheel's command line.

use anyhow::Result;
use xshell::{Shell, cmd};

/// Runs the tests that check those files, in the mode in which they write the files instead.
///
/// The generator lives in tests so that gpuwheel itself does not carry it.
pub(crate) fn run(shell: &Shell) -> Result<()> {
    let tests = cmd!(shell, "cargo test --locked --package gpuwheel --lib cli::generated");
    tests.env("REFRESH_GENERATED_FILES", "1").run()?;
    Ok(())
}
