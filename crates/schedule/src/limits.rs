//! The resources that a build may use.

/// The CPUs, memory and time that a build may use.
#[derive(Clone, Debug)]
pub struct Limits {
    pub cpus: usize,
    /// The most compiles that may run at once.
    pub max_jobs: usize,
    /// The most jobs that the build system offers at once, counting both waiting and running ones.
    pub max_offered_jobs: usize,
    /// A fixed limit on the whole build's memory. Without one, the machine's free memory is the limit.
    pub hard_limit_bytes: Option<u64>,
    /// How much free memory is left to the rest of the machine.
    pub reserve_bytes: u64,
    /// The assumed peak memory of one thread, for a file about which nothing is known.
    pub job_bytes: u64,
    /// Whether `job_bytes` was configured. If not, it is only a cautious default, and the policy
    /// assumes less rather than leave a CPU idle.
    pub is_job_bytes_explicit: bool,
    /// Turns adaptive scheduling off. Jobs then start in order with this many threads, `max_jobs` at
    /// a time, and none is preempted.
    pub static_threads: Option<usize>,
    /// The time at which the build will be stopped.
    pub deadline: Option<f64>,
}
