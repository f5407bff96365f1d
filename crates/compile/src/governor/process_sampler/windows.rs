//! Tracks the build's processes on Windows, where each job object lists its members.
//!
//! The memory of a process is its committed memory, because that is what runs out on Windows.

use std::{
    collections::{HashMap, HashSet},
    os::windows::io::{AsRawHandle, OwnedHandle},
};

use gpuwheel_process::tree::{JobObject, open_process};
use windows_sys::Win32::{
    Foundation::{FILETIME, HANDLE},
    System::{
        ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS},
        Threading::{
            GetCurrentProcess, GetProcessTimes, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_VM_READ,
            QueryFullProcessImageNameW,
        },
    },
};

use super::{BuildProcess, LARGE_PROCESS_BYTES};

/// A small process outside the compiles, such as a waiting launcher, is read only this often.
const IDLE_READ_INTERVAL_SECONDS: f64 = 1.0;
/// CPU time advances in steps of 16 ms, so a process counts as running for this long after its CPU
/// time last grew.
const STILL_RUNNING_SECONDS: f64 = 0.1;

/// Remembers the build's processes between samples.
#[derive(Default)]
pub(super) struct ProcessTracker {
    /// The processes whose job objects make up the build.
    leaders: Vec<u32>,
    /// The build's processes, by id.
    tracked: HashMap<u32, TrackedProcess>,
}

impl ProcessTracker {
    /// Tracks the members of the job object that was made for the process `leader`.
    pub(super) fn add_tree(&mut self, leader: u32) {
        self.leaders.push(leader);
    }

    /// Returns the memory that gpuwheel's own process uses.
    pub(super) fn current_process_bytes() -> u64 {
        // SAFETY: the call takes no pointer.
        committed_bytes(unsafe { GetCurrentProcess() })
    }

    /// Brings the list of the build's processes up to date, and returns it.
    pub(super) fn scan(
        &mut self,
        now: f64,
        compile_groups: &HashSet<u32>,
    ) -> impl Iterator<Item = BuildProcess<'_>> {
        let group_by_pid = self.list_live_processes(compile_groups);
        self.tracked.retain(|pid, _| group_by_pid.contains_key(pid));

        for (&pid, compile_group) in &group_by_pid {
            if !self.tracked.contains_key(&pid)
                && let Some(process) = TrackedProcess::open(pid, now)
            {
                self.tracked.insert(pid, process);
            }
            if let Some(process) = self.tracked.get_mut(&pid)
                && (compile_group.is_some() || process.needs_reading(now))
            {
                process.read_usage(now);
            }
        }

        self.tracked.iter().map(move |(pid, process)| BuildProcess {
            pid: *pid,
            name: &process.name,
            bytes: process.bytes,
            is_runnable: now - process.last_ran_at <= STILL_RUNNING_SECONDS,
            compile_group: group_by_pid[pid],
            first_seen_at: process.first_seen_at,
        })
    }

    /// Maps the id of each of the build's processes to the compile that it belongs to, if any.
    fn list_live_processes(&self, compile_groups: &HashSet<u32>) -> HashMap<u32, Option<u32>> {
        let mut group_by_pid = HashMap::new();
        for &leader in &self.leaders {
            for pid in job_members(leader) {
                group_by_pid.insert(pid, None);
            }
        }
        for &group in compile_groups {
            for pid in job_members(group) {
                group_by_pid.insert(pid, Some(group));
            }
        }
        group_by_pid
    }
}

struct TrackedProcess {
    /// While this handle is open, Windows gives no other process the same id.
    handle: OwnedHandle,
    name: String,
    bytes: u64,
    cpu_ticks: u64,
    first_seen_at: f64,
    last_read_at: f64,
    /// When the process's CPU time was last seen to have grown.
    last_ran_at: f64,
}

impl TrackedProcess {
    fn open(pid: u32, now: f64) -> Option<Self> {
        let handle = open_process(pid, PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_VM_READ).ok()?;
        let name = program_name(handle.as_raw_handle());
        Some(Self {
            handle,
            name,
            bytes: 0,
            cpu_ticks: 0,
            first_seen_at: now,
            last_read_at: now,
            last_ran_at: now,
        })
    }

    /// Whether the memory of a process outside the compiles is worth reading again.
    fn needs_reading(&self, now: f64) -> bool {
        let is_new = self.last_read_at <= self.first_seen_at;
        self.bytes >= LARGE_PROCESS_BYTES || is_new || now - self.last_read_at >= IDLE_READ_INTERVAL_SECONDS
    }

    fn read_usage(&mut self, now: f64) {
        let cpu_ticks = total_cpu_ticks(self.handle.as_raw_handle());
        if cpu_ticks != self.cpu_ticks {
            self.cpu_ticks = cpu_ticks;
            self.last_ran_at = now;
        }
        self.bytes = committed_bytes(self.handle.as_raw_handle());
        self.last_read_at = now;
    }
}

/// Returns the ids of the processes in the job object that was made for the process `leader`.
fn job_members(leader: u32) -> Vec<u32> {
    JobObject::open(leader).map(|job| job.process_ids()).unwrap_or_default()
}

/// Returns the lowercase name of a process's program without `.exe`, or an empty string if it cannot be read.
fn program_name(process: HANDLE) -> String {
    let mut buffer = [0_u16; 1024];
    let mut length = buffer.len() as u32;
    // SAFETY: the handle is open, and `length` is the length of the buffer.
    let succeeded = unsafe { QueryFullProcessImageNameW(process, 0, buffer.as_mut_ptr(), &mut length) } != 0;
    if !succeeded {
        return String::new();
    }

    let path = String::from_utf16_lossy(&buffer[..length as usize]).to_lowercase();
    let file_name = path.rsplit('\\').next().unwrap_or_default();
    file_name.trim_end_matches(".exe").to_owned()
}

/// Returns the sum of a process's kernel time and user time.
fn total_cpu_ticks(process: HANDLE) -> u64 {
    let mut creation_time = FILETIME::default();
    let mut exit_time = FILETIME::default();
    let mut kernel_time = FILETIME::default();
    let mut user_time = FILETIME::default();
    // SAFETY: the handle is open, and the pointers are to live local variables.
    unsafe { GetProcessTimes(process, &mut creation_time, &mut exit_time, &mut kernel_time, &mut user_time) };

    let to_ticks = |time: FILETIME| (u64::from(time.dwHighDateTime) << 32) | u64::from(time.dwLowDateTime);
    to_ticks(kernel_time) + to_ticks(user_time)
}

fn committed_bytes(process: HANDLE) -> u64 {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the handle is open, and the size is that of the value pointed to.
    unsafe { K32GetProcessMemoryInfo(process, &mut counters, size_of_val(&counters) as u32) };
    counters.PagefileUsage as u64
}
