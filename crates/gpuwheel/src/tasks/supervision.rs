//! Puts a governor over a build, with the project's history and the object cache.

use std::{fs::File, sync::mpsc::Sender, time::Instant};

use anyhow::Result;
use camino::Utf8PathBuf;
use gpuwheel_host::{MemoryGauge, Shelf, Variables};
use gpuwheel_plan::{
    ObjectCache, Plan,
    config::{Launcher, Scheduler},
};
use gpuwheel_run::{
    governor::{Account, Governor, ObjectStore, Setup},
    history::ProjectHistory,
    interrupt,
    ledger::Journal,
};
use gpuwheel_schedule::Limits;

use super::halt::Bypassed;
use crate::session::Session;

pub(super) fn start(
    session: &Session,
    plan: &Plan,
    journal: Journal,
    device_objects: Sender<(Utf8PathBuf, File)>,
) -> Result<Governor> {
    let (jobs, scheduling) = (&plan.jobs, &plan.scheduling);
    let objects = plan.object_cache.as_ref().filter(|cache| cache.launcher != Launcher::Sccache);
    let objects = objects.and_then(|cache| {
        store_for(session, plan, cache)
            .inspect_err(|error| session.console.warn(&format!("objects are not cached: {error:#}")))
            .ok()
    });
    let limits = Limits {
        cpus: jobs.cpus,
        max_jobs: scheduling.running_jobs,
        offered: scheduling.offered_jobs,
        hard_bytes: jobs.hard_limit.then_some(jobs.memory_bytes),
        reserve_bytes: jobs.reserve_bytes,
        job_bytes: jobs.job_memory_bytes,
        job_bytes_is_stated: jobs.job_memory_is_stated,
        static_threads: (scheduling.scheduler == Scheduler::Static).then_some(jobs.nvcc_threads),
        deadline: interrupt::deadline()
            .map(|end| end.saturating_duration_since(Instant::now()).as_secs_f64()),
    };
    let mut gauge = MemoryGauge::new()?;
    let mut governor = Governor::start(Setup {
        limits,
        max_threads: jobs.thread_cap.min(jobs.cpus),
        safe_jobs: jobs.max_jobs,
        history: session.history.clone(),
        project_root: session.project.root.clone(),
        journal,
        device_objects,
        objects,
        sccache: session.sccache.as_ref().map(|server| server.client.clone()),
        available_bytes: Box::new(move || gauge.available_bytes()),
    })?;
    session.sccache.iter().for_each(|server| governor.watch(server.pid()));
    Ok(governor)
}

/// Leads a build's compiles to `governor`, and lets the build system offer it many.
pub(super) fn direct(variables: &mut Variables, plan: &Plan, governor: &Governor) {
    let (name, address) = governor.variable();
    variables.set(name, address);
    gpuwheel_plan::JOB_VARIABLES.iter().for_each(|name| variables.set(name, plan.scheduling.offered_jobs));
}

/// Ends the governor and keeps what it measured, however the build went.
pub(super) fn finish(session: &Session, governor: Governor) -> Result<Account> {
    let account = governor.finish()?;
    let status = &account.status;
    if let Some(Err(error)) =
        account.objects.as_ref().filter(|_| status.finished > status.cached).map(ObjectStore::trim)
    {
        session.console.warn(&format!("the object cache is not trimmed: {error:#}"));
    }
    // Under sccache the launcher sees only a client, whose memory says nothing.
    if !account.measured.is_empty() && session.sccache.is_none() {
        remember(session, |history| {
            history.files.extend(account.measured.clone());
            // A whole build without one shows that the project has changed its ways.
            let was_seen_whole =
                status.finished > 0 && status.finished >= session.project.sources.compile_units;
            history.bypassed_by.take_if(|_| was_seen_whole && !status.saw_outsiders);
        });
    }
    Ok(account)
}

/// Changes the session to the static job count if that is the cure for `error`, which is otherwise returned.
pub(super) fn learn_bypass(session: &mut Session, error: anyhow::Error) -> Result<()> {
    let bypassed: Bypassed = error.downcast()?;
    session
        .console
        .note("again", &format!("{bypassed}, so it gets the safe static job count, now and in later builds"));
    session.history.bypassed_by = Some(bypassed.0);
    remember(session, |history| history.bypassed_by.clone_from(&session.history.bypassed_by));
    Ok(())
}

fn remember(session: &Session, change: impl FnOnce(&mut ProjectHistory)) {
    if let Err(error) = session.histories().update(&session.project.lasting_name, change) {
        session.console.warn(&format!("the compile history is not saved: {error:#}"));
    }
}

fn store_for(session: &Session, plan: &Plan, cache: &ObjectCache) -> Result<ObjectStore> {
    fs_err::create_dir_all(&cache.dir)?;
    crate::session::check_writable(&cache.dir, "--cache-dir")?;
    let (host_digest, host_is_gcc) =
        session.provisioner().host_digest(&plan.view, session.variables(plan))?;
    Ok(ObjectStore {
        ccache: cache.program.clone(),
        dir: cache.dir.clone(),
        temporary_dir: session.cache.entry(Shelf::Work, "ccache"),
        max_bytes: cache.max_bytes,
        remote: cache.remote.clone(),
        host_digest,
        host_is_gcc,
        device_digest: session.provisioner().device_digest(&plan.view)?,
        project_root: session.project.root.clone(),
        project_id: session.project.lasting_name.clone(),
    })
}
