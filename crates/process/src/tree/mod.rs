//! Tracks and terminates all processes that a command, or a single compile, has started.
//!
//! Unix and Windows offer the same three items:
//!
//! - `prepare_command` sets a command up, before it is started, so that its processes can be tracked.
//! - `ProcessTree` stands for all processes of that command, and is made from the command's process id.
//! - `kill_group` kills one compile, given the process id that its launcher reported.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use camino::Utf8Path;

#[cfg(unix)]
pub use unix::{ProcessTree, kill_group, prepare_command};
#[cfg(windows)]
pub use windows::{JobObject, JobUsage, ProcessTree, kill_group, open_process, prepare_command};

/// The exit code that gpuwheel gives to the processes that it kills on Windows.
pub const KILLED_EXIT_CODE: u32 = 137;

/// Removes the output of a compiler that was killed, which Make would take for a finished object file.
/// Only a regular file is removed, because the output may also be `/dev/null`.
pub fn remove_partial_output(output: &Utf8Path) {
    if output.is_file() {
        let _ = std::fs::remove_file(output);
    }
}
