//! The inputs of a simulation: the files to compile, and the machine.

use gpuwheel_schedule::{Cost, Job, Limits};

/// A file to compile.
#[derive(Clone, Debug)]
pub struct SimulatedFile {
    pub job: Job,
    /// The file's true cost, which the policy has to learn.
    pub cost: Cost,
    /// How many of its compiles are killed from outside, each when it is half done.
    pub external_kills: usize,
}

/// The machine on which a simulated build runs.
pub struct SimulatedMachine<'a> {
    pub limits: Limits,
    /// Returns the bytes of memory that other programs leave to the build, at a time in seconds.
    pub memory_at: &'a dyn Fn(f64) -> u64,
    /// The memory of the launcher of each offered job.
    pub launcher_bytes: u64,
}

/// Returns a build time that no schedule can beat.
///
/// It is the largest of three bounds: the longest single compile, the total CPU time divided by the
/// CPUs, and the total of memory × time divided by the memory budget.
pub fn lower_bound_seconds(files: &[SimulatedFile], cpus: usize, budget_bytes: u64) -> f64 {
    let mut longest_compile_seconds: f64 = 0.0;
    let mut total_cpu_seconds = 0.0;
    let mut total_byte_seconds = 0.0;
    for SimulatedFile { job, cost, .. } in files {
        let compile_seconds = cost.cpu_seconds * job.targets_per_thread(job.max_threads.min(cpus));
        longest_compile_seconds = longest_compile_seconds.max(compile_seconds);

        let cpu_seconds = cost.cpu_seconds * job.target_count as f64;
        total_cpu_seconds += cpu_seconds;
        total_byte_seconds += cpu_seconds * cost.peak_bytes as f64;
    }

    let bound_by_cpus = total_cpu_seconds / cpus as f64;
    let bound_by_memory = total_byte_seconds / budget_bytes as f64;
    longest_compile_seconds.max(bound_by_cpus).max(bound_by_memory)
}
