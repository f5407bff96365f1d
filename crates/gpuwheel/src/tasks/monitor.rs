//! Watches a running build: progress, memory, and the cause when it fails.

use anyhow::{Result, bail};
use gpuwheel_explain::{Explanation, Scanner};
use gpuwheel_model::{Cause, Exit, Failure, size::human, text};
use gpuwheel_plan::Plan;
use gpuwheel_run::{Tail, Tree, journal::Journal};

use crate::{output::Progress, session::Session};

/// Lists in the summary are cut to this length.
const FILES_SHOWN: usize = 10;

pub(super) struct Monitor<'a> {
    session: &'a Session<'a>,
    plan: &'a Plan,
    pub(super) journal: Journal,
    progress: Progress<'a>,
    live_log: Tail,
    pub(super) peak_memory_bytes: u64,
    /// Whether any compiler ran, through the launcher or not.
    pub(super) saw_compiler: bool,
}

impl<'a> Monitor<'a> {
    pub(super) fn new(session: &'a Session<'a>, plan: &'a Plan, journal: Journal) -> Result<Self> {
        let progress = Progress::new(session.console, session.project.sources.compile_units);
        Ok(Self {
            session,
            plan,
            journal,
            progress,
            live_log: session.log.tail()?,
            peak_memory_bytes: 0,
            saw_compiler: false,
        })
    }

    pub(super) fn look(&mut self, tree: &mut Tree) -> Result<()> {
        self.catch_up()?;
        let usage = tree.usage();
        self.peak_memory_bytes = self.peak_memory_bytes.max(usage.memory_bytes);
        self.saw_compiler |= usage.is_compiling;
        let running = self.journal.running();
        self.progress.show(self.journal.finished, &running, usage.memory_bytes);
        let jobs = &self.plan.jobs;
        if jobs.hard_limit && usage.memory_bytes > jobs.memory_bytes {
            let culprits = if running.is_empty() {
                String::new()
            } else {
                format!(" while compiling {}", text::join(&running, " and "))
            };
            let remedy = match running.len().max(1) * jobs.nvcc_threads {
                1 => "Raise --memory; this is already one compiler thread alone.",
                _ => "Raise --memory, or raise --job-memory so that less runs at once.",
            };
            bail!(Failure::new(
                Cause::OutOfMemory,
                format!(
                    "the build reached {}{culprits}, and --memory allows {}",
                    human(usage.memory_bytes),
                    human(jobs.memory_bytes)
                ),
                remedy
            ));
        }
        Ok(())
    }

    pub(super) fn catch_up(&mut self) -> Result<()> {
        self.live_log.drain(|line| self.progress.read_line(line))?;
        self.journal.update()?;
        self.saw_compiler |= self.journal.finished > 0;
        Ok(())
    }

    /// Tells what the launcher changed.
    pub(super) fn summarise(&self) {
        let console = self.session.console;
        for (change, files) in &self.journal.changes {
            console.note("changed", &format!("{change} ({})", text::count(*files, "file")));
        }
        if !self.plan.gpus_for_torch.is_empty() {
            console.note("changed", "torch.cuda told setup.py that the requested GPUs are present");
        }
        if !self.journal.changes.is_empty() || !self.plan.gpus_for_torch.is_empty() {
            console.note("", "--no-rewrite turns these changes off");
        }
        let idle = &self.journal.serving_none;
        if !idle.is_empty() {
            let files = idle
                .iter()
                .take(FILES_SHOWN)
                .map(|path| path.strip_prefix(&self.session.project.root).unwrap_or(path));
            let more = if idle.len() > FILES_SHOWN {
                format!(" and {} more", idle.len() - FILES_SHOWN)
            } else {
                String::new()
            };
            console.warn(&format!(
                "the project builds these for none of the requested GPUs: {}{more}",
                text::join(files, ", ")
            ));
        }
    }
}

/// A failed build, with what the log says of it.
pub(super) fn explain(log: Tail, what_failed: &str) -> Result<(Failure, Option<String>)> {
    let mut scanner = Scanner::default();
    log.finish(|line| scanner.read_line(line))?;
    let Explanation { cause, evidence, remedy, missing } = scanner.finish();
    let message = format!("{what_failed}:\n{}", evidence.join("\n"));
    let remedy = remedy.unwrap_or("Correct the error above; the log has all the output.");
    Ok((
        Failure::new(cause.unwrap_or(Cause::BuildFailed), message, remedy).with_exit(Exit::BuildFailed),
        missing,
    ))
}
