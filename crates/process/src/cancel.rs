//! Ctrl-C and the deadline. Long work checks for both, and returns an error so that every clean-up runs.

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use gpuwheel_model::{Cause, Failure, Result};

use crate::signals;

const RESUME: &str = "Run the same command to resume.";

/// Tells long work when to stop. Clones share their state, so other threads can hold one.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    is_interrupted: Arc<AtomicBool>,
    deadline: Arc<Mutex<Option<Instant>>>,
}

impl Cancel {
    /// Makes Ctrl-C, and other requests to end the process, interrupt the work instead of killing the process.
    pub fn listen_for_signals(&self) -> io::Result<()> {
        signals::set_on_signal(&self.is_interrupted)
    }

    /// Has the same effect as Ctrl-C.
    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Ordering::Relaxed);
    }

    /// Sets the deadline to `limit` after `start`, unless an earlier one is set.
    /// Work stops a little sooner, which leaves time to end processes and remove files.
    pub fn stop_within(&self, limit: Duration, start: Instant) {
        let clean_up_time =
            (limit / 50).clamp(Duration::from_secs(6), Duration::from_secs(60)).min(limit / 5);
        let end = start + limit - clean_up_time;

        let mut deadline = self.lock_deadline();
        if deadline.is_none_or(|earlier| end < earlier) {
            *deadline = Some(end);
        }
    }

    pub fn clear_deadline(&self) {
        *self.lock_deadline() = None;
    }

    pub fn deadline(&self) -> Option<Instant> {
        *self.lock_deadline()
    }

    /// Fails if the work was interrupted or the deadline has passed.
    pub fn check(&self) -> Result<()> {
        self.check_interrupted()?;
        if self.deadline().is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Failure::new(Cause::Deadline, "stopped at the deadline", RESUME));
        }
        Ok(())
    }

    /// Fails if the work was interrupted, and ignores the deadline.
    pub fn check_interrupted(&self) -> Result<()> {
        if self.is_interrupted.load(Ordering::Relaxed) {
            return Err(Failure::new(Cause::Interrupted, "interrupted", RESUME));
        }
        Ok(())
    }

    fn lock_deadline(&self) -> MutexGuard<'_, Option<Instant>> {
        self.deadline.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_deadline_holds_and_leaves_time_to_clean_up() {
        let cancel = Cancel::default();
        let start = Instant::now();
        for seconds in [7200, 3600, 9000] {
            cancel.stop_within(Duration::from_secs(seconds), start);
        }
        assert_eq!(cancel.deadline(), Some(start + Duration::from_secs(3540)));
        assert!(cancel.check().is_ok());
    }

    #[test]
    fn cancelling_one_run_reaches_its_clones_and_no_other_run() {
        let cancel = Cancel::default();
        let clone = cancel.clone();
        cancel.stop_within(Duration::ZERO, Instant::now());
        assert_eq!(clone.check().unwrap_err().cause, Cause::Deadline);
        assert!(clone.check_interrupted().is_ok());

        cancel.interrupt();
        assert_eq!(clone.check().unwrap_err().cause, Cause::Interrupted);
        assert!(Cancel::default().check().is_ok());
    }
}
