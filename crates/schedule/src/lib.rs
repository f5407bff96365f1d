//! The governor's scheduling policy: which compile starts next, with how many threads, and which one
//! is stopped when memory runs short.
//!
//! The policy has no clock and starts no process, so real builds and the simulator can share it.
//! Every time is a number of seconds on the caller's clock. See [`Policy`] for how to drive it.
//!
//! These terms are used throughout:
//!
//! - A *job* is one file to compile or link. The build system *offers* many more jobs than can run
//!   at once, so that the policy has a choice.
//! - A *compile* is one run of the compiler for a job. A job may need several.
//! - To *preempt* a compile is to kill it to free memory. Its job is then queued again.
//! - A *speculative start* uses an idle CPU for a job that may not fit into the free memory.

#![forbid(unsafe_code)]

mod action;
mod cost;
mod forecast;
mod job;
mod job_state;
mod limits;
mod memory_budget;
mod policy;
mod sample;

pub use action::{Action, GiveUpReason, RetryDecision};
pub use cost::{Cost, Costs};
pub use job::{CompileOutcome, Job, JobId, JobKind, ResourceUsage, WAITING_JOB_BYTES};
pub use limits::Limits;
pub use policy::Policy;
pub use sample::{CompileSample, MemorySample, OtherBuilds};
