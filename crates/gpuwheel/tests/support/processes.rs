//! Waiting for the processes that a test started, and sending them signals.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Polls until `condition` holds. The time limit is generous: it only keeps a bug from hanging the tests.
#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(600), "timed out");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process exists and is not a zombie.
pub(crate) fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Sends a signal, such as `INT` or `KILL`, to a command that is still running.
pub(crate) fn send_signal(command: &duct::Handle, signal: &str) {
    duct::cmd!("sh", "-c", format!("kill -s {signal} {}", command.pids()[0])).run().unwrap();
}
