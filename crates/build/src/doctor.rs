//! Finds out whether this machine can build a project, without fetching anything.

use gpuwheel_model::{Failure, Result};

use crate::{backend::check_compilers, prepared::PreparedBuild, workspace::Workspace};

#[derive(Default)]
pub struct Readiness {
    /// The titles of what a build would fetch.
    pub to_fetch: Vec<String>,
    pub warnings: Vec<String>,
    /// Every problem that would stop a build.
    pub problems: Vec<Failure>,
}

/// Afterwards the workspace's host describes every toolkit on the machine.
pub fn examine(workspace: &mut Workspace) -> Result<Readiness> {
    workspace.examine_all_toolkits();
    let plan = match workspace.probe_and_plan() {
        Ok(plan) => plan,
        Err(first) => {
            let mut problems = workspace.with_plan_inputs(gpuwheel_plan::all_problems);
            problems.retain(|problem| problem.message != first.message);
            problems.insert(0, first);
            return Ok(Readiness { problems, ..Readiness::default() });
        }
    };

    let mut problems = plan.problems;
    if plan.pending_downloads.is_empty() {
        problems.extend(try_compilers(workspace)?);
    }
    let to_fetch = plan.pending_downloads.into_iter().map(|download| download.title).collect();
    Ok(Readiness { to_fetch, warnings: plan.warnings, problems })
}

/// Returns the compilers' problem, if they have one.
fn try_compilers(workspace: &mut Workspace) -> Result<Option<Failure>> {
    let outcome =
        workspace.provision().and_then(|plan| check_compilers(&PreparedBuild::new(workspace, plan)));
    workspace.context().cancel.check()?;
    match outcome {
        Ok(()) => Ok(None),
        Err(failure) if failure.is_unexpected => Err(failure),
        Err(problem) => Ok(Some(problem)),
    }
}
