//! Runs a compiler on Windows, in a job object that is terminated if the launcher ends.

use std::{
    io,
    ops::Range,
    os::windows::process::CommandExt,
    process::{Child, Command, ExitStatus},
};

use camino::Utf8Path;
use gpuwheel_process::tree::{JobObject, KILLED_EXIT_CODE};
use gpuwheel_schedule::ResourceUsage;
use windows_sys::Win32::System::Threading::CREATE_SUSPENDED;

use crate::launcher::EXIT_FAILURE;

/// Windows gives an exit code in this range to a process that crashed or could not start.
const CRASH_EXIT_CODES: Range<u32> = 0xC000_0000..0xD000_0000;
/// The exit codes that common tools give to a process that they kill. taskkill and Task Manager use 1,
/// and ported Unix tools use 9, 15 or 143. PowerShell uses -1, which nvcc passes on as 255.
const KILL_EXIT_CODES: [u32; 6] = [1, 9, 15, 143, 255, u32::MAX];

/// A running compiler and its children.
pub(in crate::launcher) struct ProcessGroup {
    child: Child,
    job: JobObject,
}

impl ProcessGroup {
    /// Starts `command` in a new job object. Only the Unix version uses `_output`.
    pub(in crate::launcher) fn spawn(command: &mut Command, _output: Option<&Utf8Path>) -> io::Result<Self> {
        // The process starts suspended, so that it cannot start children before it is in the job object.
        let child = command.creation_flags(CREATE_SUSPENDED).spawn()?;
        Ok(Self { job: JobObject::adopt_suspended(child.id())?, child })
    }

    /// Returns the id by which the governor measures and kills the job object.
    pub(in crate::launcher) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for the compiler. Returns its status, and the resources that the job object has used.
    pub(in crate::launcher) fn wait(mut self) -> io::Result<(ExitStatus, ResourceUsage)> {
        let status = self.child.wait()?;
        let job_usage = self.job.usage();
        let usage = ResourceUsage {
            cpu_seconds: job_usage.cpu_seconds,
            largest_process_bytes: job_usage.peak_process_bytes,
        };

        if status.success() {
            self.job.release();
        } else {
            // A compiler driver that was killed leaves its children running.
            self.job.terminate();
        }
        Ok((status, usage))
    }
}

/// Runs `command` and returns all 32 bits of its exit code. Windows cannot replace a process, as Unix does.
pub(in crate::launcher) fn exec_or_wait(command: &mut Command) -> io::Result<i32> {
    let ProcessGroup { mut child, job } = ProcessGroup::spawn(command, None)?;
    let status = child.wait()?;
    job.release();
    Ok(status.code().unwrap_or(EXIT_FAILURE))
}

/// Does nothing. On Windows a program's name is that of its file, and the view gives the real nvcc's
/// file the right name.
pub(in crate::launcher) fn set_program_name(_command: &mut Command, _name: &Utf8Path) {}

/// Guesses whether the compiler was killed.
///
/// The exit code alone cannot tell, because whoever kills a process chooses it. But a compiler that
/// fails by itself prints an error.
pub(in crate::launcher) fn was_killed(status: ExitStatus, printed_an_error: bool) -> bool {
    let code = status.code().unwrap_or(0) as u32;
    code == KILLED_EXIT_CODE || (!printed_an_error && KILL_EXIT_CODES.contains(&code))
}

/// Returns the exit code, which every process has on Windows.
pub(in crate::launcher) fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code()
}

/// Returns words that complete "the compiler ...", if it crashed or could not start.
pub(in crate::launcher) fn describe_crash(status: ExitStatus) -> Option<String> {
    let code = status.code()? as u32;
    if !CRASH_EXIT_CODES.contains(&code) {
        return None;
    }
    Some(format!("died with status {code:#010X}"))
}
