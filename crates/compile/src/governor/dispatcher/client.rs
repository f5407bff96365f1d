//! The governor's record of one connected launcher.

use std::{
    net::{Shutdown, TcpStream},
    sync::Arc,
};

use gpuwheel_schedule::Job;

use crate::{
    governor::{AttemptResult, CompileAttempt},
    protocol::{CompileJob, GovernorMessage, send},
};

/// A launcher that has submitted a job and is still connected.
pub(super) struct Client {
    stream: Arc<TcpStream>,
    pub(super) job: CompileJob,
    /// The job's name, which is the same in every checkout of the project.
    pub(super) name: String,
    pub(super) state: JobState,
    /// Whether the job has already been counted among the retried ones.
    pub(super) was_retried: bool,
}

/// How far a client's job has got.
pub(super) enum JobState {
    /// The job is waiting for its turn to check the object cache.
    AwaitingLookup,
    /// The launcher is checking the object cache.
    LookingUp { started_at: f64 },
    /// The job is waiting for the scheduler to start it.
    Queued,
    /// The launcher has been told to run the compiler.
    Running(RunningCompile),
    /// The launcher has been told to finish or to cancel, and will disconnect.
    Done,
}

/// An attempt at a job that is in progress.
pub(super) struct RunningCompile {
    /// The entry for the timeline, which is completed when the attempt ends.
    pub(super) attempt: CompileAttempt,
    /// The compiler's process group or job object, once the launcher has reported it.
    pub(super) group: Option<u32>,
    /// Whether the scheduler has decided to stop the attempt in order to free memory.
    pub(super) is_preempted: bool,
}

impl Client {
    pub(super) fn new(stream: Arc<TcpStream>, job: CompileJob, name: String) -> Self {
        Self { stream, job, name, state: JobState::AwaitingLookup, was_retried: false }
    }

    /// Sends a message to the launcher. An error means that the launcher has gone. It is ignored here,
    /// because the listener reports the disconnection.
    pub(super) fn send(&self, message: &GovernorMessage) {
        let _ = send(&self.stream, message);
    }

    /// Closes the connection, which makes the launcher kill its compiler and exit.
    pub(super) fn disconnect(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }

    /// Describes the job for the scheduler, which may give it up to `max_threads` threads.
    pub(super) fn to_scheduler_job(&self, max_threads: usize) -> Job {
        let passes = self.job.device.map_or(1, |device| device.count.max(1));
        let fixed_threads = self.job.device.and_then(|device| device.fixed_threads);
        Job {
            name: self.name.clone(),
            kind: self.job.kind(),
            target_count: passes,
            min_threads: fixed_threads.unwrap_or(1).clamp(1, passes),
            max_threads: fixed_threads.unwrap_or(max_threads).clamp(1, passes),
        }
    }

    /// Returns a timeline entry for an attempt that began at `start` and has not ended.
    pub(super) fn new_attempt(&self, start: f64) -> CompileAttempt {
        CompileAttempt {
            name: self.name.clone(),
            kind: self.job.kind(),
            start,
            end: start,
            threads: 0,
            predicted_bytes: 0,
            peak_bytes: 0,
            result: AttemptResult::Unfinished,
        }
    }
}
