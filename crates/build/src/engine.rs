//! The retry loop: prepare, attempt, and after a failure that has a fix, do both again.

use gpuwheel_model::{Cause, Failure, Fix, Result, cuda::Library};
use gpuwheel_plan::Plan;

use crate::{attempt_error::AttemptError, prepared::PreparedBuild, workspace::Workspace};

/// How one attempt ended.
pub(crate) enum AttemptOutcome<T> {
    Built(T),
    /// It failed, and the fix may cure that. If the fix was already tried, the failure stands.
    Retry(Fix, Failure),
    /// It can go on only after the project with this package name is built.
    WaitFor(String),
    Failed(Failure),
}

/// Runs `work` until it succeeds or no new fix is known. `provision` plans, and fetches what the plan needs.
///
/// The loop ends because it never tries the same fix twice.
pub(crate) fn retry_with_fixes<T>(
    workspace: &mut Workspace,
    provision: impl Fn(&mut Workspace) -> Result<Plan>,
    mut work: impl FnMut(&PreparedBuild) -> Result<T, AttemptError>,
) -> Result<AttemptOutcome<T>> {
    let mut fixes = Vec::new();
    loop {
        let prepared = prepare(workspace, &provision)?;
        match attempt(&prepared, &mut work)? {
            AttemptOutcome::Retry(fix, _) if !fixes.contains(&fix) => {
                workspace.apply_fix(&fix)?;
                fixes.push(fix);
            }
            outcome => return Ok(outcome),
        }
    }
}

impl<T> AttemptOutcome<T> {
    /// For a project that is built alone, and so has no other project to wait for.
    pub(crate) fn into_result(self) -> Result<T> {
        match self {
            Self::Built(value) => Ok(value),
            Self::Retry(_, failure) | Self::Failed(failure) => Err(failure),
            Self::WaitFor(name) => Err(anyhow::anyhow!("{name} is not built yet").into()),
        }
    }
}

fn prepare<'a>(
    workspace: &'a mut Workspace,
    provision: impl Fn(&mut Workspace) -> Result<Plan>,
) -> Result<PreparedBuild<'a>> {
    let plan = provision(workspace)?;
    let context = workspace.context();
    context.reporter.plan_chosen(&plan);
    context.warn_of_each(&plan.warnings);
    Ok(PreparedBuild::new(workspace, plan))
}

fn attempt<T>(
    prepared: &PreparedBuild,
    work: impl FnOnce(&PreparedBuild) -> Result<T, AttemptError>,
) -> Result<AttemptOutcome<T>> {
    Ok(match work(prepared) {
        Ok(value) => AttemptOutcome::Built(value),
        Err(AttemptError::WaitFor(name)) => AttemptOutcome::WaitFor(name),
        Err(AttemptError::LauncherBypassed { compiler, failure }) => {
            AttemptOutcome::Retry(Fix::UseStaticScheduler { compiler }, *failure)
        }
        Err(AttemptError::Failed(failure)) => match find_fix(prepared, &failure)? {
            Some(fix) => AttemptOutcome::Retry(fix, failure),
            None => AttemptOutcome::Failed(failure),
        },
    })
}

/// A fix is offered only if it would change the next attempt.
fn find_fix(prepared: &PreparedBuild, failure: &Failure) -> Result<Option<Fix>> {
    let Some(missing) = &failure.missing_name else { return Ok(None) };

    if failure.cause == Cause::BuildIsolation {
        if prepared.project.would_gain_requirement_for(missing) {
            return Ok(Some(Fix::AddBuildModule(missing.clone())));
        }
    } else if let Some(library) = Library::by_header(missing).or_else(|| Library::by_link_name(missing)) {
        let next_plan = prepared.workspace.plan_with_library(&library.name)?;
        if next_plan.view.id != prepared.plan.view.id || !next_plan.pending_downloads.is_empty() {
            return Ok(Some(Fix::AddCudaLibrary(library.name.clone())));
        }
    }
    Ok(None)
}
