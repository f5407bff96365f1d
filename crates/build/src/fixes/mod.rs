//! Searches for the fixes that make a failed build succeed.
//!
//! Each error has a list of candidates. One that leaves the error as it was is taken back, and the next is tried.
//! One that leads to another error stays, and the search goes on with that error. If that has no cure, and a
//! guess led to it, the guess is taken back too.

mod candidate;
mod compile_errors;
mod demands;
mod gpu_build;
mod incomplete_sdist;
mod missing_things;
mod older_tools;
mod verdict;

use std::collections::VecDeque;

use gpuwheel_model::{Cause, Change, Exit, Failure, Fix, Result, text};
use gpuwheel_plan::Plan;

use self::candidate::{Candidate, FailedAttempt, first_error, is_compile_error};
pub(crate) use self::incomplete_sdist::check_sdist_has_kernels;
use crate::workspace::Workspace;

/// The most times that one project's build starts again with another fix.
const MAX_RETRIES: usize = 10;

#[derive(Default)]
pub(crate) struct FixSearch {
    /// The errors met so far. Each one appeared once the fix for the one before it was applied.
    errors: Vec<Error>,
    /// Every candidate that was applied, in order.
    trials: Vec<Trial>,
}

struct Error {
    failure: Failure,
    plan: Plan,
    untried: VecDeque<Candidate>,
    /// The candidate that is applied for it now.
    applied: Option<Candidate>,
}

impl Error {
    /// A guess that has brought the build from an error in its script to one in its sources was right.
    fn confirm_guess_by(&mut self, later: &Failure) {
        if let Some(candidate) = &mut self.applied
            && !is_compile_error(&self.failure)
            && is_compile_error(later)
        {
            candidate.is_guess = false;
        }
    }
}

struct Trial {
    changes: Vec<Change>,
    /// How the attempt with these changes ended, in words.
    outcome: String,
    /// Whether the tools for that attempt could be fetched.
    has_run: bool,
}

impl Trial {
    /// If several changes could not be fetched, any one of them may still work alone.
    fn has_tested(&self, change: &Change) -> bool {
        self.changes.contains(change) && (self.has_run || self.changes.len() == 1)
    }
}

impl FixSearch {
    /// Changes the workspace's fixes for another attempt. If nothing is left to try, returns the failure to report.
    ///
    /// `plan` is that of the attempt that ended in `failure`. It is `None` if its tools could not be fetched.
    pub(crate) fn apply_next_fix(
        &mut self,
        workspace: &mut Workspace,
        failure: Failure,
        plan: Option<Plan>,
    ) -> Result<()> {
        if is_beyond_fixes(&failure) {
            let applied = self.errors.iter().filter_map(|error| error.applied.as_ref());
            workspace.mark_unproven(applied.filter(|it| it.is_guess).flat_map(|guess| guess.changes.clone()));
            return Err(failure);
        }
        if workspace.withdraw_unproven_fixes() {
            let reason = first_line(&failure);
            workspace.context().note("fix", &format!("take back the last build's guesses, because {reason}"));
            return Ok(());
        }
        let has_run = failure.exit != Exit::Toolchain;
        // The older tools that were chosen beforehand may not be available, or may not work here.
        let blames_tools =
            !has_run || matches!(failure.cause, Cause::ToolkitMismatch | Cause::UnsupportedArch);
        if self.trials.is_empty()
            && blames_tools
            && failure.clues.cures.is_empty()
            && workspace.withdraw_foreseen_tools()
        {
            workspace
                .context()
                .note("fix", &format!("use the newest tools after all, because {}", first_line(&failure)));
            return Ok(());
        }

        let is_unchanged = self.errors.last().is_some_and(|error| is_same_error(&error.failure, &failure));
        if let Some(trial) = self.trials.last_mut() {
            trial.has_run = has_run;
            trial.outcome = match (has_run, is_unchanged) {
                (_, true) => "the error stayed".to_owned(),
                (true, _) => format!("then came `{}`", first_error(&failure)),
                (false, _) => format!("that was not possible: {}", first_line(&failure)),
            };
        }

        match plan {
            Some(plan) if self.errors.is_empty() || (has_run && !is_unchanged) => {
                if let Some(earlier) = self.errors.last_mut() {
                    earlier.confirm_guess_by(&failure);
                }
                let untried = candidates(&FailedAttempt { workspace, plan: &plan, failure: &failure }).into();
                self.errors.push(Error { failure, plan, untried, applied: None });
            }
            None if self.errors.is_empty() => return Err(failure),
            _ => {}
        }

        while let Some(mut error) = self.errors.pop() {
            if let Some(unhelpful) = error.applied.take() {
                workspace.withdraw_fixes(&unhelpful.changes);
            }
            if self.apply_candidate(workspace, &mut error) {
                self.errors.push(error);
                return Ok(());
            }
            let is_guess =
                |earlier: &Error| earlier.applied.as_ref().is_some_and(|candidate| candidate.is_guess);
            let Some(last_guess) = self.errors.iter().rposition(is_guess) else {
                return Err(self.give_up(workspace, error));
            };
            for later in self.errors.split_off(last_guess + 1) {
                workspace
                    .withdraw_fixes(&later.applied.map(|candidate| candidate.changes).unwrap_or_default());
            }
        }
        unreachable!("the loop returns once it reaches an error that no guess led to")
    }

