//! Reads the upper limits that the user puts on jobs and threads, through options and variables.

use gpuwheel_config::{Setting, values::JobCount};
use gpuwheel_model::{Cause, Failure, Result, launcher::THREADS_VARIABLE};

use crate::builder::PlanBuilder;

const NO_CAP: usize = usize::MAX;

pub(super) struct UserCaps {
    /// The lowest of `--jobs`, `MAX_JOBS` and `CMAKE_BUILD_PARALLEL_LEVEL`.
    pub(super) jobs: Option<Setting<usize>>,
    /// The lower of the two variables, or `usize::MAX` if neither is set.
    pub(super) jobs_from_variables: usize,
    /// The value of `NVCC_THREADS`, or `usize::MAX` if it is not set.
    pub(super) nvcc_threads: usize,
}

impl UserCaps {
    pub(super) fn read(builder: &PlanBuilder) -> Result<Self> {
        let max_jobs = read_count(builder, "MAX_JOBS")?;
        let mut cmake_jobs = read_count(builder, "CMAKE_BUILD_PARALLEL_LEVEL")?;
        let mut nvcc_threads = read_count(builder, "NVCC_THREADS")?;

        // In a shell that `gpuwheel env` has set up, these two hold gpuwheel's earlier counts. The user may
        // have changed MAX_JOBS since then, and they must not hold it down.
        let is_in_gpuwheel_shell = builder.host.env.get(THREADS_VARIABLE).is_some();
        if is_in_gpuwheel_shell {
            cmake_jobs = None;
            nvcc_threads = None;
        }

        let from_variables = lower_of(max_jobs, cmake_jobs);
        Ok(Self {
            jobs_from_variables: from_variables.as_ref().map_or(NO_CAP, |cap| cap.value),
            jobs: lower_of(builder.settings.jobs.clone(), from_variables),
            nvcc_threads: nvcc_threads.map_or(NO_CAP, |cap| cap.value),
        })
    }

    /// The cap on jobs, or `usize::MAX` if there is none.
    pub(super) fn job_count(&self) -> usize {
        self.jobs.as_ref().map_or(NO_CAP, |cap| cap.value)
    }
}

/// Returns the lower cap, or `first` if they are equal.
fn lower_of(first: Option<Setting<usize>>, second: Option<Setting<usize>>) -> Option<Setting<usize>> {
    [first, second].into_iter().flatten().min_by_key(|cap| cap.value)
}

fn read_count(builder: &PlanBuilder, variable: &str) -> Result<Option<Setting<usize>>> {
    let Some(text) = builder.user_variable(variable) else { return Ok(None) };
    // To nvcc and Ninja, 0 means no limit.
    if text.trim() == "0" {
        return Ok(None);
    }

    match text.parse() {
        Ok(JobCount(count)) => Ok(Some(Setting { value: count, origin: variable.to_owned() })),
        Err(problem) => Err(Failure::new(
            Cause::BadConfig,
            format!("{variable}: {problem}"),
            "Unset it, or give a whole number from 1.",
        )),
    }
}
