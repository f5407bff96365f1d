//! Delays the first compiles for a moment, until the build system has submitted the rest.
//!
//! Without the delay, the first job to arrive would start first. With it, the scheduler can start
//! with the longest job.

/// The burst of submissions is over when none has arrived for this long.
const QUIET_SECONDS: f64 = 0.04;
const MAX_DELAY_SECONDS: f64 = 1.5;
/// After this many delays in a row that brought no second job, the build system evidently submits one
/// file at a time, and is no longer waited for.
const MAX_FRUITLESS_DELAYS: usize = 3;

/// Tracks whether compiles are being held back. All times are seconds since the governor started.
#[derive(Default)]
pub(super) struct Debounce {
    current_delay: Option<Delay>,
    /// The number of delays in a row during which no further job arrived.
    fruitless_delays: usize,
}

#[derive(Clone, Copy)]
struct Delay {
    started_at: f64,
    last_job_at: f64,
}

impl Debounce {
    /// Records that a job has entered the queue, which extends a delay that is in progress.
    ///
    /// `may_start_delay` says that the governor was idle, and that the job is worth waiting for others.
    pub(super) fn record_job(&mut self, now: f64, may_start_delay: bool) {
        if let Some(delay) = &mut self.current_delay {
            delay.last_job_at = now;
            self.fruitless_delays = 0;
        } else if may_start_delay && self.fruitless_delays < MAX_FRUITLESS_DELAYS {
            self.current_delay = Some(Delay { started_at: now, last_job_at: now });
            // The delay counts as fruitless until a second job arrives.
            self.fruitless_delays += 1;
        }
    }

    /// Returns how much longer to hold compiles back, or `None` if they may start.
    ///
    /// `has_pending_lookups` says that some jobs are still checking the cache, and may yet enter the queue.
    pub(super) fn seconds_left(&mut self, now: f64, has_pending_lookups: bool) -> Option<f64> {
        let delay = self.current_delay?;
        let last_activity = if has_pending_lookups { now } else { delay.last_job_at };
        let ends_at = (last_activity + QUIET_SECONDS).min(delay.started_at + MAX_DELAY_SECONDS);
        if ends_at <= now {
            self.current_delay = None;
            return None;
        }
        Some(ends_at - now)
    }
}
