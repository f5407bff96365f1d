//! The results of a simulation.

use gpuwheel_schedule::{Costs, GiveUpReason, JobId};

/// What happened in a simulated build. A job's id is the index of its file.
#[derive(Debug, Default)]
pub struct SimulationReport {
    /// How long the build took, in simulated time.
    pub seconds: f64,
    pub finished_files: usize,
    /// The most memory that the whole build used at once.
    pub peak_bytes: u64,
    pub preemptions: usize,
    /// In how many time steps the build used more memory than the machine had. A real kernel would then
    /// have killed a process.
    pub kernel_kills: usize,
    /// The job on which the policy gave up, and why.
    pub given_up: Option<(JobId, GiveUpReason)>,
    /// Every start of a compile, in order.
    pub starts: Vec<CompileStart>,
    /// The costs that the policy recorded for the history.
    pub measured_costs: Costs,
}

/// The start of one compile.
#[derive(Clone, Copy, Debug)]
pub struct CompileStart {
    pub id: JobId,
    pub started_at: f64,
    pub threads: usize,
    /// How many compiles were then running, including this one.
    pub running_compiles: usize,
    /// The memory granted to all of those compiles together.
    pub total_granted_bytes: u64,
}
