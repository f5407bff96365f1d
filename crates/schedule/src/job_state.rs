//! What the policy knows about one job, from its offer to the end of its last compile.

use crate::{
    forecast::{Estimate, EstimateBasis},
    job::Job,
    memory_budget::THREAD_MARGIN_BYTES,
    sample::CompileSample,
};

/// The policy gives up on a job after this many memory failures. The last compile runs alone.
pub(crate) const MAX_MEMORY_FAILURES: usize = 3;
/// A shorter drop in a compile's use of CPUs or memory is only a change of phase, and is ignored.
const PHASE_CHANGE_SECONDS: f64 = 1.5;

/// A job that is waiting or running.
pub(crate) struct JobState {
    pub(crate) job: Job,
    pub(crate) estimate: Estimate,
    /// The job's current compile. It is `None` while the job waits.
    pub(crate) compile: Option<RunningCompile>,
    /// The least memory that each thread must be granted. It is zero until a compile has had too little.
    pub(crate) min_thread_bytes: u64,
    /// How many of its compiles ran out of memory, or were killed by something other than the policy.
    pub(crate) memory_failures: usize,
    pub(crate) has_started_speculatively: bool,
    /// How many jobs that were offered later have started before this one.
    pub(crate) times_overtaken: usize,
    /// How often it was preempted although it ran alone and with its fewest threads.
    pub(crate) solo_preemptions: usize,
    /// After such a preemption, the time since which it has waited for other programs to free memory.
    pub(crate) waiting_for_memory_since: Option<f64>,
}

impl JobState {
    pub(crate) fn new(job: Job, estimate: Estimate) -> Self {
        Self {
            job,
            estimate,
            compile: None,
            min_thread_bytes: 0,
            memory_failures: 0,
            has_started_speculatively: false,
            times_overtaken: 0,
            solo_preemptions: 0,
            waiting_for_memory_since: None,
        }
    }

    /// Returns the expected peak memory of one thread.
    pub(crate) fn thread_bytes(&self) -> u64 {
        self.estimate.peak_bytes.max(self.min_thread_bytes)
    }

    /// Returns the free memory that the job needs to start with its fewest threads.
    pub(crate) fn bytes_to_start(&self) -> u64 {
        (self.thread_bytes() + THREAD_MARGIN_BYTES) * self.job.min_threads as u64
    }

    /// Returns how long a compile with `threads` is expected to take.
    pub(crate) fn duration_seconds(&self, threads: usize) -> f64 {
        self.estimate.cpu_seconds * self.job.targets_per_thread(threads)
    }

    /// Returns the CPU time that the job is still expected to need.
    pub(crate) fn remaining_cpu_seconds(&self, now: f64) -> f64 {
        let used_seconds = self.compile.as_ref().map_or(0.0, |compile| compile.thread_seconds(now));
        (self.estimate.cpu_seconds * self.job.target_count as f64 - used_seconds).max(0.0)
    }

    /// Returns whether one more memory failure would fail the build. Such a job runs with no other beside it.
    pub(crate) fn must_run_alone(&self) -> bool {
        self.memory_failures + 1 >= MAX_MEMORY_FAILURES
    }

    /// Updates the job's running compile, if it has one, with a new sample.
    pub(crate) fn observe(&mut self, now: f64, sample: CompileSample) {
        let Some(compile) = &mut self.compile else { return };
        compile.current_bytes = sample.bytes;
        compile.peak_bytes = compile.peak_bytes.max(sample.bytes);
        compile.update_busy_cpus(now, sample.runnable_processes);

        // A dip does not count before the compile has come close to its expected peak.
        let min_plausible_peak_bytes = if self.estimate.basis == EstimateBasis::CompleteCompile {
            compile.granted_bytes / 10 * 9
        } else {
            compile.granted_bytes / 2
        };
        let has_reached_peak = compile.peak_bytes >= min_plausible_peak_bytes;
        let is_well_below_peak = sample.bytes < compile.peak_bytes / 5 * 3;
        // If a thread has another target to compile, the peak will come back.
        let has_one_target_per_thread = self.job.target_count <= compile.threads;

        if has_one_target_per_thread && has_reached_peak && is_well_below_peak {
            compile.extend_memory_decline(now);
        } else {
            compile.memory_decline = None;
        }
    }
}

