//! One compile, from its offer to its last try.

use serde::{Deserialize, Serialize};

use crate::{
    Use,
    forecast::{Basis, Estimate},
    room::THREAD_MARGIN,
};

/// A drop in a compile's use of CPUs or memory that is shorter than this is only a change of phase.
const PAUSE: f64 = 1.5;

/// Chosen by the caller, and rising with each offer.
pub type Id = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Device,
    #[default]
    Host,
    Link,
    /// A build system trying the compiler out.
    Probe,
}

#[derive(Clone, Debug)]
pub struct Job {
    /// The same for this file in every checkout.
    pub name: String,
    pub kind: Kind,
    /// The targets that threads can compile side by side.
    pub passes: usize,
    /// The two are equal when the project's own `--threads` must stay.
    pub min_threads: usize,
    pub max_threads: usize,
}

impl Job {
    /// How many passes the busiest of `threads` has to do.
    pub(crate) fn rounds(&self, threads: usize) -> f64 {
        self.passes.div_ceil(threads) as f64
    }
}

/// How a try ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Succeeded,
    /// An error or a crash, which another try would repeat.
    Failed,
    Killed,
    /// The compiler itself reported that memory ran out.
    Exhausted,
}

/// The kernel's account of a try.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spent {
    pub cpu_seconds: f64,
    /// The peak of its largest process, which sampling may have missed.
    pub largest_bytes: u64,
}

pub(crate) struct Entry {
    pub(crate) job: Job,
    pub(crate) estimate: Estimate,
    pub(crate) run: Option<Run>,
    /// What each thread must be given, after a try that ran out of room.
    pub(crate) floor_bytes: u64,
    pub(crate) deaths: usize,
    pub(crate) has_gambled: bool,
    /// How many later offers have started before it.
    pub(crate) overtaken: usize,
    /// When other programs took the memory that it needed to run even alone.
    pub(crate) squeezed_at: Option<f64>,
    pub(crate) squeezes: usize,
}

impl Entry {
    pub(crate) fn thread_bytes(&self) -> u64 {
        self.estimate.bytes.max(self.floor_bytes)
    }

    pub(crate) fn seconds(&self, threads: usize) -> f64 {
        self.estimate.seconds * self.job.rounds(threads)
    }

    pub(crate) fn observe(&mut self, now: f64, seen: Use) {
        let Some(run) = &mut self.run else { return };
        (run.bytes, run.peak_bytes) = (seen.bytes, run.peak_bytes.max(seen.bytes));
        if seen.runnable >= run.lanes.0 || now - run.lanes.1 > PAUSE {
            run.lanes = (seen.runnable.clamp(1, run.threads), now);
        }
        let expected = if self.estimate.basis == Basis::Measured {
            run.claim_bytes / 10 * 9
        } else {
            run.claim_bytes / 2
        };
        // Another round of targets would bring the peak back.
        let is_past_peak = self.job.passes <= run.threads
            && run.peak_bytes >= expected
            && seen.bytes < run.peak_bytes / 5 * 3;
        let (since, most) = run.decline.map_or((now, 0), |it| (it.since, it.peak_bytes));
        run.decline = is_past_peak.then_some(Decline {
            since,
            peak_bytes: most.max(seen.bytes),
            is_lasting: now - since > PAUSE,
        });
    }

    /// CPU seconds that are still to come.
    pub(crate) fn work_left(&self, now: f64) -> f64 {
        let spent = self.run.as_ref().map_or(0.0, |run| run.invested(now));
        (self.estimate.seconds * self.job.passes as f64 - spent).max(0.0)
    }
}

pub(crate) struct Run {
    pub(crate) started: f64,
    pub(crate) threads: usize,
    /// What it was admitted with.
    pub(crate) claim_bytes: u64,
    pub(crate) bytes: u64,
    pub(crate) peak_bytes: u64,
    pub(crate) decline: Option<Decline>,
    /// The CPUs that it keeps busy, and when it was last seen to.
    pub(crate) lanes: (usize, f64),
    /// It was started on an idle CPU with less room than it was guessed to need.
    pub(crate) is_gamble: bool,
    pub(crate) is_stopping: bool,
    /// It was stopped although no other compile was left to stop.
    pub(crate) was_last: bool,
}

/// A stretch in which a compile has held much less than its peak, as when `ptxas` follows `cicc`.
#[derive(Clone, Copy)]
pub(crate) struct Decline {
    since: f64,
    peak_bytes: u64,
    is_lasting: bool,
}

impl Run {
    pub(crate) fn invested(&self, now: f64) -> f64 {
        (now - self.started) * self.threads as f64
    }

    pub(crate) fn margin_bytes(&self) -> u64 {
        THREAD_MARGIN * self.threads as u64
    }

    /// Its claim; more once it has outgrown that, and less once its peak is behind it.
    pub(crate) fn reserved_bytes(&self) -> u64 {
        let wanted = match self.decline {
            Some(Decline { is_lasting: true, peak_bytes, .. }) => {
                (peak_bytes / 4 * 5).max(self.peak_bytes / 3)
            }
            _ if self.peak_bytes > self.claim_bytes => self.peak_bytes / 10 * 11,
            _ => self.claim_bytes,
        };
        wanted + self.margin_bytes()
    }
}
