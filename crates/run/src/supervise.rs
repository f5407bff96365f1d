//! Runs a command into the log, and leaves none of its processes behind.

use std::{
    ffi::OsString,
    process::ExitStatus,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use gpuwheel_model::text;

use crate::{
    Log, interrupt,
    tree::{self, Tree},
};

const TICK: Duration = Duration::from_millis(100);
/// How often to look for processes that leave the session.
const RECOUNT: Duration = Duration::from_secs(1);

/// Called several times a second with the id of the running command. An error ends the command.
pub type Watcher<'a> = dyn FnMut(u32) -> Result<()> + 'a;

pub struct Command {
    /// The program, then its arguments. No shell sees them.
    pub words: Vec<String>,
    pub dir: Utf8PathBuf,
    pub env: Vec<(OsString, OsString)>,
}

impl Command {
    pub fn run(&self, log: &Log, watcher: &mut Watcher) -> Result<ExitStatus> {
        interrupt::check()?;
        log.write_line(&format!("$ {}", text::command_line(&self.words)))?;
        let (program, args) = self.words.split_first().context("the command is empty")?;
        let command = duct::cmd(program, args).dir(&self.dir).full_env(self.env.clone()).unchecked();
        let (output, copying) = log.pipe()?;
        let command = command.stdin_null().stderr_to_stdout().stdout_file(output).before_spawn(|child| {
            tree::prepare(child);
            Ok(())
        });
        let handle = command.start().with_context(|| format!("cannot run {program}"))?;
        // It holds this process's end of the pipe, which must close for the output to end.
        drop(command);
        let mut tree = Tree::new(handle.pids()[0])?;
        let outcome = watch(&handle, &mut tree, watcher);
        tree.end();
        handle.try_wait()?;
        let copied = copying.finish();
        outcome.and_then(|status| copied.map(|()| status))
    }
}

fn watch(handle: &duct::Handle, tree: &mut Tree, watcher: &mut Watcher) -> Result<ExitStatus> {
    let (leader, mut next_count) = (handle.pids()[0], Instant::now() + RECOUNT);
    loop {
        watcher(leader)?;
        let output = handle.wait_timeout(TICK)?;
        interrupt::check()?;
        if let Some(output) = output {
            return Ok(output.status);
        }
        let start = Instant::now();
        if start >= next_count {
            tree.refresh();
            // Counting costs more on a crowded machine; keep it to a thousandth of one CPU.
            next_count = start + RECOUNT.max(start.elapsed() * 1000);
        }
    }
}