    /// Applies the first untried candidate that is new and would change the build. Returns whether there was one.
    fn apply_candidate(&mut self, workspace: &mut Workspace, error: &mut Error) -> bool {
        while self.trials.len() < MAX_RETRIES
            && let Some(mut candidate) = error.untried.pop_front()
        {
            let is_new = |change: &Change| !self.trials.iter().any(|trial| trial.has_tested(change));
            if !candidate.is_guess && !candidate.changes.first().is_some_and(is_new) {
                continue;
            }
            candidate.changes.retain(is_new);
            let cause = format!("the build failed with `{}`", first_error(&error.failure));
            let fixes = candidate.changes.iter().map(|change| Fix::new(&cause, change.clone()));
            candidate.changes = workspace.try_fixes(fixes.collect());
            if candidate.changes.is_empty() {
                continue;
            }

            let changes = text::join(&candidate.changes, "; ");
            workspace.context().note("fix", &format!("{changes}, because {cause}"));
            self.trials.push(Trial {
                changes: candidate.changes.clone(),
                outcome: String::new(),
                has_run: false,
            });
            error.applied = Some(candidate);
            return true;
        }
        false
    }

    fn give_up(&self, workspace: &Workspace, error: Error) -> Failure {
        let mut failure =
            verdict::conclude(&FailedAttempt { workspace, plan: &error.plan, failure: &error.failure });
        if !self.trials.is_empty() {
            failure.message += "\ngpuwheel tried these fixes:";
        }
        for Trial { changes, outcome, .. } in &self.trials {
            failure.message += &format!("\n  {}: {outcome}", text::join(changes, "; "));
        }
        failure
    }
}

/// Every candidate for one error. Those that are known to cure it come before the guesses.
fn candidates(attempt: &FailedAttempt) -> Vec<Candidate> {
    if attempt.workspace.settings().no_fixes || incomplete_sdist::missing_file(attempt).is_some() {
        return Vec::new();
    }
    let mut candidates: Vec<_> = attempt
        .failure
        .clues
        .cures
        .iter()
        .map(|change| older_tools::with_companions(attempt, change))
        .collect();
    candidates.extend(older_tools::newer_cython_output(attempt));
    candidates.extend(missing_things::candidates(attempt));
    candidates.extend(demands::candidates(attempt));
    candidates.extend(compile_errors::candidates(attempt));
    candidates.extend(gpu_build::candidates(attempt));
    candidates.extend(older_tools::guesses(attempt));
    candidates.extend(older_tools::requirements_of_its_day(attempt));
    candidates
}

/// Whether the attempt was ended from outside, or by the machine. The next run should then go on with the same fixes.
fn is_beyond_fixes(failure: &Failure) -> bool {
    let ends_run =
        [Cause::Interrupted, Cause::Deadline, Cause::DiskFull, Cause::OutOfMemory, Cause::LockMismatch];
    failure.is_unexpected || ends_run.contains(&failure.cause)
}

fn is_same_error(earlier: &Failure, later: &Failure) -> bool {
    earlier.cause == later.cause
        && earlier.clues.missing_name == later.clues.missing_name
        && first_error(earlier) == first_error(later)
}

fn first_line(failure: &Failure) -> &str {
    failure.message.lines().next().unwrap_or_default().trim_end_matches(':')
}
