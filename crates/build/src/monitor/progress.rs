//! Estimates how many compiles a build has, and how long the rest will take.

use std::time::{Duration, Instant};

use gpuwheel_compile::governor::GovernorStatus;

use crate::reporter::CompileProgress;

/// The least time between two milestones, and the most.
const MILESTONE_GAP: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_secs(60);
/// The number of links and copies that a build system may count as steps, but offers only at the end.
const FINAL_STEPS: usize = 4;
/// A build system that offers at least this many compiles at once is taken to be a parallel one.
const MANY_OFFERS: usize = 8;

pub(super) struct ProgressEstimator {
    /// At first it is the number of source files, and later a better figure from the build system's offers.
    estimated_total: usize,
    /// How many compiles the build system is allowed to offer at once.
    max_offers: usize,
    /// The number of steps that Ninja says are left.
    ninja_remaining: Option<usize>,
    first_compile_start: Option<Instant>,
    done: usize,
    /// When the build would end at the pace that it had when the last compile finished.
    end_by_pace: Option<Instant>,
    last_milestone: Instant,
    done_at_last_milestone: usize,
}

impl ProgressEstimator {
    pub(super) fn new(source_count: usize, max_offers: usize) -> Self {
        Self {
            estimated_total: source_count,
            max_offers,
            ninja_remaining: None,
            first_compile_start: None,
            done: 0,
            end_by_pace: None,
            last_milestone: Instant::now(),
            done_at_last_milestone: 0,
        }
    }

    pub(super) fn read_line(&mut self, line: &str) {
        if let Some(remaining) = ninja_remaining(line) {
            self.ninja_remaining = Some(remaining);
        }
    }

    pub(super) fn update<'a>(&mut self, status: &'a GovernorStatus) -> CompileProgress<'a> {
        let done = status.finished;
        if !status.running.is_empty() {
            self.first_compile_start.get_or_insert_with(Instant::now);
        }
        let total = self.update_total(status);
        self.update_pace(status, total);

        // The history covers only the compiles that are on offer, so it counts once nearly all of them are.
        let time_left = match status.seconds_left {
            Some(seconds) if done + status.pending_jobs + FINAL_STEPS >= total => {
                Some(Duration::from_secs_f64(seconds))
            }
            _ => self.end_by_pace.and_then(|end| end.checked_duration_since(Instant::now())),
        };
        CompileProgress {
            done,
            cached: status.cached,
            total,
            time_left,
            memory_bytes: status.memory_bytes,
            running: &status.running,
            has_started: self.first_compile_start.is_some() || done > 0,
            is_milestone: self.reach_milestone(done),
        }
    }

    fn update_total(&mut self, status: &GovernorStatus) -> usize {
        // A parallel build system that offers fewer compiles than it may has offered all that it has.
        if (MANY_OFFERS..self.max_offers).contains(&status.pending_jobs) {
            self.estimated_total = status.finished + status.pending_jobs;
        }
        let total = match self.ninja_remaining {
            Some(remaining) => status.finished + remaining,
            None => self.estimated_total,
        };
        total.max(status.finished + status.running.len())
    }

    /// Objects from the cache take no time, so only real compiles set the pace.
    fn update_pace(&mut self, status: &GovernorStatus, total: usize) {
        let done = status.finished;
        if let Some(start) = self.first_compile_start
            && done > self.done.max(status.cached)
        {
            let time_left = start.elapsed().mul_f64((total - done) as f64 / (done - status.cached) as f64);
            self.end_by_pace = Some(Instant::now() + time_left);
        }
        self.done = done;
    }

    fn reach_milestone(&mut self, done: usize) -> bool {
        let waited = self.last_milestone.elapsed();
        let has_advanced = done > self.done_at_last_milestone;
        let is_first = self.done_at_last_milestone == 0;
        let is_milestone = waited >= HEARTBEAT || has_advanced && (is_first || waited >= MILESTONE_GAP);
        if is_milestone {
            self.last_milestone = Instant::now();
            self.done_at_last_milestone = done;
        }
        is_milestone
    }
}

/// The 7 of `[3/10] Building ...`.
fn ninja_remaining(line: &str) -> Option<usize> {
    let (counts, _) = line.strip_prefix('[')?.split_once("] ")?;
    let (finished, total) = counts.split_once('/')?;
    let remaining = total.parse::<u32>().ok()?.checked_sub(finished.parse().ok()?)?;
    remaining.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_total_comes_from_the_sources_then_the_offers_then_ninja() {
        let mut estimator = ProgressEstimator::new(100, 256);
        let mut status = GovernorStatus { finished: 2, pending_jobs: 1, ..GovernorStatus::default() };
        assert_eq!(estimator.update(&status).total, 100);
        status.pending_jobs = 30;
        assert_eq!(estimator.update(&status).total, 32);
        estimator.read_line("[3/10] Building CUDA object a.o");
        estimator.read_line("[4/2] is not Ninja's");
        assert_eq!(estimator.update(&status).total, 9);
    }

    #[test]
    fn only_the_first_of_several_quick_compiles_is_a_milestone() {
        let mut estimator = ProgressEstimator::new(3, 256);
        let milestones = [0, 1, 2].map(|finished| {
            estimator.update(&GovernorStatus { finished, ..GovernorStatus::default() }).is_milestone
        });
        assert_eq!(milestones, [false, true, false]);
    }
}
