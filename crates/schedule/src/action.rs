//! What the policy tells its caller to do.

use crate::job::{CompileOutcome, JobId};

/// A decision of the policy, which the caller must carry out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Start the compiler for this job.
    Start {
        id: JobId,
        threads: usize,
        /// The memory that the policy has set aside for all of the compile's threads together.
        granted_bytes: u64,
    },
    /// Kill this job's compiler, and then call [`Policy::report_end`](crate::Policy::report_end).
    Preempt(JobId),
    /// Fail the build, because this job cannot be compiled in the memory that there is.
    GiveUp {
        id: JobId,
        /// The most memory that the job's last compile reached.
        peak_bytes: u64,
        reason: GiveUpReason,
    },
}

/// Why a job cannot be compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GiveUpReason {
    /// Even when running alone, it needed more than the build's hard memory limit.
    ExceedsHardLimit,
    /// Even when running alone, it needed more than the machine's free memory.
    ExceedsFreeMemory,
    /// In each of `tries` compiles, it was killed from outside or ran out of memory.
    RepeatedFailures { tries: usize, last_outcome: CompileOutcome },
}

/// What becomes of a job after its compiler has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RetryDecision {
    /// The job is over, and the build system gets this compile's result.
    Final,
    /// The job waits for another compile, unless [`Action::GiveUp`] follows.
    Requeued,
}
