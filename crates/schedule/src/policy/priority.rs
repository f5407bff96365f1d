//! Orders the waiting jobs so that the build ends as soon as possible.

use std::cmp::{Ordering, Reverse};

use super::{Policy, WaitingJob};
use crate::{
    forecast::EstimateBasis,
    job::{JobId, JobKind},
    job_state::JobState,
};

/// A job is starved once it has been overtaken this many times for each job that can be on offer.
const STARVATION_FACTOR: usize = 4;
/// A job is on the critical path if it alone takes this share of the time that the build has left.
const CRITICAL_SHARE_OF_REMAINING_TIME: f64 = 0.7;

/// The classes of waiting jobs, from the lowest priority to the highest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PriorityClass {
    /// The deadline would cut the job off, and its work would be lost.
    MissesDeadline,
    Normal,
    /// Starting it evens out the mix of memory-heavy and light compiles that are running.
    BalancesMemory,
    /// It needs so much memory that few others can run beside it, so it is hard to fit in late.
    LargeMemory,
    /// The build cannot end before it does, or similar files will be estimated from it.
    Critical,
    /// It is a link or a compiler probe, and the build system holds back more work until it ends.
    BlocksBuildSystem,
    /// Too many later jobs have started before it.
    Starved,
}

struct Priority {
    class: PriorityClass,
    /// Within a class, the job with the highest score starts first. Usually that is the longest job.
    score: f64,
}

impl Priority {
    fn compare(&self, other: &Self) -> Ordering {
        self.class.cmp(&other.class).then_with(|| self.score.total_cmp(&other.score))
    }
}

/// The facts about the whole build on which each job's priority depends.
struct PriorityInputs {
    now: f64,
    /// See [`Policy::min_remaining_seconds`].
    min_remaining_seconds: f64,
    exploratory_job: Option<JobId>,
    /// The average memory of a thread in all remaining work, weighted by time.
    remaining_thread_bytes: f64,
    /// The average memory granted to a thread that is running now.
    running_thread_bytes: f64,
}

/// The estimated work that the offered jobs have left.
struct RemainingWork {
    cpu_seconds: f64,
    /// The sum of each job's CPU time multiplied by its memory per thread.
    byte_seconds: f64,
}

impl Policy {
    /// Returns how long the offered jobs will take. Returns `None` if there are none, or if one of them
    /// has never been compiled completely.
    pub fn seconds_left(&self, now: f64) -> Option<f64> {
        let are_all_measured =
            self.jobs.values().all(|state| state.estimate.basis == EstimateBasis::CompleteCompile);
        if self.jobs.is_empty() || !are_all_measured {
            return None;
        }

        let mut seconds = self.min_remaining_seconds(now);
        for running in self.running_jobs() {
            seconds = seconds.max(running.expected_end() - now);
        }
        Some(seconds)
    }

    /// Returns the shortest time in which the CPUs and the memory budget allow all offered jobs to finish.
    pub(super) fn min_remaining_seconds(&self, now: f64) -> f64 {
        let work = self.remaining_work(now);
        let bound_by_cpus = work.cpu_seconds / self.limits.cpus as f64;
        let bound_by_memory = work.byte_seconds / self.budget.admission_bytes.max(1) as f64;
        bound_by_cpus.max(bound_by_memory)
    }

    /// Returns the waiting jobs, with the highest priority first. Equal ones stay in the order of their offers.
    pub(super) fn waiting_jobs_by_priority(
        &self,
        now: f64,
        min_remaining_seconds: f64,
    ) -> Vec<WaitingJob<'_>> {
        let work = self.remaining_work(now);
        let granted_bytes: u64 = self.running_jobs().map(|running| running.compile.granted_bytes).sum();
        let inputs = PriorityInputs {
            now,
            min_remaining_seconds,
            exploratory_job: self.next_exploratory_job(),
            remaining_thread_bytes: work.byte_seconds / work.cpu_seconds,
            running_thread_bytes: granted_bytes as f64 / self.running_threads().max(1) as f64,
        };

