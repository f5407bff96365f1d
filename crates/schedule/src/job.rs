//! One compile, from its offer to its last try.

use serde::{Deserialize, Serialize};

use crate::{forecast::Estimate, room::THREAD_MARGIN};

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
    /// The CPUs that it keeps busy, and when it was last seen to.
    pub(crate) lanes: (usize, f64),
    /// It was started on an idle CPU with less room than it was guessed to need.
    pub(crate) is_gamble: bool,
    pub(crate) is_stopping: bool,
    /// It was stopped although no other compile was left to stop.
    pub(crate) was_last: bool,
}

impl Run {
    pub(crate) fn invested(&self, now: f64) -> f64 {
        (now - self.started) * self.threads as f64
    }

    pub(crate) fn margin_bytes(&self) -> u64 {
        THREAD_MARGIN * self.threads as u64
    }

    /// Its claim, or more once it has outgrown that.
    pub(crate) fn reserved_bytes(&self) -> u64 {
        let grown = if self.peak_bytes > self.claim_bytes { self.peak_bytes / 10 * 11 } else { 0 };
        self.claim_bytes.max(grown) + self.margin_bytes()
    }
}
