//! `cargo xtask check-targets`: type-checks and lints the code that only Windows and macOS compile.

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::cross::CrossTarget;

const TARGET_TRIPLES: [&str; 2] = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"];

/// Runs clippy for every target, even after one has failed.
pub(crate) fn run(shell: &Shell) -> Result<()> {
    let mut failed = Vec::new();
    for triple in TARGET_TRIPLES {
        let clippy = CrossTarget::install(shell, triple)?.cargo("clippy");
        if clippy.args(["--workspace", "--all-targets", "--", "-D", "warnings"]).run().is_err() {
            failed.push(triple);
        }
    }

    ensure!(failed.is_empty(), "clippy failed for {}", failed.join(" and "));
    Ok(())
}
