//! `cargo xtask test-windows`: runs the tests as Windows programs, natively or under Wine.

mod index_settings;
mod kit;
mod runner;
mod wine;
mod wine_path;
mod wine_server;

use anyhow::{Context, Result, ensure};
use camino::Utf8PathBuf;
use gpuwheel_fakes::TestKit;
use xshell::Shell;

use self::runner::WindowsRunner;
use crate::cargo_messages::first_executable;

/// Runs `cargo test` for Windows, on the whole workspace unless `cargo_args` names a package.
pub(crate) fn run(shell: &Shell, cargo_args: &[String]) -> Result<()> {
    ensure!(cfg!(any(windows, target_os = "linux")), "Windows tests run on Windows, or on Linux under Wine");
    let runner = WindowsRunner::start(shell)?;
    let fake_tools = build_fake_tools(&runner)?;
    let kit = kit::prepare(&runner, &fake_tools)?;

    let mut tests = runner.cargo("test");
    let names_package = cargo_args.iter().any(|arg| arg.starts_with("-p") || arg.starts_with("--package"));
    if !names_package {
        tests = tests.arg("--workspace");
    }
    let tests = tests
        .arg("--no-fail-fast")
        .args(cargo_args)
        .env(TestKit::VARIABLE, serde_json::to_string(&kit)?)
        // Without this, snapshot tests would ask Cargo for the root, and they cannot run Cargo under Wine.
        .env("INSTA_WORKSPACE_ROOT", runner.windows_path(&gpuwheel_devkit::repository()));
    runner.run(tests)
}

/// Builds the one executable that imitates Visual Studio's tools and further CUDA toolkits.
fn build_fake_tools(runner: &WindowsRunner) -> Result<Utf8PathBuf> {
    // With `--workspace`, dependencies get the same features as in the tests, and so are compiled only once.
    let options = ["--workspace", "--bin", "fake-tool", "--message-format=json-render-diagnostics"];
    let messages = runner.cargo("build").args(options).read()?;
    first_executable(&messages).context("Cargo named no executable for the fakes")
}
