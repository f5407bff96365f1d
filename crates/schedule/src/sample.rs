//! The measurements that the caller takes several times a second and passes to the policy.

use std::collections::BTreeMap;

use crate::job::JobId;

/// The memory use of the build and of the machine at one moment.
#[derive(Clone, Debug, Default)]
pub struct MemorySample {
    /// What each running compile uses.
    pub compiles: BTreeMap<JobId, CompileSample>,
    /// The memory used by the rest of this build: gpuwheel, the backend and waiting launchers.
    pub other_bytes: u64,
    /// The memory that the machine or container still has available.
    pub available_bytes: u64,
    pub other_builds: OtherBuilds,
}

/// What all processes of one compile use at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct CompileSample {
    pub bytes: u64,
    /// How many of its processes are running or ready to run.
    pub runnable_processes: usize,
}

/// The other gpuwheel builds that are compiling on this machine.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OtherBuilds {
    pub count: usize,
    /// Memory that those builds have reserved for their compiles, and that is not in use yet.
    pub promised_bytes: u64,
    /// Whether one of them started before this build. If so, this build gives up memory first.
    pub has_older_build: bool,
}
