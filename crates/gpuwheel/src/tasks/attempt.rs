//! One run of the project's backend, up to a wheel that is not yet checked.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Shelf, Variables};
use gpuwheel_model::{Cause, Failure, text};
use gpuwheel_plan::Plan;
use gpuwheel_run::{Tail, backend::Backend, governor::Status, ledger::Ledger};

use super::monitor::{self, Monitor};
use crate::session::Session;

pub(super) struct Built {
    pub(super) wheel: Utf8PathBuf,
    pub(super) status: Status,
    /// False when no compiler ran and no earlier object could have been reused.
    pub(super) is_from_source: bool,
}

/// Marks a failure for want of a header, library or module, and names it.
#[derive(Debug)]
pub(super) struct Missing(pub(super) Cause, pub(super) String);

impl std::fmt::Display for Missing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is missing", self.1)
    }
}

pub(super) fn build(session: &Session, plan: &Plan, scratch: &Utf8Path) -> Result<Built> {
    let mut ledger = session.ledger()?;
    if session.config.no_cache {
        ledger.switch_to(&plan.view.build_dir())?;
        ledger.clear()?;
    }
    let has_objects = ledger.switch_to(&plan.view.build_dir())?;
    let built = drive(session, plan, &ledger, scratch);
    if session.config.no_cache {
        ledger.clear()?;
    }
    built.map(|built| Built { is_from_source: built.is_from_source || has_objects, ..built })
}

fn drive(session: &Session, plan: &Plan, ledger: &Ledger, scratch: &Utf8Path) -> Result<Built> {
    // nvcc leaves its intermediate files behind when it is interrupted.
    let temporary = tempfile::Builder::new().prefix("gpuwheel-").tempdir()?;
    let mut variables = session.variables(plan);
    // Importing the user's torch must write no bytecode into their environment.
    variables.set("PYTHONPYCACHEPREFIX", session.cache.shelf(Shelf::Bytecode));
    variables.set("TMPDIR", temporary.path().display());
    ["PYTHONPATH", "PYTHONHOME", "PYTHONSAFEPATH", "PYTHONDONTWRITEBYTECODE"]
        .iter()
        .for_each(|name| variables.remove(name));
    let (wheel, status) =
        monitor::watch(session, plan, ledger.journal()?, variables, |variables, monitor| {
            call_backend(session, plan, scratch, &variables, monitor)
        })?;
    Ok(Built { wheel, is_from_source: status.finished > 0 || status.saw_outsiders, status })
}

fn call_backend(
    session: &Session,
    plan: &Plan,
    scratch: &Utf8Path,
    variables: &Variables,
    monitor: &mut Monitor,
) -> Result<Utf8PathBuf> {
    let (console, log, project) = (session.console, &*session.log, &session.project);
    let settings = plan.scheduled_settings();
    let backend_in = |environment: Utf8PathBuf| {
        let mut variables = variables.clone();
        variables.set("VIRTUAL_ENV", &environment);
        for (name, value) in
            session.config.env.iter().filter(|(name, _)| name.starts_with("PYTHON") || *name == "TMPDIR")
        {
            variables.set(name, value);
        }
        variables.prepend("PATH", &[plan.view.bin(), environment.join("bin")]);
        Backend {
            name: &project.backend,
            search_path: &project.backend_path,
            settings: &settings,
            gpus_for_torch: &plan.gpus_for_torch,
            project_dir: &project.root,
            scratch,
            python: environment.join("bin/python"),
            env: variables.for_child(),
        }
    };

    let backend = console.step("Prepare the build environment", || {
        let environment = |requirements: &[String]| {
            session.provisioner().build_environment(requirements, plan.torch.as_ref())
        };
        let backend = backend_in(environment(&plan.build_requires)?);
        let output = log.tail()?;
        let further = backend.further_requirements(log, &mut |leader| monitor.look(leader))?;
        let mut further = further.ok_or_else(|| failure(output, "the project's backend could not start"))?;
        let is_torch = |requirement: &String| text::split_requirement(requirement).0 == "torch";
        if plan.torch.is_none() && further.iter().any(is_torch) {
            let failure =
                Failure::new(Cause::BuildIsolation, "the backend asks for torch", "Name one with --torch.");
            return Err(with_missing(failure, "torch".to_owned()));
        }
        further.retain(|it| !plan.build_requires.contains(it) && !is_torch(it));
        Ok(if further.is_empty() {
            backend
        } else {
            backend_in(environment(&[plan.build_requires.clone(), further].concat())?)
        })
    })?;
    console.step(&format!("Build {}", project.name), || {
        let output = log.tail()?;
        let wheel = backend.build_wheel(log, &mut |leader| monitor.look(leader))?;
        monitor.catch_up()?;
        wheel.ok_or_else(|| failure(output, "the build failed"))
    })
}

fn with_missing(failure: Failure, name: String) -> anyhow::Error {
    let missing = Missing(failure.cause, name);
    anyhow::Error::new(failure).context(missing)
}

fn failure(output: Tail, what_failed: &str) -> anyhow::Error {
    match monitor::explain(output, what_failed) {
        Ok((failure, Some(name))) => with_missing(failure, name),
        Ok((failure, None)) => failure.into(),
        Err(error) => error,
    }
}
