//! Runs Cargo for another system, after providing Rust's standard library for that system.

use std::path::PathBuf;

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use gpuwheel_devkit::from_conda;
use xshell::{Cmd, Shell, cmd};

/// A Rust target that Cargo is ready to compile for.
pub(crate) struct CrossTarget<'a> {
    shell: &'a Shell,
    triple: &'static str,
    /// The source of the standard library, if rustup could not install a compiled one.
    std_source: Option<Utf8PathBuf>,
}

impl<'a> CrossTarget<'a> {
    /// Installs the target with rustup or, failing that, fetches the standard library's source.
    pub(crate) fn install(shell: &'a Shell, triple: &'static str) -> Result<Self> {
        if cmd!(shell, "rustup target add {triple}").quiet().output().is_ok() {
            return Ok(Self { shell, triple, std_source: None });
        }

        eprintln!(
            "rustup cannot add {triple}, so its standard library is compiled from conda-forge's source"
        );
        Ok(Self { shell, triple, std_source: Some(fetch_std_source(shell)?) })
    }

    /// Returns a Cargo command for this target, such as `cargo clippy --locked --target TRIPLE`.
    pub(crate) fn cargo(&self, subcommand: &str) -> Cmd<'a> {
        let triple = self.triple;
        let cargo = cmd!(self.shell, "cargo {subcommand} --locked --target {triple}");
        let Some(std_source) = &self.std_source else {
            return cargo;
        };

        // `-Zbuild-std` is unstable, and RUSTC_BOOTSTRAP allows it on a stable toolchain.
        cargo
            .arg("-Zbuild-std")
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", std_source)
            .env("CARGO_TARGET_DIR", self.build_std_target_dir())
    }

    /// Returns the target folder for builds that set RUSTC_BOOTSTRAP.
    ///
    /// The build script of proc-macro2 watches that variable. In a folder shared with native builds,
    /// each kind of build would recompile the derive macros, and so the whole workspace, after the other.
    fn build_std_target_dir(&self) -> PathBuf {
        let native_dir = self.shell.var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
        self.shell.current_dir().join(native_dir).join("build-std")
    }
}

/// Fetches the source of this rustc's standard library from conda-forge, and returns its folder.
fn fetch_std_source(shell: &Shell) -> Result<Utf8PathBuf> {
    let rustc_banner = cmd!(shell, "rustc --version").read()?;
    let rustc_version = rustc_banner.split(' ').nth(1).context("rustc names no version")?;

    let bin_dir = from_conda(&[&format!("rust-src={rustc_version}")])?;
    Ok(bin_dir.with_file_name("lib").join("rustlib/src/rust/library"))
}
