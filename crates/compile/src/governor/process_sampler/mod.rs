//! Finds the build's processes and adds up their memory.
//!
//! This runs up to a hundred times a second, so each system has its own cheap `ProcessTracker`.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod process_stat;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::collections::{BTreeMap, HashSet};

use gpuwheel_model::{launcher::CONFIG_FILE, size::MIB};
use gpuwheel_schedule::CompileSample;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

#[cfg(unix)]
use self::unix::ProcessTracker;
#[cfg(windows)]
use self::windows::ProcessTracker;
use crate::protocol::{NESTED_VARIABLE, UNGOVERNED};

/// The programs that the drivers of GCC and nvcc run to do the real work of a compile.
const COMPILER_BACK_ENDS: [&str; 7] = ["cc1", "cc1plus", "cicc", "cudafe++", "f951", "lto1", "ptxas"];
/// A process that uses at least this much memory counts as large.
const LARGE_PROCESS_BYTES: u64 = 32 * MIB;

/// One of the build's processes, as a `ProcessTracker` reports it.
struct BuildProcess<'a> {
    pid: u32,
    name: &'a str,
    bytes: u64,
    /// Whether the process is running or ready to run.
    is_runnable: bool,
    /// The process group or job object of the governed compile that the process belongs to, if any.
    compile_group: Option<u32>,
    first_seen_at: f64,
}

/// What the build's processes use at one moment.
#[derive(Debug, Default)]
pub(super) struct BuildUsage {
    /// The usage of each governed compile, by its process group or job object.
    pub(super) compiles_by_group: BTreeMap<u32, CompileSample>,
    /// The memory of all the build's other processes, including gpuwheel itself.
    pub(super) other_bytes: u64,
    /// The compilers that are running without the governor's permission.
    pub(super) unmanaged_compilers: Vec<UnmanagedCompiler>,
    /// The large processes that belong to no governed compile.
    pub(super) large_processes: Vec<LargeProcess>,
}

/// A compiler process that no launcher has submitted to the governor.
#[derive(Debug)]
pub(super) struct UnmanagedCompiler {
    pub(super) name: String,
    /// The time since the process was first seen.
    pub(super) age_seconds: f64,
}

/// A process that uses at least [`LARGE_PROCESS_BYTES`] of memory.
#[derive(Debug)]
pub(super) struct LargeProcess {
    pub(super) name: String,
    pub(super) bytes: u64,
}

/// Measures the process trees that make up a build.
#[derive(Default)]
pub(super) struct ProcessSampler {
    tracker: ProcessTracker,
}

impl ProcessSampler {
    /// Includes the process `leader` and its descendants in later samples.
    pub(super) fn add_tree(&mut self, leader: u32) {
        self.tracker.add_tree(leader);
    }

    /// Measures the build. `compile_groups` are the process groups or job objects of the running compiles.
    pub(super) fn sample(&mut self, now: f64, compile_groups: &HashSet<u32>) -> BuildUsage {
        let mut usage =
            BuildUsage { other_bytes: ProcessTracker::current_process_bytes(), ..BuildUsage::default() };

        for process in self.tracker.scan(now, compile_groups) {
            if let Some(group) = process.compile_group {
                let compile = usage.compiles_by_group.entry(group).or_default();
                compile.bytes += process.bytes;
                compile.runnable_processes += usize::from(process.is_runnable);
                continue;
            }

            usage.other_bytes += process.bytes;
            if process.bytes >= LARGE_PROCESS_BYTES {
                let name = process.name.to_owned();
                usage.large_processes.push(LargeProcess { name, bytes: process.bytes });
            }
            if looks_like_a_compiler(&process) && is_unmanaged(process.pid) {
                let name = process.name.to_owned();
                let age_seconds = now - process.first_seen_at;
                usage.unmanaged_compilers.push(UnmanagedCompiler { name, age_seconds });
            }
        }
        usage
    }
}

fn looks_like_a_compiler(process: &BuildProcess) -> bool {
    // Launchers are also called `cl` and `clang`, so a process with such a name counts only once it is large.
    if process.name == "cl" || process.name.starts_with("clang") {
        return process.bytes >= LARGE_PROCESS_BYTES;
    }
    COMPILER_BACK_ENDS.contains(&process.name)
}

/// Whether a compiler process was started without a launcher, or by a launcher that asked no governor.
fn is_unmanaged(pid: u32) -> bool {
    let Ok(mut system) = System::new() else { return false };
    let pid = Pid::from_u32(pid);
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_environ(UpdateKind::Always)
        .with_exe(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
    let Some(process) = system.process(pid) else { return false };

    // A launcher is large too while it reads a source's headers for the object cache.
    let is_launcher = process.exe().is_some_and(|path| path.with_file_name(CONFIG_FILE).exists());
    // A process that has just exited shows no environment variables at all.
    let has_exited = process.environ().is_empty();
    if is_launcher || has_exited {
        return false;
    }

    let nested_value = process
        .environ()
        .iter()
        .find_map(|variable| variable.to_str()?.strip_prefix(NESTED_VARIABLE)?.strip_prefix('='));
    nested_value.is_none_or(|value| value == UNGOVERNED)
}
