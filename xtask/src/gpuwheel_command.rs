//! Runs gpuwheel's tasks as a user would: in a process of their own.

use std::{collections::BTreeMap, env};

use anyhow::{Result, ensure};
use camino::Utf8PathBuf;
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

pub(crate) struct Gpuwheel<'a> {
    pub(crate) shell: &'a Shell,
    pub(crate) program: Utf8PathBuf,
    cache: Utf8PathBuf,
    _copy_dir: tempfile::TempDir,
}

impl<'a> Gpuwheel<'a> {
    /// Takes a copy of this program, which Cargo may replace during a long chore.
    pub(crate) fn new(shell: &'a Shell) -> Result<Self> {
        let copy_dir = tempfile::tempdir()?;
        let program = Utf8PathBuf::try_from(copy_dir.path().join("gpuwheel"))?;
        fs_err::copy(env::current_exe()?, &program)?;
        Ok(Self { shell, program, cache: gpuwheel_devkit::cache_dir()?, _copy_dir: copy_dir })
    }

    pub(crate) fn command(&self, args: &[&str]) -> Cmd<'a> {
        let program = &self.program;
        cmd!(self.shell, "{program} {args...} --json").env("GPUWHEEL_CACHE_DIR", &self.cache).quiet()
    }

    pub(crate) fn json(&self, args: &[&str]) -> Result<Value> {
        let answer: Value = serde_json::from_str(&self.command(args).ignore_status().read()?)?;
        ensure!(answer["error"].is_null(), "gpuwheel {} failed: {}", args[0], answer["error"]["message"]);
        Ok(answer)
    }

    /// What `env` would export for a project and its options.
    pub(crate) fn variables(&self, project_and_options: &[&str]) -> Result<BTreeMap<String, String>> {
        Ok(serde_json::from_value(self.json(&[&["env"], project_and_options].concat())?["env"].take())?)
    }
}

/// The entries of `all` that `names` asks for; with no names, every one.
pub(crate) fn select<'a, T>(all: &'a [T], name_of: fn(&T) -> &str, names: &[String]) -> Result<Vec<&'a T>> {
    let known: Vec<_> = all.iter().map(name_of).collect();
    for name in names {
        ensure!(known.contains(&name.as_str()), "`{name}` is not one of {}", known.join(", "));
    }
    Ok(all.iter().filter(|it| names.is_empty() || names.iter().any(|name| name == name_of(it))).collect())
}
