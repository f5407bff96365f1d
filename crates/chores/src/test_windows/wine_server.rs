//! Starts and stops `wineserver`, the process that plays the Windows kernel for one Wine prefix.

use std::{
    fs::File,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use camino::Utf8PathBuf;
use xshell::{Cmd, Shell};

/// A running server, which is stopped when this value is dropped.
pub(super) struct WineServer<'a> {
    shell: &'a Shell,
    prefix: Utf8PathBuf,
}

impl<'a> WineServer<'a> {
    /// Starts a server for `prefix`, in place of any that an interrupted run left there.
    pub(super) fn start(shell: &'a Shell, prefix: Utf8PathBuf) -> Result<Self> {
        let server = Self { shell, prefix };
        server.stop();

        // After Ctrl-C nothing stops the server, so it is told to exit after 600 idle seconds.
        server.run_with_log_file(server.command("wineserver").arg("-p600"))?;
        server.run_with_log_file(server.command("wine").arg("wineboot"))?;
        Ok(server)
    }

    /// Returns a command for one of Wine's own programs, which will use this server.
    pub(super) fn command(&self, program: &str) -> Cmd<'a> {
        self.add_wine_env(self.shell.cmd(program))
    }

    /// Makes every Wine process that `command` starts use this server, quietly.
    pub(super) fn add_wine_env(&self, command: Cmd<'a>) -> Cmd<'a> {
        command
            .env("WINEPREFIX", &self.prefix)
            .env("WINEDEBUG", "-all")
            .env("LC_ALL", "C.UTF-8")
            // Wine must not offer to download Mono or Gecko, or add menu entries to the desktop.
            .env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=")
            // Without a display, a crash opens no window.
            .env_remove("DISPLAY")
    }

    /// Runs a command that leaves processes in the background. They would hold a pipe open for ever,
    /// so the output goes to a file.
    fn run_with_log_file(&self, command: Cmd) -> Result<()> {
        let command_line = command.to_string();
        let log_path = self.prefix.join("start.log");
        let log = File::create(&log_path)?;

        let status =
            Command::from(command).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).status()?;
        ensure!(status.success(), "`{command_line}` failed:\n{}", fs_err::read_to_string(log_path)?);
        Ok(())
    }

    fn stop(&self) {
        // The command fails if no server is running, which is fine.
        let _ = self.command("wineserver").arg("-k").output();
    }
}

impl Drop for WineServer<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
