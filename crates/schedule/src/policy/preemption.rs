//! Preempts compiles when memory runs short, and decides whether a job that did not fit even alone
//! should wait or fail the build.

use gpuwheel_model::size::MIB;

use super::{Policy, RunningJob};
use crate::{
    action::{Action, GiveUpReason},
    job::{JobId, WAITING_JOB_BYTES},
    job_state::{JobState, RunningCompile},
    memory_budget::THREAD_MARGIN_BYTES,
};

/// How long a job waits for other programs to give memory back.
const MAX_MEMORY_WAIT_SECONDS: f64 = 120.0;
/// How often a job may be preempted while running alone. There is a limit because the memory that
/// other programs seem to take may be the compile's own temporary files, if those are kept in memory.
const MAX_SOLO_PREEMPTIONS: usize = 5;
/// Free memory fluctuates by this much even when no program takes any.
const FREE_MEMORY_NOISE_BYTES: u64 = 128 * MIB;

impl Policy {
    /// Preempts compiles until the others fit into the budget, and returns an action for each.
    pub(super) fn preempt_until_within_budget(&mut self, now: f64) -> Vec<Action> {
        let mut actions = Vec::new();
        loop {
            let remaining: Vec<_> =
                self.running_jobs().filter(|running| !running.compile.is_preempted).collect();
            let needed_bytes: u64 = remaining
                .iter()
                .map(|running| running.compile.current_bytes + running.compile.margin_bytes())
                .sum();
            if needed_bytes <= self.budget.preemption_limit_bytes(remaining.len()) {
                return actions;
            }

            let is_last = remaining.len() == 1;
            let Some(id) = choose_job_to_preempt(&remaining, now) else { return actions };
            if let Some(compile) = self.jobs.get_mut(&id).and_then(|state| state.compile.as_mut()) {
                compile.is_preempted = true;
                compile.was_preempted_last = is_last;
            }
            actions.push(Action::Preempt(id));
        }
    }

    /// Returns why a job that was preempted while running alone can never fit.
    ///
    /// Returns `None` if waiting may help, because something else holds memory that was free before.
    pub(super) fn reason_job_cannot_fit(&self, state: &JobState) -> Option<GiveUpReason> {
        let is_bound_by_hard_limit = self.budget.solo_limit_bytes == self.budget.under_hard_limit_bytes;
        let has_less_than_usual = self.budget.solo_limit_bytes < self.usual_solo_limit_bytes();
        let competes_with_other_build = self.other_builds.count > 0 && !is_bound_by_hard_limit;

        let may_get_more_memory = has_less_than_usual || competes_with_other_build;
        if may_get_more_memory && state.solo_preemptions < MAX_SOLO_PREEMPTIONS {
            None
        } else if is_bound_by_hard_limit {
            Some(GiveUpReason::ExceedsHardLimit)
        } else {
            Some(GiveUpReason::ExceedsFreeMemory)
        }
    }

    /// Records the current limit for a single compile, if it is the highest so far.
    ///
    /// The memory of waiting launchers is added back. Their number varies, and that must not look as if
    /// another program had taken memory.
    pub(super) fn update_best_solo_limit(&mut self) {
        if !self.jobs.is_empty() {
            let limit_without_launchers = self.budget.solo_limit_bytes + self.launcher_bytes();
            self.best_solo_limit_bytes = self.best_solo_limit_bytes.max(limit_without_launchers);
        }
    }

    /// Returns the memory that a single compile can have when no other program takes more than before.
    pub(super) fn usual_solo_limit_bytes(&self) -> u64 {
        self.best_solo_limit_bytes.saturating_sub(self.launcher_bytes() + FREE_MEMORY_NOISE_BYTES)
    }

    fn launcher_bytes(&self) -> u64 {
        WAITING_JOB_BYTES * self.jobs.len() as u64
    }

    /// Returns an [`Action::GiveUp`] if a job has waited too long for other programs to free memory.
    ///
    /// Compiles always end, so the wait starts anew while this build or another gpuwheel build runs any.
    pub(super) fn give_up_if_memory_wait_expired(&mut self, now: f64) -> Option<Action> {
        let is_any_build_compiling = self.other_builds.count > 0 || self.has_running_job();
        for (&id, state) in &mut self.jobs {
            let Some(waiting_since) = &mut state.waiting_for_memory_since else { continue };
            if is_any_build_compiling {
                *waiting_since = now;
            }
            if now - *waiting_since > MAX_MEMORY_WAIT_SECONDS {
                // The job's minimum was set to an eighth more than its peak.
                let peak_bytes = state.min_thread_bytes / 9 * 8;
                return Some(Action::GiveUp { id, peak_bytes, reason: GiveUpReason::ExceedsFreeMemory });
            }
        }
        None
    }
}

/// Chooses the compile that loses the least work for the memory that it frees.
///
/// The compile that has done the most work is preempted last, so that some compile always finishes.
fn choose_job_to_preempt(candidates: &[RunningJob], now: f64) -> Option<JobId> {
    let furthest_along = candidates.iter().max_by(|left, right| {
        left.compile.thread_seconds(now).total_cmp(&right.compile.thread_seconds(now))
    })?;
    let cheapest_other =
        candidates.iter().filter(|candidate| candidate.id != furthest_along.id).min_by(|left, right| {
            lost_seconds_per_byte(left.compile, now).total_cmp(&lost_seconds_per_byte(right.compile, now))
        });
    Some(cheapest_other.unwrap_or(furthest_along).id)
}

/// The small additions keep the ratio meaningful for a compile that has only just started.
fn lost_seconds_per_byte(compile: &RunningCompile, now: f64) -> f64 {
    (compile.thread_seconds(now) + 0.1) / (compile.current_bytes + THREAD_MARGIN_BYTES) as f64
}
