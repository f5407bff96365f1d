//! Runs a command with its output going to the log, and leaves none of its processes running afterwards.

use std::{
    ffi::OsString,
    io::PipeWriter,
    process::ExitStatus,
    time::{Duration, Instant},
};

use anyhow::Context;
use camino::Utf8PathBuf;
use gpuwheel_model::{Result, text};

use crate::{
    Cancel, Log,
    tree::{self, ProcessTree},
};

/// How often the watcher is called and cancellation is checked.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The shortest time between two searches for processes that have left the command's session.
const MIN_TREE_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// A callback that is called several times a second with the process id of the running command.
/// If it returns an error, the command is terminated.
pub type Watcher<'a> = dyn FnMut(u32) -> Result<()> + 'a;

/// A program to run, with its arguments, working folder and environment.
pub struct Command {
    /// The program, followed by its arguments. No shell interprets them.
    pub argv: Vec<String>,
    /// The working folder.
    pub dir: Utf8PathBuf,
    /// The complete environment. Nothing is inherited from this process.
    pub env: Vec<(OsString, OsString)>,
}

impl Command {
    /// Runs the command until it exits, is cancelled, or `watcher` fails. In every case, all processes
    /// that it started are then terminated. An exit status that means failure is not an error.
    pub fn run(&self, log: &Log, cancel: &Cancel, watcher: &mut Watcher) -> Result<ExitStatus> {
        cancel.check()?;
        log.write_line(&format!("$ {}", text::command_line(&self.argv)))?;

        let (output_pipe, log_copier) = log.pipe()?;
        let child = self.start(output_pipe)?;
        let mut tree = ProcessTree::new(child.pids()[0])?;
        let wait_result = wait_for_exit(&child, &mut tree, cancel, watcher);

        tree.terminate();
        // Reap the child if it has only now been killed.
        child.try_wait()?;
        let copy_result = log_copier.finish();

        // The command's own error is more useful than one from writing the log, so it comes first.
        let status = wait_result?;
        copy_result?;
        Ok(status)
    }

    /// Starts the command. This process's end of `output_pipe` is closed on return, so that the log's
    /// reader sees the end of the output when the command's processes have exited.
    fn start(&self, output_pipe: PipeWriter) -> Result<duct::Handle> {
        let (program, args) = self.argv.split_first().context("the command is empty")?;
        let command = duct::cmd(program, args)
            .dir(&self.dir)
            .full_env(self.env.clone())
            .unchecked()
            .stdin_null()
            .stderr_to_stdout()
            .stdout_file(output_pipe)
            .before_spawn(|command| {
                tree::prepare_command(command);
                Ok(())
            });
        Ok(command.start().with_context(|| format!("cannot run {program}"))?)
    }
}

fn wait_for_exit(
    child: &duct::Handle,
    tree: &mut ProcessTree,
    cancel: &Cancel,
    watcher: &mut Watcher,
) -> Result<ExitStatus> {
    let pid = child.pids()[0];
    let mut next_refresh = Instant::now() + MIN_TREE_REFRESH_INTERVAL;
    loop {
        watcher(pid)?;
        let finished = child.wait_timeout(POLL_INTERVAL)?;
        cancel.check()?;
        if let Some(finished) = finished {
            return Ok(finished.status);
        }

        let refresh_start = Instant::now();
        if refresh_start >= next_refresh {
            tree.refresh();
            // A refresh takes longer on a machine with many processes. Spend at most a thousandth of
            // one CPU on it.
            next_refresh = refresh_start + MIN_TREE_REFRESH_INTERVAL.max(refresh_start.elapsed() * 1000);
        }
    }
}
