//! Runs gpuwheel's tasks as a user would: in a process of their own.

use std::{collections::BTreeMap, time::UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::temp_dir::TempDir;

/// Setting this variable to a new value makes every lookup in the object cache miss,
/// because variables that begin with `NVCC_` are part of an object's cache key.
pub(crate) const CACHE_SALT_VARIABLE: &str = "NVCC_SALT";

/// The gpuwheel under test.
pub(crate) struct Gpuwheel<'a> {
    pub(crate) shell: &'a Shell,
    /// A private copy of xtask, named `gpuwheel`.
    pub(crate) executable: Utf8PathBuf,
    cache_dir: Utf8PathBuf,
    _executable_dir: TempDir,
}

impl<'a> Gpuwheel<'a> {
    /// Copies the xtask executable, because Cargo may replace the original during a long chore.
    pub(crate) fn copy_of(shell: &'a Shell, xtask: &Utf8Path) -> Result<Self> {
        let executable_dir = TempDir::new()?;
        let executable = executable_dir.path().join("gpuwheel");
        fs_err::copy(xtask, &executable)?;

        let cache_dir = gpuwheel_devkit::cache_dir()?;
        Ok(Self { shell, executable, cache_dir, _executable_dir: executable_dir })
    }

    /// Returns the command `gpuwheel ARGS --json`, which uses the development cache.
    pub(crate) fn command(&self, args: &[&str]) -> Cmd<'a> {
        let executable = &self.executable;
        cmd!(self.shell, "{executable} {args...} --json").env("GPUWHEEL_CACHE_DIR", &self.cache_dir).quiet()
    }

    /// Returns a command that stores objects in the object cache but finds none there.
    pub(crate) fn command_with_cold_cache(&self, args: &[&str]) -> Cmd<'a> {
        self.command(args).env(CACHE_SALT_VARIABLE, unique_name())
    }

    /// Forgets every project's fixes and compile costs. `cache clean` would refuse, because the development cache also
    /// holds the tests' own tools.
    pub(crate) fn forget_history(&self) -> Result<()> {
        Ok(self.shell.remove_path(self.cache_dir.join("history"))?)
    }

    /// Runs a task that must succeed, and returns its JSON report.
    pub(crate) fn run(&self, args: &[&str]) -> Result<Value> {
        let stdout = self.command(args).ignore_status().read()?;
        let report: Value = serde_json::from_str(&stdout)?;
        ensure!(report["error"].is_null(), "gpuwheel {} failed: {}", args[0], report["error"]["message"]);
        Ok(report)
    }

    /// Returns the environment variables that `gpuwheel env` exports for a project and its options.
    pub(crate) fn build_env(&self, project_and_options: &[&str]) -> Result<BTreeMap<String, String>> {
        let mut report = self.run(&[&["env"], project_and_options].concat())?;
        Ok(serde_json::from_value(report["env"].take())?)
    }
}

/// Returns the path of the first wheel in a task's JSON report.
pub(crate) fn reported_wheel(report: &Value) -> Result<&Utf8Path> {
    report["wheels"][0]["path"].as_str().map(Utf8Path::new).context("no wheel was reported")
}

/// Returns a new name on every call, which is valid for a folder and for a Python project.
pub(crate) fn unique_name() -> String {
    format!("run{}", UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos())
}