/// A compile that has started and has not been reported as ended.
pub(crate) struct RunningCompile {
    pub(crate) started_at: f64,
    pub(crate) threads: usize,
    /// The memory that was set aside for it when it started.
    pub(crate) granted_bytes: u64,
    /// Its memory use in the latest sample.
    pub(crate) current_bytes: u64,
    /// Its highest memory use in any sample.
    pub(crate) peak_bytes: u64,
    memory_decline: Option<MemoryDecline>,
    /// How many CPUs it keeps busy, which may be fewer than its threads.
    pub(crate) busy_cpus: usize,
    /// When a sample last confirmed `busy_cpus`.
    busy_cpus_seen_at: f64,
    /// Whether it was started on an idle CPU with less memory than it was guessed to need.
    pub(crate) is_speculative: bool,
    /// Whether the policy has told the caller to kill it.
    pub(crate) is_preempted: bool,
    /// Whether it was preempted when no other compile was left to preempt.
    pub(crate) was_preempted_last: bool,
}

/// A period in which a compile has used much less than its peak, as when nvcc goes from `cicc` to `ptxas`.
#[derive(Clone, Copy)]
struct MemoryDecline {
    started_at: f64,
    /// The highest memory use during this period.
    peak_bytes: u64,
    /// Whether the period has lasted too long to be only a change of phase.
    is_sustained: bool,
}

impl RunningCompile {
    pub(crate) fn new(now: f64, threads: usize, granted_bytes: u64, is_speculative: bool) -> Self {
        Self {
            started_at: now,
            threads,
            granted_bytes,
            current_bytes: 0,
            peak_bytes: 0,
            memory_decline: None,
            busy_cpus: threads,
            busy_cpus_seen_at: now,
            is_speculative,
            is_preempted: false,
            was_preempted_last: false,
        }
    }

    /// Returns the elapsed time multiplied by the threads. This approximates the CPU time that
    /// preempting the compile would lose.
    pub(crate) fn thread_seconds(&self, now: f64) -> f64 {
        (now - self.started_at) * self.threads as f64
    }

    /// Returns the safety margin for all of its threads.
    pub(crate) fn margin_bytes(&self) -> u64 {
        THREAD_MARGIN_BYTES * self.threads as u64
    }

    /// Returns the memory to keep for this compile when others are admitted.
    ///
    /// That is normally what it was granted. It is more once the compile has outgrown its grant, and
    /// less once its peak is over.
    pub(crate) fn reserved_bytes(&self) -> u64 {
        let expected_bytes = match self.memory_decline {
            Some(decline) if decline.is_sustained => (decline.peak_bytes / 4 * 5).max(self.peak_bytes / 3),
            _ if self.peak_bytes > self.granted_bytes => self.peak_bytes / 10 * 11,
            _ => self.granted_bytes,
        };
        expected_bytes + self.margin_bytes()
    }

    /// Follows a rise at once, but a drop only when it has outlasted a change of phase.
    fn update_busy_cpus(&mut self, now: f64, runnable_processes: usize) {
        if runnable_processes >= self.busy_cpus || now - self.busy_cpus_seen_at > PHASE_CHANGE_SECONDS {
            self.busy_cpus = runnable_processes.clamp(1, self.threads);
            self.busy_cpus_seen_at = now;
        }
    }

    /// Adds the latest sample to the current decline, or starts a decline with it.
    fn extend_memory_decline(&mut self, now: f64) {
        let decline = self.memory_decline.get_or_insert(MemoryDecline {
            started_at: now,
            peak_bytes: 0,
            is_sustained: false,
        });
        decline.peak_bytes = decline.peak_bytes.max(self.current_bytes);
        decline.is_sustained = now - decline.started_at > PHASE_CHANGE_SECONDS;
    }
}
