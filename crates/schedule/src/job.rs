//! How the caller describes a job, and the end of a compile, to the policy.

use serde::{Deserialize, Serialize};

/// The memory that an offered job holds while it waits: a launcher and the shell that started it.
pub const WAITING_JOB_BYTES: u64 = 4 << 20;

/// Identifies a job. The caller chooses it, and must give each offer a higher one than the last.
pub type JobId = u64;

/// What a job does. The order matters: `kind <= JobKind::Host` means that it compiles a source file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    /// It compiles a source with GPU code.
    Device,
    /// It compiles a source for the CPU only.
    #[default]
    Host,
    /// It links objects.
    Link,
    /// The build system is testing the compiler.
    Probe,
}

impl JobKind {
    pub(crate) fn compiles_source(self) -> bool {
        matches!(self, Self::Device | Self::Host)
    }
}

/// One file that the build system wants compiled or linked.
#[derive(Clone, Debug)]
pub struct Job {
    /// The file's key in the history. It is the same in every checkout of the project.
    pub name: String,
    pub kind: JobKind,
    /// How many GPU targets the file is compiled for, or 1 if none. Each thread compiles one target at a time.
    pub target_count: usize,
    /// The fewest threads that the policy may choose. It equals `max_threads` when the project's own
    /// `--threads` must be kept.
    pub min_threads: usize,
    /// The most threads that the policy may choose.
    pub max_threads: usize,
}

impl Job {
    /// Returns how many targets the busiest thread compiles, one after another, if there are `threads`.
    pub fn targets_per_thread(&self, threads: usize) -> f64 {
        self.target_count.div_ceil(threads) as f64
    }
}

/// How a compile ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CompileOutcome {
    Succeeded,
    /// The compiler reported an error or crashed, and would do so again.
    Failed,
    /// The governor or something else, such as the kernel, killed the compiler.
    Killed,
    /// The compiler itself reported that it ran out of memory.
    #[serde(rename = "exhausted")]
    OutOfMemory,
}

/// What a compile used, as the kernel reports it when the compile ends.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ResourceUsage {
    pub cpu_seconds: f64,
    /// The peak memory of the compile's largest process. Periodic sampling may have missed that peak.
    #[serde(rename = "largest_bytes")]
    pub largest_process_bytes: u64,
}
