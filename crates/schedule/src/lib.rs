//! The governor's policy: which compile starts, with how many threads, and which
//! one stops when memory runs short. It has no clock and starts no process, so
//! real builds and the simulator share it.

mod admit;
mod forecast;
mod job;
mod policy;
mod relief;
mod room;
pub mod simulate;
mod urgency;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use job::{Id, Job, Kind, Outcome, Spent};
pub use policy::{Action, Policy, Reason, Verdict};
pub use room::{Neighbours, Reading, Use};

/// What an offered compile holds while it waits: a launcher and its shell.
pub const WAITING_BYTES: u64 = 4 << 20;

/// What a build may use.
#[derive(Clone, Debug)]
pub struct Limits {
    pub cpus: usize,
    /// The most compiles that may run at once.
    pub max_jobs: usize,
    /// The most compiles that the build system has outstanding.
    pub offered: usize,
    /// The budget, when it is a hard limit. Otherwise the machine's free memory decides.
    pub hard_bytes: Option<u64>,
    /// Free memory that is left to the rest of the machine.
    pub reserve_bytes: u64,
    /// The assumed peak of one thread on a file that nothing is known about.
    pub job_bytes: u64,
    /// False when `job_bytes` is only a cautious default, which need not keep a CPU idle.
    pub job_bytes_is_stated: bool,
    /// With this, compiles start in order, `max_jobs` at a time, and none is stopped.
    pub static_threads: Option<usize>,
    /// When the build will be stopped, on the caller's clock.
    pub deadline: Option<f64>,
}

/// What one file costs one thread for one target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub peak_bytes: u64,
    /// CPU time, which unlike the clock does not depend on what else was running.
    pub seconds: f64,
    /// The compile was cut short, so the true figures are at least these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

/// Costs by [`Job::name`].
pub type Costs = BTreeMap<String, Cost>;
