//! `build-wheel`: probe, plan, provision, run, check.

use std::collections::VecDeque;

use anyhow::Result;
use camino::Utf8PathBuf;
use gpuwheel_model::{size::human, text};
use gpuwheel_plan::config::Timings;
use gpuwheel_run::interrupt;
use serde_json::json;

use super::{
    attempt, cells,
    finish::{self, Published},
    install::{self, Installation},
    prerequisites, rename,
    siblings::{self, Awaited},
    tally, version,
};
use crate::{
    cli::{BuildOptions, Flags, flags, pipeline::CellOptions},
    output::Console,
    session::{Session, check_writable, given_wheels},
};

/// What a run has made so far, and where it reports.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) wheels: Vec<Published>,
    pub(super) archives: Vec<Utf8PathBuf>,
    /// The interpreter whose environment got the wheels.
    pub(super) installed_into: Option<Utf8PathBuf>,
    pub(super) log: Option<(Utf8PathBuf, Option<Timings>)>,
}

pub(super) fn run(
    projects: &[String],
    options: &BuildOptions,
    cells: &CellOptions,
    console: &Console,
) -> Result<()> {
    let (flags, mut progress) = (flags(options), Progress::default());
    let outcome = match cells.all || cells.only.is_some() {
        true => cells::build(projects, &flags, cells, &mut progress, console),
        false => prepare(projects, &flags, console).and_then(|sessions| build(sessions, true, &mut progress)),
    };
    let Progress { wheels, archives, installed_into, log } = progress;
    log.iter().for_each(|(log, page)| tally::close(console, log, page.as_ref()));
    let told_github = tell_github(&wheels, console);
    outcome.and(told_github)?;
    let log = log.map(|it| it.0);
    log.iter().for_each(|log| console.note("log", log.as_str()));
    let paths =
        text::join(wheels.iter().map(|it| &it.path).chain(&archives).map(|path| format!("{path}\n")), "");
    let mut result = console.tally.take();
    (result["wheels"], result["log"]) = (json!(wheels), json!(log));
    result["archives"] = archives.iter().map(|path| json!({ "path": path })).collect();
    result["installed_into"] = json!(installed_into);
    console.result(result, &paths);
    Ok(())
}

fn tell_github(wheels: &[Published], console: &Console) -> Result<()> {
    let Some(github) = console.github.as_ref().filter(|_| !wheels.is_empty()) else { return Ok(()) };
    let mut rows = vec![["Wheel", "Size", "Device code", "SHA-256"].map(String::from).into()];
    for wheel in wheels {
        let name = wheel.path.file_name().unwrap_or_default().to_owned();
        rows.push(vec![name, human(wheel.size_bytes), wheel.verdict.clone(), wheel.sha256.clone()]);
    }
    github.table(&rows);
    github.output("wheels", &json!(wheels.iter().map(|it| &it.path).collect::<Vec<_>>()).to_string())
}

/// In the order to build them.
pub(super) fn open_all<'a>(
    projects: &[String],
    flags: &Flags,
    console: &'a Console,
) -> Result<Vec<Session<'a>>> {
    let mut sessions = Vec::new();
    for project in projects {
        let mut session = Session::with_flags(Some(project), flags, console)?;
        version::settle(&mut session)?;
        prerequisites::note(&mut session)?;
        sessions.push(session);
    }
    rename::check_ahead(&sessions)?;
    if flags.iter().any(|(name, _)| *name == "install") {
        sessions.iter_mut().for_each(|session| session.config.publishing.install = true);
        install::check_ahead(&sessions)?;
    }
    Ok(siblings::in_order(sessions)?)
}

/// Plans every project, so that a mistake in the last is found before the first compiles.
pub(super) fn prepare<'a>(
    projects: &[String],
    flags: &Flags,
    console: &'a Console,
) -> Result<Vec<Session<'a>>> {
    let mut sessions = open_all(projects, flags, console)?;
    for session in &mut sessions {
        super::refuse_for(session.plan_here()?.problems, console)?;
        check_writable(&session.config.out, "--out")?;
        if let Some(Timings::At(path)) = &session.config.timings {
            check_writable(path.parent().unwrap_or(path), "--timings")?;
        }
        session.config.publishing.records.iter().try_for_each(|dir| check_writable(dir, "--records"))?;
    }
    Ok(sessions)
}

/// Each project is built against the wheels of those before it. `is_last` says that the run ends with these.
pub(super) fn build(sessions: Vec<Session>, is_last: bool, progress: &mut Progress) -> Result<()> {
    let page = sessions.iter().find_map(|session| session.config.timings.clone());
    progress.log = sessions.first().map(|it| (it.log.path().to_owned(), page));
    let (mut queue, mut waiting, first) = (VecDeque::from(sessions), Vec::new(), progress.wheels.len());
    let mut installation = Installation::default();
    while let Some(mut session) = queue.pop_front() {
        session.awaited =
            queue.iter().map(siblings::name).filter(|it| *it != siblings::name(&session)).collect();
        let work = session.work_dir()?;
        if !session.config.renaming.is_empty() {
            session.console.note("rename", &session.config.renaming.changes().join(", "));
        }
        session.provisioner().check_ranges(&session.project.name, &session.project.dependencies)?;
        let (plan, built) = match attempt::until_complete(&mut session, |session, plan| {
            installation.check_torch(session, plan)?;
            attempt::build(session, plan, work.path())
        }) {
            Ok(done) => done,
            Err(error) => {
                siblings::give_way(session, error.downcast::<Awaited>()?, &mut queue, &mut waiting)?;
                continue;
            }
        };
        if is_last && queue.is_empty() {
            // Stopping now would save seconds and cost another whole run.
            interrupt::lift_deadline();
        }
        let published = finish::publish(&mut session, &plan, &built, work.path(), &progress.wheels[..first])?;
        waiting.retain(|it| *it != siblings::name(&session));
        for next in queue.iter_mut().filter(|next| siblings::name(next) != siblings::name(&session)) {
            given_wheels::add(&mut next.siblings, given_wheels::describe(&published.path)?)?;
        }
        let path = published.path.clone();
        progress.wheels.push(published);
        if session.config.publishing.install {
            installation.add(&session, &plan, &path)?;
            if queue.is_empty() {
                progress.installed_into = Some(installation.carry_out(&session)?);
            }
        }
    }
    Ok(())
}
