//! Fetches what a plan needs into the cache. It never changes the user's toolkit,
//! Python environment or sources, except when asked to install.

mod compiler;
mod complaint;
mod environment;
mod install;
mod manifest;
mod manylinux;
mod need;
mod network;
mod packing;
mod pins;
mod siblings;
pub mod source;
mod store;
mod toolchain_digest;
mod uv;
mod view;
mod work;

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashSet,
};

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
pub use environment::{packages_in, python_in, site_dirs};
use gpuwheel_host::{Cache, Variables, python::Python};
use gpuwheel_model::{Cause, Failure, Sibling};
use gpuwheel_plan::lock::Part;
use gpuwheel_run::{Command, Log};
pub use install::{KeptTorch, is_in_uvs_cache};
pub use work::WorkDir;

/// How many of a failed tool's last lines are shown.
const COMPLAINT_LINES: usize = 12;

pub struct Provisioner<'a> {
    pub cache: &'a Cache,
    pub log: &'a Log,
    /// Runs the installers, and is the interpreter that packages are chosen for.
    pub python: Option<&'a Python>,
    pub variables: &'a Variables,
    pub offline: bool,
    /// A mirror of conda-forge.
    pub conda_channel: Option<&'a str>,
    /// The lock file's build requirements, in a locked build.
    pub build_pins: Option<&'a Part>,
    /// Wheels that take the place of published ones.
    pub siblings: &'a [Sibling],
    pub on_wait: &'a dyn OnWait,
    pub found: &'a Found,
}

/// Told why the user has to wait.
pub trait OnWait {
    /// Another process holds something that is needed.
    fn waiting_for(&self, what: &str);
    /// The entry that holds `file` is being made again.
    fn damaged(&self, file: &Utf8Path);
}

/// What a provisioner looks up at most once, and only if it has to fetch something.
#[derive(Default)]
pub struct Found {
    network: OnceCell<network::Network>,
    uv: OnceCell<Utf8PathBuf>,
    /// The entries whose files have been checked.
    intact: RefCell<HashSet<Utf8PathBuf>>,
    /// Set while a damaged entry is made again.
    downloads_afresh: Cell<bool>,
}

impl Provisioner<'_> {
    pub fn python(&self) -> Result<&Python, Failure> {
        let remedy = "Install one, or give an interpreter's path to --python.";
        self.python.ok_or_else(|| Failure::new(Cause::MissingTool, "found no working Python", remedy))
    }

    /// Runs a tool away from any project's configuration, and reports its complaint if it fails.
    pub fn run(&self, goal: &str, words: &[&str], variables: &Variables) -> Result<()> {
        let tail = self.log.tail()?;
        let words = words.iter().map(|word| (*word).to_owned()).collect();
        let command = Command { words, dir: self.cache.root.clone(), env: variables.for_child() };
        if command.run(self.log, &mut |_| Ok(()))?.success() {
            return Ok(());
        }
        let mut lines = Vec::new();
        tail.finish(|line| {
            // A resolver gives its verdict first, and may then reason at length.
            if lines.len() == COMPLAINT_LINES {
                let is_verdict = |line: &String| line.contains("No solution found");
                lines.remove(usize::from(lines.first().is_some_and(is_verdict)));
            }
            lines.push(format!("\n  {}", &line[..line.floor_char_boundary(400)]));
        })?;
        let complaint: String =
            lines.into_iter().filter(|line| !line.trim_start().starts_with("$ ")).collect();
        let (cause, remedy) = complaint::diagnose(&complaint, self.offline);
        bail!(Failure::new(cause, format!("cannot {goal}:{complaint}"), remedy))
    }
}

/// Replaces the remedy of a tool that failed, where the caller knows a better one.
pub fn reword(error: anyhow::Error, change: impl FnOnce(Failure) -> Failure) -> anyhow::Error {
    match error.downcast::<Failure>() {
        Ok(failure) if [Cause::DownloadFailed, Cause::RequirementConflict].contains(&failure.cause) => {
            change(failure).into()
        }
        Ok(failure) => failure.into(),
        Err(other) => other,
    }
}
