//! Works out how much memory the compiles may use at this moment.

use gpuwheel_model::size::MIB;

use crate::{limits::Limits, sample::MemorySample};

/// A safety margin for each thread: what it can allocate between a sample and the preemption that follows.
pub(crate) const THREAD_MARGIN_BYTES: u64 = 24 * MIB;

/// Limits on the memory of all of this build's compiles together, from the lowest to the highest.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryBudget {
    /// Compiles start as long as their reservations add up to no more than this.
    pub(crate) admission_bytes: u64,
    /// When several compiles together use more than this, one of them is preempted.
    pub(crate) shared_limit_bytes: u64,
    /// When a compile that runs alone uses more than this, even that one is preempted.
    pub(crate) solo_limit_bytes: u64,
    /// What the build's hard limit leaves for compiles, however much the machine has free.
    pub(crate) under_hard_limit_bytes: u64,
}

impl MemoryBudget {
    pub(crate) fn new(limits: &Limits, sample: &MemorySample) -> Self {
        let under_hard_limit_bytes = match limits.hard_limit_bytes {
            Some(hard_limit_bytes) => hard_limit_bytes.saturating_sub(sample.other_bytes),
            None => u64::MAX,
        };
        let compile_bytes: u64 = sample.compiles.values().map(|compile| compile.bytes).sum();
        let obtainable_bytes = compile_bytes + sample.available_bytes;
        let limit_leaving_free =
            |bytes: u64| obtainable_bytes.saturating_sub(bytes).min(under_hard_limit_bytes);

        // Running compiles may grow into part of the reserve. A newer build may take less of it, so
        // that it has preempted its last compile before an older build preempts any.
        let reserve_bytes = limits.reserve_bytes;
        let has_older_build = sample.other_builds.has_older_build;
        let shared_reserve_bytes = if has_older_build { reserve_bytes * 7 / 8 } else { reserve_bytes / 2 };
        let solo_reserve_bytes = if has_older_build { reserve_bytes * 3 / 4 } else { reserve_bytes / 4 };

        Self {
            admission_bytes: limit_leaving_free(reserve_bytes + sample.other_builds.promised_bytes),
            shared_limit_bytes: limit_leaving_free(shared_reserve_bytes),
            solo_limit_bytes: limit_leaving_free(solo_reserve_bytes),
            under_hard_limit_bytes,
        }
    }

    /// Returns the memory use above which one of `compile_count` running compiles is preempted.
    pub(crate) fn preemption_limit_bytes(&self, compile_count: usize) -> u64 {
        if compile_count > 1 { self.shared_limit_bytes } else { self.solo_limit_bytes }
    }
}
