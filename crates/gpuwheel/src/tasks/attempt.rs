//! Runs of the project's backend, up to a wheel that is not yet checked.

use std::cell::RefCell;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Shelf, Variables};
use gpuwheel_model::{Cause, Failure, Os, cuda::Library, paths::TEMPORARY_VARIABLES, text};
use gpuwheel_plan::Plan;
use gpuwheel_provision::python_in;
use gpuwheel_run::{Tail, backend::Backend, governor::Status, ledger::Journal};

use super::{
    diagnosis::{Missing, failure, with_missing},
    hooks,
    kernels::Kernels,
    monitor::{self, Compiled, Monitor},
    places, prerequisites, rehearsal,
    siblings::Awaited,
    supervision,
};
use crate::session::Session;

pub(super) struct Built {
    pub(super) wheel: Utf8PathBuf,
    pub(super) environment: Utf8PathBuf,
    pub(super) status: Status,
    pub(super) kernels: Kernels,
    /// All that the build wrote to the log, still unread.
    pub(super) output: RefCell<Tail>,
}

/// A backend whose environment holds all that it asks for.
struct Prepared<'a> {
    backend: Backend<'a>,
    environment: Utf8PathBuf,
    requirements: Vec<String>,
    variables: Variables,
}

/// Provisions and does `work`, and starts again if something was missing that can be fetched, or the job count was unsafe.
pub(super) fn until_complete<T>(
    session: &mut Session,
    work: impl Fn(&Session, &Plan) -> Result<T>,
) -> Result<(Plan, T)> {
    loop {
        let plan = session.provision_for_compiling()?;
        super::announce(&plan, session.console);
        let error = match work(session, &plan) {
            Ok(done) => return Ok((plan, done)),
            Err(error) => error,
        };
        let Some(Missing(cause, name)) = error.downcast_ref() else {
            supervision::learn_bypass(session, error)?;
            continue;
        };
        let found = match Library::with_header(name).or_else(|| Library::linked_as(name)) {
            _ if *cause == Cause::BuildIsolation => {
                Some(name.as_str()).filter(|it| session.project.require_module(it))
            }
            Some(library) => {
                session.learn_library(&library.name)?;
                let next = session.plan()?;
                (next.view.id != plan.view.id || !next.provision.is_empty()).then_some(library.name.as_str())
            }
            None => None,
        };
        let Some(found) = found else { return Err(error) };
        session.console.note("again", &format!("the project needs {found}, which its files did not show"));
    }
}

pub(super) fn build(session: &Session, plan: &Plan, scratch: &Utf8Path) -> Result<Built> {
    rehearsal::run(session, plan)?;
    let output = RefCell::new(session.log.tail()?);
    let build = |prepared: Prepared, monitor: &mut Monitor| {
        let wheel = session.console.step(&format!("Build {}", session.project.name), || {
            let output = session.log.tail()?;
            let wheel = prepared.backend.build_wheel(&session.log, &mut |leader| monitor.look(leader))?;
            monitor.catch_up()?;
            wheel.ok_or_else(|| failure(output, "the build failed"))
        })?;
        let after_build = &session.config.pipeline.after_build;
        hooks::run(session, "after-build", after_build, Some(&wheel), &prepared.variables, scratch, monitor)?;
        Ok((wheel, prepared.environment))
    };
    let ((wheel, environment), Compiled { status, kernels }) =
        places::from_scratch(session, &places::build_dir(session, plan), false, |journal| {
            drive(session, plan, journal, scratch, build)
        })?;
    Ok(Built { wheel, environment, output, status, kernels })
}

/// The project's build requirements, with those that its backend asks for only when it runs.
pub(super) fn requirements(session: &Session, plan: &Plan, scratch: &Utf8Path) -> Result<Vec<String>> {
    Ok(drive(session, plan, Journal::default(), scratch, |prepared, _| Ok(prepared.requirements))?.0)
}

