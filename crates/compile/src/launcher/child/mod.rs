//! Starts the real compiler and interprets its exit status, with one implementation for each system.
//!
//! A launcher either hands over to the compiler with `exec_or_wait`, or runs it in a `ProcessGroup`
//! that the governor can measure and kill.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(super) use unix::{ProcessGroup, describe_crash, exec_or_wait, exit_code, set_program_name, was_killed};
#[cfg(windows)]
pub(super) use windows::{
    ProcessGroup, describe_crash, exec_or_wait, exit_code, set_program_name, was_killed,
};