        let mut queue: Vec<_> =
            self.waiting_jobs().map(|waiting| (self.priority_of(waiting, &inputs), waiting)).collect();
        queue.sort_by(|(left, _), (right, _)| right.compare(left));
        queue.into_iter().map(|(_, waiting)| waiting).collect()
    }

    fn priority_of(&self, waiting: WaitingJob, inputs: &PriorityInputs) -> Priority {
        let state = waiting.state;
        let seconds = state.duration_seconds(state.job.min_threads);
        let thread_bytes = state.thread_bytes() as f64;

        if self.is_starved(state) {
            Priority { class: PriorityClass::Starved, score: 0.0 }
        } else if matches!(state.job.kind, JobKind::Link | JobKind::Probe) {
            Priority { class: PriorityClass::BlocksBuildSystem, score: 0.0 }
        } else if self.would_miss_deadline(state, inputs.now) {
            // The shortest goes first, because it has the best chance of finishing after all.
            Priority { class: PriorityClass::MissesDeadline, score: -seconds }
        } else if seconds >= inputs.min_remaining_seconds * CRITICAL_SHARE_OF_REMAINING_TIME {
            Priority { class: PriorityClass::Critical, score: seconds }
        } else if inputs.exploratory_job == Some(waiting.id) {
            Priority { class: PriorityClass::Critical, score: 0.0 }
        } else if thread_bytes > self.budget.admission_bytes as f64 / 4.0 {
            Priority { class: PriorityClass::LargeMemory, score: seconds * thread_bytes }
        } else if self.balances_memory(state, inputs) {
            Priority { class: PriorityClass::BalancesMemory, score: seconds }
        } else {
            Priority { class: PriorityClass::Normal, score: seconds }
        }
    }

    /// Returns whether so many later jobs have started before this one that it must go next.
    pub(super) fn is_starved(&self, state: &JobState) -> bool {
        state.times_overtaken >= STARVATION_FACTOR * self.limits.max_offered_jobs
    }

    fn would_miss_deadline(&self, state: &JobState, now: f64) -> bool {
        let Some(deadline) = self.limits.deadline else { return false };
        !state.estimate.is_guess() && now + state.duration_seconds(state.job.max_threads) > deadline
    }

    /// Returns whether starting the job brings the running compiles' average memory closer to that of all
    /// remaining work.
    ///
    /// Keeping the two alike avoids a heavy phase with idle CPUs, followed by a light phase with idle memory.
    fn balances_memory(&self, state: &JobState, inputs: &PriorityInputs) -> bool {
        // An uncertain estimate is no reason to delay a long job, unless memory is short.
        let bytes_for_all_cpus = inputs.remaining_thread_bytes * self.limits.cpus as f64;
        let is_memory_short = bytes_for_all_cpus > self.budget.admission_bytes as f64 / 2.0;
        if !is_memory_short && state.estimate.basis != EstimateBasis::CompleteCompile {
            return false;
        }

        let is_job_heavy = state.thread_bytes() as f64 >= inputs.remaining_thread_bytes;
        let are_running_jobs_light = inputs.running_thread_bytes <= inputs.remaining_thread_bytes;
        is_job_heavy == are_running_jobs_light
    }

    /// Returns the unmeasured source that least is known about, unless an earlier such job is still running.
    ///
    /// Starting one of these at a time discovers a family of heavy files while there are still light ones
    /// to run beside it.
    pub(super) fn next_exploratory_job(&self) -> Option<JobId> {
        let previous_job = self.exploratory_job.and_then(|id| self.jobs.get(&id));
        if previous_job.is_some_and(|state| state.compile.is_some()) {
            return None;
        }

        // Among equally unknown jobs, prefer GPU code, and then the latest offer.
        let least_known = self
            .waiting_jobs()
            .filter(|waiting| waiting.state.estimate.is_guess() && waiting.state.job.kind.compiles_source())
            .min_by_key(|waiting| {
                (waiting.state.estimate.basis, waiting.state.job.kind, Reverse(waiting.id))
            })?;
        Some(least_known.id)
    }

    fn remaining_work(&self, now: f64) -> RemainingWork {
        let mut work = RemainingWork { cpu_seconds: 0.0, byte_seconds: 0.0 };
        for state in self.jobs.values() {
            let cpu_seconds = state.remaining_cpu_seconds(now);
            work.cpu_seconds += cpu_seconds;
            work.byte_seconds += cpu_seconds * state.thread_bytes() as f64;
        }
        work
    }
}
