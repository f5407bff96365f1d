//! How many compiles, of how many threads, fit in memory.

use gpuwheel_model::{
    Cause, Failure,
    launcher::THREADS_VARIABLE,
    size::{self, GIB, MIB, human},
    text,
};
use serde::Serialize;

use crate::{
    config::{self, Setting},
    draft::Draft,
};

/// One compiler thread on a file that includes torch's headers, and on any other.
const TORCH_JOB_BYTES: u64 = 4 * GIB;
const PLAIN_JOB_BYTES: u64 = 2 * GIB;
const SMALLEST_RESERVE: u64 = 512 * MIB;

/// `max_jobs × nvcc_threads × job_memory_bytes ≤ memory_bytes`, unless both counts are 1.
#[derive(Debug, Serialize)]
pub struct Jobs {
    pub max_jobs: usize,
    pub nvcc_threads: usize,
    pub memory_bytes: u64,
    pub job_memory_bytes: u64,
    /// Whether the build is stopped when it uses more than `memory_bytes`.
    pub hard_limit: bool,
    pub arithmetic: Vec<String>,
}

pub(crate) fn size(draft: &mut Draft, targets: usize, with_torch: bool) -> Result<Jobs, Failure> {
    let (memory_bytes, budget) = budget(draft);
    let job = job_memory(draft, with_torch);
    let (cpus, total_cpus) = (draft.host.cpus.usable.max(1), draft.host.cpus.total);
    let fitting = (memory_bytes / job.value) as usize;
    if fitting == 0 {
        draft.warnings.push(format!(
            "one compile may need {}, and the budget is only {}",
            human(job.value),
            human(memory_bytes)
        ));
    }
    let lanes = fitting.clamp(1, cpus);

    let mut caps: Vec<_> = draft.config.jobs.iter().cloned().collect();
    caps.extend(user_count(draft, "MAX_JOBS")?);
    // An earlier `env` sets this one to MAX_JOBS, which the user may since have changed.
    let in_our_shell = draft.host.variables.get(THREADS_VARIABLE).is_some();
    caps.extend(user_count(draft, "CMAKE_BUILD_PARALLEL_LEVEL")?.filter(|_| !in_our_shell));
    let cap = caps.into_iter().min_by_key(|cap| cap.value);
    let thread_cap =
        user_count(draft, "NVCC_THREADS")?.filter(|_| !in_our_shell).map_or(usize::MAX, |it| it.value);

    // Separate files use a CPU better than one file's targets do, so threads get what files cannot fill.
    let files = match draft.project.sources.compile_units {
        _ if draft.project.compiles_serially => 1,
        0 => lanes,
        units => units,
    };
    let busy = files.min(lanes).min(cap.as_ref().map_or(usize::MAX, |cap| cap.value));
    let nvcc_threads = (lanes / busy).min(targets).min(thread_cap).max(1);
    let mut max_jobs = lanes / nvcc_threads;

    let mut arithmetic = vec![
        budget,
        format!(
            "{} ÷ {} a compiler thread ({}) = {fitting} that fit",
            human(memory_bytes),
            human(job.value),
            job.origin
        ),
        format!(
            "{cpus} of {} usable, so {} at once",
            text::count(total_cpus, "CPU"),
            text::count(lanes, "thread")
        ),
    ];
    if let Some(Setting { value, origin }) = cap {
        if value > lanes {
            let why = if value > fitting {
                format!(
                    "would need {} of {}",
                    human(job.value.saturating_mul(value as u64)),
                    human(memory_bytes)
                )
            } else {
                format!("has only {} to run on", text::count(cpus, "CPU"))
            };
            draft.warnings.push(format!("{origin}={value} does not fit: it {why}; using {max_jobs}"));
        } else if value <= max_jobs {
            max_jobs = value;
            arithmetic.push(format!("{origin} allows {}", text::count(value, "job")));
        }
    }
    let worst = job.value.saturating_mul((max_jobs * nvcc_threads) as u64);
    arithmetic.push(format!(
        "{} × {} × {} = {}",
        text::count(max_jobs, "job"),
        text::count(nvcc_threads, "nvcc thread"),
        human(job.value),
        human(worst)
    ));
    Ok(Jobs {
        max_jobs,
        nvcc_threads,
        memory_bytes,
        job_memory_bytes: job.value,
        hard_limit: draft.config.memory.is_some(),
        arithmetic,
    })
}

/// The budget, and how it was worked out.
fn budget(draft: &mut Draft) -> (u64, String) {
    let memory = &draft.host.memory;
    let (available, seen) = match memory.limit.as_ref().filter(|limit| limit.room() < memory.available_bytes)
    {
        Some(limit) => {
            let seen = format!(
                "{} container limit ({}) − {} in use",
                human(limit.limit_bytes),
                limit.source,
                human(limit.used_bytes)
            );
            (limit.room(), seen)
        }
        None => (memory.available_bytes, format!("{} available", human(memory.available_bytes))),
    };
    if let Some(given) = &draft.config.memory {
        if given.value > available {
            draft.warnings.push(format!(
                "{} allows {}, but only {} is available",
                given.origin,
                human(given.value),
                human(available)
            ));
        }
        return (given.value, format!("{} budget ({})", human(given.value), given.origin));
    }
    // For the backend, the linker, and everything else on the machine.
    let reserve = (available / 10).max(SMALLEST_RESERVE).min(available);
    (
        available - reserve,
        format!("{seen} − {} reserve = {} budget", human(reserve), human(available - reserve)),
    )
}

fn job_memory(draft: &Draft, with_torch: bool) -> Setting<u64> {
    let from_profile = draft.profile.job_memory.as_deref().and_then(|text| size::parse(text).ok());
    let (value, origin) = match from_profile {
        Some(bytes) => (bytes, "the project's profile"),
        None if with_torch => (TORCH_JOB_BYTES, "the default with torch"),
        None => (PLAIN_JOB_BYTES, "the default"),
    };
    draft.config.job_memory.clone().unwrap_or(Setting { value, origin: origin.to_owned() })
}

fn user_count(draft: &Draft, name: &str) -> Result<Option<Setting<usize>>, Failure> {
    let Some(text) = draft.user_variable(name) else { return Ok(None) };
    // To nvcc and Ninja, 0 means no limit.
    if text.trim() == "0" {
        return Ok(None);
    }
    let refuse = |problem| {
        Failure::new(
            Cause::BadConfig,
            format!("{name}: {problem}"),
            "Unset it, or give a whole number from 1.",
        )
    };
    Ok(Some(Setting { value: config::count(text).map_err(refuse)?, origin: name.to_owned() }))
}
