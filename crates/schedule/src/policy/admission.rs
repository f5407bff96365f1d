//! Chooses the next job to start, and its number of threads.
//!
//! Free memory goes first to the *top job*, which is the waiting job with the highest priority. If the
//! top job does not fit yet, another may start before it only if that will not delay it. This is known
//! as backfilling.

use gpuwheel_model::size::MIB;

use super::{Policy, WaitingJob};
use crate::{
    action::Action,
    forecast::EstimateBasis,
    job::JobId,
    job_state::{JobState, RunningCompile},
    memory_budget::THREAD_MARGIN_BYTES,
};

/// A speculative start needs at least this much memory.
const MIN_SPECULATIVE_BYTES: u64 = 96 * MIB;
/// Speculative starts pause while the CPU time that they have lost is this share of the useful CPU time.
const MAX_SPECULATIVE_LOSS_SHARE: f64 = 0.5;
/// A job gets more threads only if it would otherwise outlast the rest of the build by more than this factor.
const TOLERATED_OVERRUN_FACTOR: f64 = 1.05;

/// A job that has been chosen to start, and what it gets.
struct Admission {
    id: JobId,
    threads: usize,
    granted_bytes: u64,
    is_speculative: bool,
}

/// The memory that other jobs may use while the top job waits.
struct BackfillWindow {
    /// The time at which running compiles should have freed enough memory for the top job.
    top_job_start: f64,
    /// The memory that is free now. A job that ends before `top_job_start` may use all of it.
    free_bytes: u64,
    /// The part of `free_bytes` that the top job will not need. A job may keep it for any length of time.
    spare_bytes: u64,
}

impl Policy {
    /// Marks the best waiting job as running and returns its [`Action::Start`], if any job can start now.
    pub(super) fn start_next_job(&mut self, now: f64) -> Option<Action> {
        let is_at_job_limit = self.running_count() >= self.limits.max_jobs;
        if is_at_job_limit || self.running_jobs().any(|running| running.state.must_run_alone()) {
            return None;
        }

        let Admission { id, threads, granted_bytes, is_speculative } = match self.limits.static_threads {
            Some(threads) => self.choose_in_offer_order(threads)?,
            None => self.choose_by_priority(now)?,
        };

        if self.next_exploratory_job() == Some(id) {
            self.exploratory_job = Some(id);
        }
        for (_, earlier_job) in self.jobs.range_mut(..id) {
            earlier_job.times_overtaken += 1;
        }

        let state = self.jobs.get_mut(&id)?;
        state.has_started_speculatively |= is_speculative;
        state.waiting_for_memory_since = None;
        state.compile = Some(RunningCompile::new(now, threads, granted_bytes, is_speculative));
        Some(Action::Start { id, threads, granted_bytes })
    }

    /// Chooses the job that was offered first, for a build with a static number of threads.
    fn choose_in_offer_order(&self, static_threads: usize) -> Option<Admission> {
        let WaitingJob { id, state } = self.waiting_jobs().next()?;
        if state.must_run_alone() && self.has_running_job() {
            return None;
        }

        let threads = static_threads.clamp(state.job.min_threads, state.job.max_threads);
        let granted_bytes = self.limits.job_bytes * threads as u64;
        Some(Admission { id, threads, granted_bytes, is_speculative: false })
    }

    /// Chooses the top job if it can start, else a job to backfill, else a job to start speculatively.
    fn choose_by_priority(&self, now: f64) -> Option<Admission> {
        let busy_cpus: usize = self.running_jobs().map(|running| running.compile.busy_cpus).sum();
        if busy_cpus >= self.limits.cpus {
            return None;
        }

        let min_remaining_seconds = self.min_remaining_seconds(now);
        let queue = self.waiting_jobs_by_priority(now, min_remaining_seconds);
        let (&top_job, other_jobs) = queue.split_first()?;

        let free_bytes = self.budget.admission_bytes.saturating_sub(self.total_reserved_bytes());
        if fits_into(top_job.state, free_bytes)
            || (!self.has_running_job() && self.may_try_alone(top_job.state))
        {
            return Some(self.admit_with_best_threads(top_job, free_bytes, min_remaining_seconds));
        }

        let window = self.backfill_window(top_job.state, free_bytes, now);
        let is_top_job_starved = self.is_starved(top_job.state);
        for &waiting in other_jobs {
            let state = waiting.state;
            let ends_in_time = state.estimate.basis != EstimateBasis::NoData
                && now + state.duration_seconds(state.job.min_threads) <= window.top_job_start;
            let usable_bytes =
                if ends_in_time && !is_top_job_starved { window.free_bytes } else { window.spare_bytes };
            if fits_into(state, usable_bytes) {
                return Some(self.admit_with_best_threads(waiting, usable_bytes, min_remaining_seconds));
            }
        }

        self.choose_speculative_start(&queue, &window, now)
    }

    fn total_reserved_bytes(&self) -> u64 {
        self.running_jobs().map(|running| running.compile.reserved_bytes()).sum()
    }

    /// Returns whether a job that seems too large should start anyway, when nothing else is running.
    ///
    /// An estimate can be out of date, so such a job normally gets a try. It waits only for memory that
    /// others hold and will give back.
    fn may_try_alone(&self, state: &JobState) -> bool {
        let needed_bytes = state.bytes_to_start();
        let is_blocked_by_other_build = self.other_builds.count > 0
            && needed_bytes.min(self.budget.under_hard_limit_bytes) > self.budget.admission_bytes;

        if state.waiting_for_memory_since.is_some() {
            let has_memory_returned =
                needed_bytes.min(self.usual_solo_limit_bytes()) <= self.budget.solo_limit_bytes;
            !is_blocked_by_other_build && has_memory_returned
        } else {
            !is_blocked_by_other_build || state.estimate.is_guess()
        }
    }

