//! Runs a compiler on Unix, in a process group that is killed if a signal ends the launcher.

use std::{
    ffi::CString,
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
    sync::{
        Once,
        atomic::{AtomicU32, Ordering},
    },
};

use camino::Utf8Path;
use gpuwheel_process::tree::kill_group;
use gpuwheel_schedule::ResourceUsage;
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

/// The process group of the running compiler, or 0 if none is running. The signal handlers read it.
static RUNNING_GROUP: AtomicU32 = AtomicU32::new(0);
/// The unit of `ru_maxrss`, which is bytes on macOS and kibibytes on Linux.
const MAX_RSS_UNIT_BYTES: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };
/// A shell reports a death by signal as this exit code plus the signal's number.
const SIGNAL_EXIT_BASE: i32 = 128;

/// A running compiler and its children.
pub(in crate::launcher) struct ProcessGroup {
    /// The compiler's process id, which is also the group's id.
    id: u32,
}

impl ProcessGroup {
    /// Starts `command` in a new process group. If a signal ends the launcher while the compiler runs,
    /// the group is killed and `output` is removed.
    pub(in crate::launcher) fn spawn(command: &mut Command, output: Option<&Utf8Path>) -> io::Result<Self> {
        static SIGNAL_HANDLERS: Once = Once::new();
        SIGNAL_HANDLERS.call_once(|| install_signal_handlers(output));

        let id = command.process_group(0).spawn()?.id();
        RUNNING_GROUP.store(id, Ordering::SeqCst);
        Ok(Self { id })
    }

    /// Returns the id by which the governor measures and kills the group.
    pub(in crate::launcher) fn id(&self) -> u32 {
        self.id
    }

    /// Waits for the compiler. Returns its status, and the resources that it and the children that it
    /// waited for have used.
    pub(in crate::launcher) fn wait(self) -> io::Result<(ExitStatus, ResourceUsage)> {
        let mut raw_status = 0;
        // SAFETY: all zeros is a valid `rusage`.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        // SAFETY: both pointers are to live local variables.
        let result = unsafe { libc::wait4(self.id as i32, &mut raw_status, 0, &mut usage) };
        if result < 0 {
            return Err(io::Error::last_os_error());
        }
        RUNNING_GROUP.store(0, Ordering::SeqCst);

        let status = ExitStatus::from_raw(raw_status);
        if !status.success() {
            // A compiler driver that was killed leaves its children running.
            kill_group(self.id);
        }

        let cpu_seconds = to_seconds(usage.ru_utime) + to_seconds(usage.ru_stime);
        let largest_bytes = usage.ru_maxrss as u64 * MAX_RSS_UNIT_BYTES;
        Ok((status, ResourceUsage { cpu_seconds, largest_process_bytes: largest_bytes }))
    }
}

fn to_seconds(time: libc::timeval) -> f64 {
    time.tv_sec as f64 + time.tv_usec as f64 / 1e6
}

/// Replaces this process with `command`. It returns only if the program cannot be run.
pub(in crate::launcher) fn exec_or_wait(command: &mut Command) -> io::Result<i32> {
    Err(command.exec())
}

/// Sets the name that the program sees as its own, in `argv[0]`.
pub(in crate::launcher) fn set_program_name(command: &mut Command, name: &Utf8Path) {
    command.arg0(name);
}

/// Whether the compiler, or a program that it ran, was ended by `SIGKILL` or `SIGTERM`.
pub(in crate::launcher) fn was_killed(status: ExitStatus, _printed_an_error: bool) -> bool {
    // If a shell stands between the driver and the killed program, it turns the signal into an exit code.
    let signal = status.signal().or(status.code().map(|code| code - SIGNAL_EXIT_BASE));
    matches!(signal, Some(SIGKILL | SIGTERM))
}

/// Returns the exit code as a shell would report it.
pub(in crate::launcher) fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|signal| SIGNAL_EXIT_BASE + signal))
}

/// Returns words that complete "the compiler ...", if it did not exit normally.
pub(in crate::launcher) fn describe_crash(status: ExitStatus) -> Option<String> {
    status.signal().map(|signal| format!("died due to signal {signal}"))
}

/// Makes the launcher kill the compiler and remove `output` when a signal ends the launcher.
///
/// The compiler is not in the launcher's process group, so it would not receive the signal by itself.
fn install_signal_handlers(output: Option<&Utf8Path>) {
    // An output such as `/dev/null` must not be removed.
    let removable_output = match output {
        Some(path) if path.is_file() || !path.exists() => CString::new(path.as_str()).ok(),
        _ => None,
    };

    for signal in [SIGINT, SIGTERM, SIGHUP] {
        let removable_output = removable_output.clone();
        let handler = move || {
            let group = RUNNING_GROUP.load(Ordering::SeqCst);
            kill_group(group);
            if group != 0
                && let Some(path) = &removable_output
            {
                // SAFETY: the pointer is to a string that the handler owns.
                unsafe { libc::unlink(path.as_ptr()) };
            }
            signal_hook::low_level::exit(SIGNAL_EXIT_BASE + signal)
        };
        // SAFETY: the handler makes only system calls that are safe in a signal handler.
        let _ = unsafe { signal_hook::low_level::register(signal, handler) };
    }
}