fn drive<T>(
    session: &Session,
    plan: &Plan,
    journal: Journal,
    scratch: &Utf8Path,
    work: impl FnOnce(Prepared, &mut Monitor) -> Result<T>,
) -> Result<(T, Compiled)> {
    let (mut variables, mut settings) = (session.variables(plan), plan.scheduled_settings());
    let temporary = places::temporary(plan, &mut variables)?;
    let temporary = <&Utf8Path>::try_from(temporary.path())?;
    places::redirect(session, plan, scratch, &mut variables, &mut settings)?;
    // Importing the user's torch must write no bytecode into their environment.
    variables.set("PYTHONPYCACHEPREFIX", session.cache.shelf(Shelf::Bytecode));
    ["PYTHONPATH", "PYTHONHOME", "PYTHONSAFEPATH", "PYTHONDONTWRITEBYTECODE"]
        .iter()
        // A cross build has a path of its own.
        .filter(|name| plan.target.is_none() || **name != "PYTHONPATH")
        .for_each(|name| variables.remove(name));
    // What a hook installs must not reach a later build.
    let pipeline = &session.config.pipeline;
    let own_place =
        (!pipeline.before_build.is_empty() || !pipeline.after_build.is_empty()).then_some(scratch);
    monitor::watch(session, plan, journal, variables, |mut variables, monitor| {
        let environment_with = |requirements: &[String]| {
            let awaited = requirements
                .iter()
                .map(|it| text::split_requirement(it).0)
                .find(|it| session.awaited.contains(it));
            awaited.map_or_else(
                || session.provisioner().build_environment(requirements, plan.torch.as_ref(), own_place),
                |name| Err(Awaited(name).into()),
            )
        };
        let prepare = |requirements: Vec<String>, variables: &Variables| {
            let environment = environment_with(&requirements)?;
            let mut variables = in_environment(session, plan, variables.clone(), &environment);
            places::give_lasting_names(session, plan, &environment, [temporary, scratch], &mut variables)?;
            let backend = Backend {
                name: &session.project.backend,
                search_path: &session.project.backend_path,
                settings: &settings,
                gpus_for_torch: &plan.gpus_for_torch,
                project_dir: &session.project.build_root,
                scratch,
                python: python_in(&environment),
                env: variables.for_child(),
            };
            anyhow::Ok(Prepared { backend, environment, requirements, variables })
        };
        if !pipeline.prerequisites.is_empty() || !pipeline.before_build.is_empty() {
            // Both come before the backend first runs, since its script may look for what they make.
            let first = session.console.step("Prepare for the project's own steps", || {
                prepare(plan.build_requires.clone(), &variables)
            })?;
            variables = first.variables;
            prerequisites::supply(session, plan, scratch, &mut variables, monitor)?;
            hooks::run(session, "before-build", &pipeline.before_build, None, &variables, scratch, monitor)?;
        }
        let prepared = session.console.step("Prepare the build environment", || {
            let first = prepare(plan.build_requires.clone(), &variables)?;
            match further_requirements(session, plan, &first.backend, monitor)? {
                further if further.is_empty() => Ok(first),
                further => prepare([first.requirements, further].concat(), &variables),
            }
        })?;
        for sibling in session.provisioner().confirm_siblings(&prepared.environment)? {
            session
                .console
                .note("sibling", &format!("{} {} from {}", sibling.name, sibling.version, sibling.path));
        }
        work(prepared, monitor)
    })
}

fn in_environment(
    session: &Session,
    plan: &Plan,
    mut variables: Variables,
    environment: &Utf8Path,
) -> Variables {
    variables.set("VIRTUAL_ENV", environment);
    let is_put_back = |name: &str| name.starts_with("PYTHON") || TEMPORARY_VARIABLES.contains(&name);
    session
        .config
        .env
        .iter()
        .filter(|(name, _)| is_put_back(name))
        .for_each(|(name, value)| variables.set(name, value));
    variables.prepend("PATH", &[plan.view.bin(), Os::THIS.scripts_in(environment)]);
    variables
}

fn further_requirements(
    session: &Session,
    plan: &Plan,
    backend: &Backend,
    monitor: &mut Monitor,
) -> Result<Vec<String>> {
    let output = session.log.tail()?;
    let further = backend.further_requirements(&session.log, &mut |leader| monitor.look(leader))?;
    let mut further = further.ok_or_else(|| failure(output, "the project's backend could not start"))?;
    let markers = plan.python.markers(Os::THIS);
    further.retain(|it| markers.admit(it));
    let is_torch = |requirement: &String| text::split_requirement(requirement).0 == "torch";
    if plan.torch.is_none() && further.iter().any(is_torch) {
        let failure =
            Failure::new(Cause::BuildIsolation, "the backend asks for torch", "Name one with --torch.");
        return Err(with_missing(failure, "torch".to_owned()));
    }
    further.retain(|it| !plan.build_requires.contains(it) && !is_torch(it));
    Ok(further)
}
