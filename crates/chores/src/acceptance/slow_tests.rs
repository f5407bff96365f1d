//! The `slow-tests` check: every test marked `#[ignore]`, natively and then under Wine.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{gpuwheel_command::Gpuwheel, test_windows};

/// `--tests` leaves out the examples in documentation, where `ignore` marks code that is not meant to compile.
const ONLY_IGNORED_TESTS: [&str; 3] = ["--tests", "--", "--ignored"];

/// The tests build a gpuwheel of their own, so the one under test is not used.
pub(super) fn check(_: &Gpuwheel) -> Result<String> {
    let shell = Shell::new()?;
    shell.change_dir(gpuwheel_devkit::repository());

    // Both runs are long, so a failure of the first does not keep the second from reporting its own.
    let native = cmd!(shell, "cargo test --workspace --locked --no-fail-fast").args(ONLY_IGNORED_TESTS).run();
    let under_wine = test_windows::run(&shell, &ONLY_IGNORED_TESTS.map(String::from));

    if native.is_err()
        && let Err(wine_error) = &under_wine
    {
        eprintln!("the slow tests failed under Wine too: {wine_error:#}");
    }
    native.context("the slow tests failed on this system")?;
    under_wine.context("the slow tests failed under Wine")?;
    Ok("every slow test passes, natively and under Wine".to_owned())
}
