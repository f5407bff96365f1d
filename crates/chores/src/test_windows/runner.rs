//! Hides whether Windows programs run natively or under Wine.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use xshell::{Cmd, Shell, cmd};

use super::{
    wine::{self, Wine},
    wine_path::to_wine_path,
};

/// A way to build and run Windows programs.
pub(super) enum WindowsRunner<'a> {
    Native(&'a Shell),
    Wine(Wine<'a>),
}

impl<'a> WindowsRunner<'a> {
    /// Starts Wine, unless this system is Windows.
    pub(super) fn start(shell: &'a Shell) -> Result<Self> {
        if cfg!(windows) {
            return Ok(Self::Native(shell));
        }
        Ok(Self::Wine(Wine::start(shell)?))
    }

    /// Returns a Cargo command that compiles for Windows.
    pub(super) fn cargo(&self, subcommand: &str) -> Cmd<'_> {
        match self {
            Self::Native(shell) => cmd!(shell, "cargo {subcommand} --locked"),
            Self::Wine(wine) => wine.cargo(subcommand),
        }
    }

    /// Returns a command that starts a Windows executable.
    pub(super) fn command(&self, executable: &Utf8Path) -> Cmd<'_> {
        match self {
            Self::Native(shell) => shell.cmd(executable),
            Self::Wine(wine) => wine.command(executable),
        }
    }

    /// Runs a command from [`Self::cargo`] or [`Self::command`], which must succeed.
    pub(super) fn run(&self, command: Cmd) -> Result<()> {
        match self {
            Self::Native(_) => Ok(command.run()?),
            Self::Wine(_) => wine::run_with_pipes(command),
        }
    }

    /// Spells one of this system's absolute paths as Windows programs see it.
    pub(super) fn windows_path(&self, path: &Utf8Path) -> Utf8PathBuf {
        match self {
            Self::Native(_) => path.as_str().replace('/', r"\").into(),
            Self::Wine(_) => to_wine_path(path.as_str()).into(),
        }
    }
}