    /// Gives a job the fewest threads that keep it from being the last to finish, as far as they fit
    /// into `usable_bytes`.
    fn admit_with_best_threads(
        &self,
        waiting: WaitingJob,
        usable_bytes: u64,
        min_remaining_seconds: f64,
    ) -> Admission {
        let WaitingJob { id, state } = waiting;
        let job = &state.job;

        // For an unknown file, count threads with the cautious default. One job too many costs only that
        // job's work, but one thread too many puts the work of the job's other threads at risk.
        let thread_bytes = match state.estimate.basis {
            EstimateBasis::NoData => state.thread_bytes().max(self.limits.job_bytes),
            _ => state.thread_bytes(),
        };
        let threads_that_fit = (usable_bytes / (thread_bytes + THREAD_MARGIN_BYTES)) as usize;
        let max_threads = job.max_threads.min(threads_that_fit).min(self.limits.cpus).max(job.min_threads);

        let goal_seconds =
            (min_remaining_seconds * TOLERATED_OVERRUN_FACTOR).max(state.duration_seconds(max_threads));
        let threads = (job.min_threads..=max_threads)
            .find(|&threads| state.duration_seconds(threads) <= goal_seconds)
            .unwrap_or(max_threads);
        Admission { id, threads, granted_bytes: state.thread_bytes() * threads as u64, is_speculative: false }
    }

    /// Predicts when running compiles will have freed enough memory for `top_job`, and how much will then
    /// be left over.
    fn backfill_window(&self, top_job: &JobState, free_bytes: u64, now: f64) -> BackfillWindow {
        let mut running_by_end: Vec<_> =
            self.running_jobs().map(|running| (running.expected_end().max(now), running)).collect();
        running_by_end.sort_by(|(left_end, _), (right_end, _)| left_end.total_cmp(right_end));

        let needed_bytes = if top_job.must_run_alone() { u64::MAX } else { top_job.bytes_to_start() };
        let mut top_job_start = now;
        let mut reserved_bytes = self.total_reserved_bytes();
        for (end, running) in running_by_end {
            top_job_start = end;
            reserved_bytes -= running.compile.reserved_bytes();
            if self.budget.admission_bytes.saturating_sub(reserved_bytes) >= needed_bytes {
                break;
            }
        }

        let leftover_bytes =
            self.budget.admission_bytes.saturating_sub(reserved_bytes).saturating_sub(needed_bytes);
        BackfillWindow { top_job_start, free_bytes, spare_bytes: free_bytes.min(leftover_bytes) }
    }

    /// Uses an idle CPU for the job that least is known about, with whatever memory is free.
    ///
    /// If it fits, similar files probably fit too. If not, it is preempted, and only idle CPU time is lost.
    fn choose_speculative_start(
        &self,
        queue: &[WaitingJob],
        window: &BackfillWindow,
        now: f64,
    ) -> Option<Admission> {
        if !self.may_speculate(now) {
            return None;
        }
        let (top_job, other_jobs) = queue.split_first()?;

        // Memory need not be kept free for a top job whose size is itself a guess.
        let may_delay_top_job = top_job.state.estimate.is_guess() && !self.is_starved(top_job.state);
        let usable_bytes = if may_delay_top_job { window.free_bytes } else { window.spare_bytes };
        let grantable_bytes = usable_bytes.saturating_sub(THREAD_MARGIN_BYTES);
        if grantable_bytes < MIN_SPECULATIVE_BYTES {
            return None;
        }

        // The top job is a candidate only if no other waits. Among equally unknown jobs, the one with the
        // lowest priority is chosen.
        let candidates = if other_jobs.is_empty() { queue } else { other_jobs };
        let chosen = candidates
            .iter()
            .rev()
            .filter(|waiting| self.is_worth_speculating_on(waiting.state))
            .min_by_key(|waiting| waiting.state.estimate.basis)?;
        let granted_bytes = grantable_bytes.min(chosen.state.thread_bytes());
        Some(Admission { id: chosen.id, threads: 1, granted_bytes, is_speculative: true })
    }

    /// Allows one speculative compile at a time, as long as earlier ones have not lost too much CPU time.
    fn may_speculate(&self, now: f64) -> bool {
        let running_seconds: f64 =
            self.running_jobs().map(|running| running.compile.thread_seconds(now)).sum();
        let max_lost_seconds = (self.useful_cpu_seconds + running_seconds) * MAX_SPECULATIVE_LOSS_SHARE;
        let is_speculating = self.running_jobs().any(|running| running.compile.is_speculative);
        self.lost_speculative_cpu_seconds < max_lost_seconds && !is_speculating
    }

    /// Returns whether the job may well need less than its estimate, and can be tried with one thread.
    fn is_worth_speculating_on(&self, state: &JobState) -> bool {
        let is_size_uncertain = match state.estimate.basis {
            EstimateBasis::NoData => !self.limits.is_job_bytes_explicit,
            EstimateBasis::SimilarFiles { .. } => true,
            EstimateBasis::PartialCompile | EstimateBasis::CompleteCompile => false,
        };
        let has_lacked_memory = state.min_thread_bytes > 0;
        is_size_uncertain
            && !state.has_started_speculatively
            && !has_lacked_memory
            && state.job.min_threads == 1
    }
}

/// Returns whether a job can start in `usable_bytes`, beside the compiles that are running.
fn fits_into(state: &JobState, usable_bytes: u64) -> bool {
    state.bytes_to_start() <= usable_bytes && !state.must_run_alone()
}
