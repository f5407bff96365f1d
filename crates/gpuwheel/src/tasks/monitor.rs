//! Watches a running build: its progress, and what the governor has to say.

use anyhow::{Result, bail};
use gpuwheel_host::Variables;
use gpuwheel_model::{Failure, Vendor, text};
use gpuwheel_plan::Plan;
use gpuwheel_run::{
    Command, Tail,
    governor::{Account, Governor, Notice, Status},
    ledger::Journal,
};
use serde_json::json;

use super::{
    diagnosis, halt,
    kernels::{self, Kernels},
    supervision,
};
use crate::{output::Progress, session::Session};

/// What the governor saw of a build.
pub(super) struct Compiled {
    pub(super) status: Status,
    pub(super) kernels: Kernels,
}

pub(super) struct Monitor<'a> {
    session: &'a Session<'a>,
    plan: &'a Plan,
    governor: Governor,
    progress: Progress<'a>,
    live_log: Tail,
}

/// Runs `build` under a governor. It gets the variables with which its compiles find that governor.
pub(super) fn watch<T>(
    session: &Session,
    plan: &Plan,
    journal: Journal,
    mut variables: Variables,
    build: impl FnOnce(Variables, &mut Monitor) -> Result<T>,
) -> Result<(T, Compiled)> {
    // With these notes, `explain` can tell one attempt in the log from the next.
    note_in_log(session, "the backend starts");
    let live_log = session.log.tail()?;
    let (device_objects, kernels) = Kernels::collect(&session.project.root);
    let governor = supervision::start(session, plan, journal, device_objects)?;
    if plan.object_cache.is_none() {
        session.console.detail("cache", "every source is compiled, because the object cache is off");
    }
    supervision::direct(&mut variables, plan, &governor);
    let progress =
        Progress::new(session.console, session.project.sources.compile_units, plan.scheduling.offered_jobs);
    let mut monitor = Monitor { session, plan, governor, progress, live_log };
    let outcome = build(variables, &mut monitor);
    let mut account = supervision::finish(session, monitor.governor)?;
    tell(session, std::mem::take(&mut account.status.notices));
    if let Some(server) = &session.sccache {
        let (hits, distributed) = server.take_counts();
        account.status.cached = hits.min(account.status.finished);
        if distributed > 0 {
            session.console.note(
                "sccache",
                &format!("{} ran on other machines", text::count(distributed, "compiler step")),
            );
        }
    }
    let outcome = outcome.map_err(|error| halt::with_progress(error, &account, plan));
    note_outcome(session, outcome.as_ref().err());
    let Account { status, timeline, .. } = account;
    session.console.record(&session.project, plan, &status, timeline);
    let value = outcome?;
    summarise(session, plan, &status);
    Ok((value, Compiled { status, kernels: kernels.join().unwrap_or_default() }))
}

impl Monitor<'_> {
    /// Under the governor, like the backend.
    pub(super) fn run(&mut self, command: &Command, what_failed: &str) -> Result<()> {
        let log = &self.session.log;
        let output = log.tail()?;
        let status = command.run(log, &mut |leader| self.look(leader))?;
        self.catch_up()?;
        if status.success() { Ok(()) } else { Err(diagnosis::failure(output, what_failed)) }
    }

    /// `leader` is the running command.
    pub(super) fn look(&mut self, leader: u32) -> Result<()> {
        self.governor.watch(leader);
        self.catch_up()?;
        let mut status = self.governor.status()?;
        tell(self.session, std::mem::take(&mut status.notices));
        self.progress.show(&status);
        if let Some(source) = &status.for_this_cpu
            && let Some(tag) = gpuwheel_plan::manylinux_for(&self.session.config, &self.plan.python)
        {
            let name = kernels::name_in(&self.session.project.root, source);
            bail!(gpuwheel_wheel::repair::native_code_refusal(&name, tag));
        }
        status.halt.map_or(Ok(()), |halt| Err(halt::error(halt, &status.running, self.plan)))
    }

    pub(super) fn catch_up(&mut self) -> Result<()> {
        self.live_log.drain(|line| {
            // Notices are shown as they are written.
            if !line.starts_with("gpuwheel: notice: ") {
                self.progress.read_line(line);
            }
            if line.starts_with("FAILED: ") || line.ends_with("Waiting for unfinished jobs....") {
                self.governor.cancel_waiting();
            }
        })
    }
}

/// A log that cannot be written must not hide the build's own outcome.
fn note_in_log(session: &Session, text: &str) {
    let _ = session.log.write_line(&format!("gpuwheel: {text}"));
}

/// A build that the governor or the deadline ends has no error of its own in the log.
fn note_outcome(session: &Session, error: Option<&anyhow::Error>) {
    let Some(error) = error else { return note_in_log(session, "the backend succeeded") };
    if let Some(Failure { cause, message, .. }) = error.downcast_ref() {
        let (cause, summary) =
            (json!(cause), message.lines().next().unwrap_or_default().trim_end_matches(':'));
        note_in_log(session, &format!("failed ({}): {summary}", cause.as_str().unwrap_or_default()));
    }
}

fn tell(session: &Session, notices: Vec<Notice>) {
    for notice in notices {
        let (Notice::Retry(text) | Notice::Warning(text) | Notice::NotCached(text)) = &notice;
        note_in_log(session, &format!("notice: {text}"));
        match notice {
            Notice::NotCached(_) => session.console.detail("cache", text),
            Notice::Retry(_) => session.console.note("requeued", text),
            Notice::Warning(_) => session.console.warn(text),
        }
    }
}

/// Tells what the launcher changed, and what held the build back.
fn summarise(session: &Session, plan: &Plan, status: &Status) {
    let console = session.console;
    for (change, files) in &status.changes {
        console.note("changed", &format!("{change} ({})", text::count(*files, "file")));
    }
    if !plan.gpus_for_torch.is_empty() {
        // torch for ROCm calls itself CUDA.
        let module = if plan.accelerator.kind == Vendor::Xpu { "torch.xpu" } else { "torch.cuda" };
        console.note("changed", &format!("{module} told setup.py that the requested GPUs are present"));
    }
    if !status.changes.is_empty() || !plan.gpus_for_torch.is_empty() {
        console.note("", "--no-rewrite turns these changes off");
    }
    if status.most_offered == 1 && status.finished - status.cached > 2 && plan.scheduling.offered_jobs > 1 {
        let consequence = match plan.accelerator.kind {
            Vendor::Cuda => "only nvcc's --threads could use more CPUs",
            _ => "the other CPUs were idle",
        };
        console.note("serial", &format!("the project compiled one file at a time, so {consequence}"));
    }
    for (source, gpus) in &status.failing_targets {
        let (name, gpus) = (
            kernels::name_in(&session.project.root, source),
            text::join(gpus.iter().map(|sm| sm.dotted()), ", "),
        );
        console.warn(&format!("{name} does not compile for {gpus}, so it keeps the project's own targets; --replace-archs shows the error"));
    }
}
