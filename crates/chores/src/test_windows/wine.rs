//! Builds Windows programs with MinGW and runs them under Wine.
//!
//! Wine's imitation of a Windows installation, called a prefix, is kept in the development cache.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use camino::Utf8Path;
use gpuwheel_devkit::cached_dir;
use gpuwheel_host::list_dir;
use gpuwheel_process::Cancel;
use xshell::{Cmd, Shell, cmd};

use super::{index_settings, wine_server::WineServer};
use crate::cross::CrossTarget;

const TARGET_TRIPLE: &str = "x86_64-pc-windows-gnu";
const MINGW_GCC: &str = "x86_64-w64-mingw32-gcc";
/// The source of a DLL that Rust's standard library imports and Wine 8 lacks.
const BCRYPT_DLL_SOURCE: &str = include_str!("../../data/bcryptprimitives.c");

/// A running Wine, which stops when this value is dropped.
pub(super) struct Wine<'a> {
    server: WineServer<'a>,
    target: CrossTarget<'a>,
    /// The variables that name the user's package index and certificates.
    index_env: BTreeMap<String, String>,
    /// Keeps other checkouts out of the prefix, because stopping the server would end their tests.
    _prefix_lock: File,
}

impl<'a> Wine<'a> {
    pub(super) fn start(shell: &'a Shell) -> Result<Self> {
        for program in ["wine", "wineserver", MINGW_GCC] {
            ensure!(
                which::which(program).is_ok(),
                "{program} is missing: install the packages wine, wine64 and gcc-mingw-w64-x86-64, \
                 as scripts/install-packages.sh does"
            );
        }
        let target = CrossTarget::install(shell, TARGET_TRIPLE)?;

        let wine_version = cmd!(shell, "wine --version").ignore_stderr().read()?;
        let prefix =
            cached_dir("wine", &[&wine_version, BCRYPT_DLL_SOURCE], |dir| create_prefix(shell, dir))?;
        let on_wait = || eprintln!("Waiting for other tests in {prefix}");
        let prefix_lock = gpuwheel_process::lock(&prefix.join("in-use.lock"), &Cancel::default(), on_wait)
            .map_err(anyhow::Error::msg)?;
        remove_leftover_temp_dirs(&prefix);

        let server = WineServer::start(shell, prefix)?;
        let index_env = index_settings::env_for_wine(shell);
        Ok(Self { server, target, index_env, _prefix_lock: prefix_lock })
    }

    /// Returns a Cargo command that compiles for Windows, and runs what it compiled under Wine.
    pub(super) fn cargo(&self, subcommand: &str) -> Cmd<'a> {
        let runner_script = gpuwheel_devkit::repository().join("crates/chores/wine-runner.sh");
        // A JSON list of strings is also valid TOML.
        let runner = serde_json::json!([runner_script]);
        let cargo =
            self.target.cargo(subcommand).arg(format!("--config=target.{TARGET_TRIPLE}.runner={runner}"));
        let mut cargo = self.server.add_wine_env(cargo);

        // Cargo must not see the Windows paths in these variables, so the script removes the prefix later.
        for (name, value) in &self.index_env {
            cargo = cargo.env(format!("UNDER_WINE_{name}"), value);
        }
        let names: Vec<&str> = self.index_env.keys().map(String::as_str).collect();
        cargo.env("UNDER_WINE", names.join(" "))
    }

    /// Returns a command that starts a Windows executable.
    pub(super) fn command(&self, executable: &Utf8Path) -> Cmd<'a> {
        self.server.command("wine").arg(executable).envs(&self.index_env)
    }
}

/// Runs a command that must succeed, with pipes as its standard streams, and prints its output.
///
/// Windows Python does not start under Wine if one of those streams is a file.
pub(super) fn run_with_pipes(command: Cmd) -> Result<()> {
    let command_line = command.to_string();
    eprintln!("$ {command_line}");

    let (mut reader, writer) = io::pipe()?;
    let mut child =
        Command::from(command).stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    let (copy_finished_sender, copy_finished) = mpsc::channel();
    thread::spawn(move || copy_finished_sender.send(io::copy(&mut reader, &mut io::stdout())));

    let status = child.wait()?;
    // The wait is limited because a process that a failed test left behind can keep the pipe open.
    let _ = copy_finished.recv_timeout(Duration::from_secs(5));

    ensure!(status.success(), "`{command_line}` failed with {status}");
    Ok(())
}

fn create_prefix(shell: &Shell, prefix: &Utf8Path) -> Result<()> {
    // Wine fills an empty prefix when it first starts there.
    let _server = WineServer::start(shell, prefix.to_owned())?;

    let dll = prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
    if !dll.exists() {
        cmd!(shell, "{MINGW_GCC} -shared -o {dll} -x c - -ladvapi32").stdin(BCRYPT_DLL_SOURCE).run()?;
    }
    Ok(())
}

/// Removes the temporary folders of earlier runs.
///
/// A test cannot remove its folder while another test is running a hard link to an executable in it.
fn remove_leftover_temp_dirs(prefix: &Utf8Path) {
    for user_dir in list_dir(prefix.join("drive_c/users")) {
        for leftover in list_dir(user_dir.join("Temp")) {
            let _ = std::fs::remove_dir_all(leftover);
        }
    }
}
