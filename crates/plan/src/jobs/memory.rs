//! Works out how much memory a build may use, and how much one compiler thread needs.

use gpuwheel_config::Setting;
use gpuwheel_host::{Memory, MemoryLimit};
use gpuwheel_model::size::{self, GIB, MIB, human};

use crate::builder::PlanBuilder;

/// The default peak of one compiler thread on a file that includes torch's headers.
const THREAD_BYTES_WITH_TORCH: u64 = 4 * GIB;
/// The default peak of one compiler thread on any other file.
const THREAD_BYTES_WITHOUT_TORCH: u64 = 2 * GIB;
const SMALL_RESERVE_BYTES: u64 = 512 * MIB;

const ENLARGE_PAGE_FILE: &str = "The commit limit is tighter than physical memory: enlarge the page file by running \
    SystemPropertiesPerformance and choosing Advanced, then Change.";
const ENLARGE_WSL2: &str = "WSL2 gets half of the computer's memory by default: set `memory=` under `[wsl2]` in \
    %UserProfile%\\.wslconfig, then run `wsl --shutdown`.";

/// The memory that all of a build's compiles may use together.
pub(super) struct MemoryBudget {
    pub(super) bytes: u64,
    /// The free memory that is left for the backend, the linker and everything else on the machine.
    pub(super) reserve_bytes: u64,
    /// A line that shows how the budget was computed.
    pub(super) explanation: String,
}

/// Takes the budget from `--memory`, or else from the available memory less a reserve.
pub(super) fn choose_budget(builder: &mut PlanBuilder) -> MemoryBudget {
    let memory = &builder.host.memory;
    let limit = binding_limit(memory);
    let available_bytes = limit.map_or(memory.available_bytes, MemoryLimit::remaining_bytes);

    if let Some(Setting { value: bytes, origin }) = &builder.settings.memory {
        if *bytes > available_bytes {
            builder.warn(format!(
                "{origin} allows {}, but only {} is available",
                human(*bytes),
                human(available_bytes)
            ));
        }
        // A user who gives a budget has already decided what the machine can spare, so reserve little.
        let reserve_bytes = SMALL_RESERVE_BYTES.min(available_bytes / 10);
        let explanation = format!("{} budget ({origin})", human(*bytes));
        return MemoryBudget { bytes: *bytes, reserve_bytes, explanation };
    }

    let reserve_bytes = (available_bytes / 10).max(SMALL_RESERVE_BYTES).min(available_bytes);
    let bytes = available_bytes - reserve_bytes;
    let available = match limit {
        Some(limit) => format!("{limit} − {} in use", human(limit.used_bytes)),
        None if memory.wsl2 => format!("{} available to WSL2", human(available_bytes)),
        None => format!("{} available", human(available_bytes)),
    };
    let explanation = format!("{available} − {} reserve = {} budget", human(reserve_bytes), human(bytes));
    MemoryBudget { bytes, reserve_bytes, explanation }
}

/// The expected peak of one compiler thread in bytes: from `--job-memory`, the profile, or a default.
pub(super) fn memory_per_thread(builder: &PlanBuilder, includes_torch: bool) -> Setting<u64> {
    if let Some(setting) = &builder.settings.job_memory {
        return setting.clone();
    }
    if let Some(job_memory) = &builder.profile.job_memory
        && let Ok(bytes) = size::parse(job_memory)
    {
        return Setting { value: bytes, origin: "the project's profile".to_owned() };
    }

    if includes_torch {
        Setting { value: THREAD_BYTES_WITH_TORCH, origin: "the default with torch".to_owned() }
    } else {
        Setting { value: THREAD_BYTES_WITHOUT_TORCH, origin: "the default".to_owned() }
    }
}

/// How to get more memory, if a setting of Windows or WSL2 limits it.
pub(super) fn advice_on_getting_more(memory: &Memory) -> Option<&'static str> {
    match binding_limit(memory) {
        Some(limit) if limit.is_commit() => Some(ENLARGE_PAGE_FILE),
        None if memory.wsl2 => Some(ENLARGE_WSL2),
        _ => None,
    }
}

/// The container's limit or Windows' commit limit, if it leaves less room than physical memory does.
fn binding_limit(memory: &Memory) -> Option<&MemoryLimit> {
    memory.limit.as_ref().filter(|limit| limit.remaining_bytes() < memory.available_bytes)
}
