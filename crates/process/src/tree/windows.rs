//! Process trees on Windows. A tree is a job object, which no descendant of its first process can leave.
//!
//! Each job object is named after the id of its first process, so that the governor needs only that id
//! to open the job object of a launcher's compile.

use std::{
    io,
    os::windows::{
        io::{AsRawHandle, HandleOrNull, OwnedHandle},
        process::CommandExt,
    },
    process::Command,
    ptr, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use windows_sys::Win32::{
    Foundation::HANDLE,
    System::{
        JobObjects::{
            AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
            JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS, JobObjectBasicAccountingInformation,
            JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, OpenJobObjectW,
            QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
        },
        SystemServices::{JOB_OBJECT_QUERY, JOB_OBJECT_TERMINATE},
        Threading::{
            CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED, OpenProcess, PROCESS_SET_QUOTA,
            PROCESS_SUSPEND_RESUME, PROCESS_TERMINATE, TerminateProcess,
        },
    },
};

use super::KILLED_EXIT_CODE;

/// How long to wait for killed processes to disappear.
const TERMINATE_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_LISTED_PROCESSES: usize = 4096;

#[link(name = "ntdll")]
unsafe extern "system" {
    /// Resumes a suspended process. `ResumeThread` would need the handle of the process's main thread,
    /// which the standard library does not expose.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// The resources that the processes of a job object have used.
pub struct JobUsage {
    /// The user and kernel time of all processes together.
    pub cpu_seconds: f64,
    /// The most memory that any single process has used.
    pub peak_process_bytes: u64,
}

/// A Windows job object: a group of processes that can be listed, measured and killed together.
pub struct JobObject {
    handle: OwnedHandle,
}

/// Windows' `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with space for many ids.
#[repr(C)]
struct ProcessIdList {
    assigned_count: u32,
    listed_count: u32,
    ids: [usize; MAX_LISTED_PROCESSES],
}

impl JobObject {
    /// Puts a process that was started suspended into a new job object, and lets the process run.
    ///
    /// The job's processes are killed when the returned value is dropped or this process ends.
    /// If this function fails, the suspended process is killed.
    pub fn adopt_suspended(pid: u32) -> io::Result<Self> {
        let process = open_process(pid, PROCESS_SET_QUOTA | PROCESS_SUSPEND_RESUME | PROCESS_TERMINATE)?;
        let result = Self::create_and_resume(pid, &process);
        if result.is_err() {
            // SAFETY: the handle is open.
            unsafe { TerminateProcess(process.as_raw_handle(), KILLED_EXIT_CODE) };
        }
        result
    }

    fn create_and_resume(pid: u32, process: &OwnedHandle) -> io::Result<Self> {
        let name = job_object_name(pid);
        // SAFETY: the name ends with a zero, and a null pointer asks for the default security.
        let handle = into_owned_handle(unsafe { CreateJobObjectW(ptr::null(), name.as_ptr()) })?;
        let job = Self { handle };

        // Without the second flag, a compiler that crashes would wait behind an error dialogue.
        job.set_limit_flags(
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
        )?;

        // SAFETY: both handles are open.
        let is_running = unsafe {
            AssignProcessToJobObject(job.handle.as_raw_handle(), process.as_raw_handle()) != 0
                && NtResumeProcess(process.as_raw_handle()) >= 0
        };
        if is_running { Ok(job) } else { Err(io::Error::last_os_error()) }
    }

    /// Opens the job object whose first process is `pid`. Returns `None` once its owner has closed it.
    pub fn open(pid: u32) -> Option<Self> {
        let name = job_object_name(pid);
        // SAFETY: the name ends with a zero.
        let handle = unsafe { OpenJobObjectW(JOB_OBJECT_QUERY | JOB_OBJECT_TERMINATE, 0, name.as_ptr()) };
        Some(Self { handle: into_owned_handle(handle).ok()? })
    }

    /// Closes the job object without killing the processes that still run.
    /// MSVC starts servers that other compiles go on using.
    pub fn release(self) {
        let _ = self.set_limit_flags(0);
    }

    /// Kills all processes and waits until they are gone, so that their files can be removed.
    pub fn terminate(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.handle.as_raw_handle(), KILLED_EXIT_CODE) };

        let start = Instant::now();
        while !self.process_ids().is_empty() && start.elapsed() < TERMINATE_TIMEOUT {
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Returns the ids of the job's processes, including those in nested job objects.
    pub fn process_ids(&self) -> Vec<u32> {
        let empty_list = ProcessIdList { assigned_count: 0, listed_count: 0, ids: [0; MAX_LISTED_PROCESSES] };
        let list = self.query(JobObjectBasicProcessIdList, empty_list);
        list.ids.iter().take(list.listed_count as usize).map(|id| *id as u32).collect()
    }

    /// Returns the CPU time and memory that the job's processes have used so far.
    pub fn usage(&self) -> JobUsage {
        const TICKS_PER_SECOND: f64 = 1e7;

        let times = self
            .query(JobObjectBasicAccountingInformation, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default());
        let memory =
            self.query(JobObjectExtendedLimitInformation, JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default());
        JobUsage {
            cpu_seconds: (times.TotalUserTime + times.TotalKernelTime) as f64 / TICKS_PER_SECOND,
            peak_process_bytes: memory.PeakProcessMemoryUsed as u64,
        }
    }

    /// Lets Windows fill `buffer` with information of the given class. If that fails, `buffer` is
    /// returned unchanged.
    fn query<T>(&self, class: JOBOBJECTINFOCLASS, mut buffer: T) -> T {
        let pointer = (&raw mut buffer).cast();
        let size = size_of::<T>() as u32;
        // SAFETY: each caller's `T` holds only numbers, and no more than its size is written.
        unsafe {
            QueryInformationJobObject(self.handle.as_raw_handle(), class, pointer, size, ptr::null_mut())
        };
        buffer
    }

    fn set_limit_flags(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;

        let handle = self.handle.as_raw_handle();
        let pointer = (&raw const limits).cast();
        let size = size_of_val(&limits) as u32;
        // SAFETY: the pointer and size are those of a live value of the type that this class takes.
        if unsafe { SetInformationJobObject(handle, JobObjectExtendedLimitInformation, pointer, size) } == 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }
}

/// Returns the name of the job object for `pid`, in UTF-16 and with a closing zero.
fn job_object_name(pid: u32) -> Vec<u16> {
    format!("Local\\gpuwheel-job-{pid}\0").encode_utf16().collect()
}

/// Takes ownership of the handle that a system call has just returned. A null handle means that it failed.
fn into_owned_handle(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: each caller passes a handle that it has just opened, or null.
    let handle_or_null = unsafe { HandleOrNull::from_raw_handle(handle) };
    handle_or_null.try_into().map_err(|_| io::Error::last_os_error())
}

/// Opens the process `pid` with the given `PROCESS_*` access rights.
pub fn open_process(pid: u32, access_rights: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes no pointer.
    into_owned_handle(unsafe { OpenProcess(access_rights, 0, pid) })
}

/// Kills the job object whose first process has the id `group_id`, if it still exists.
pub fn kill_group(group_id: u32) {
    if let Some(job) = JobObject::open(group_id) {
        job.terminate();
    }
}

/// Makes `command` start suspended, so that it can start no child before it is in a job object.
///
/// The command also gets its own process group. Ctrl-C then reaches only gpuwheel, so that no part of
/// the build reports the sudden end of another part as an error.
pub fn prepare_command(command: &mut Command) {
    command.creation_flags(CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP);
}

/// All processes that a command has started.
pub struct ProcessTree {
    job: JobObject,
}

impl ProcessTree {
    /// Tracks and resumes the process `root_pid`, whose command must have gone through [`prepare_command`].
    pub fn new(root_pid: u32) -> Result<Self> {
        let job = JobObject::adopt_suspended(root_pid).context("cannot put the build into a job object")?;
        Ok(Self { job })
    }

    /// Kills every process, and waits for them to exit.
    pub fn terminate(&mut self) {
        self.job.terminate();
    }

    /// Does nothing, because Windows keeps the list of a job's processes itself.
    pub fn refresh(&mut self) {}
}
