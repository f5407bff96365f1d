//! Process trees on Unix. A tree is the command's session, and all descendants of the session's members.
//!
//! A process group would not be enough, because Ninja puts each compile into a group of its own.

use std::{
    collections::HashSet,
    io,
    os::unix::process::CommandExt,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System};

/// The time between SIGTERM and SIGKILL, in which compilers can remove their partial outputs.
const GRACE_PERIOD: Duration = Duration::from_millis(1500);
/// How long to wait for killed processes to disappear.
const TERMINATE_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// All processes that a command has started.
pub struct ProcessTree {
    session_id: Pid,
    system: System,
    /// The processes that the last refresh found. They are remembered so that a process which has left
    /// the session stays in the tree after its parent has died.
    members: HashSet<Pid>,
}

/// Kills a process group. This is safe to call in a signal handler. An id of 0 means that there is no group.
pub fn kill_group(group_id: u32) {
    // To killpg, 0 would mean this process's own group, and 1 could mean every process.
    if let Ok(group_id @ 2..) = i32::try_from(group_id) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::killpg(group_id, libc::SIGKILL) };
    }
}

/// Makes `command` start in a new session, by which its [`ProcessTree`] is found.
///
/// On Linux, the command also ends if this process is killed. On other systems only its compiles do,
/// when they lose their connection to the governor.
pub fn prepare_command(command: &mut Command) {
    // SAFETY: the function makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(start_new_session) };
}

/// This runs in the child, between fork and exec, so it must not allocate or lock.
fn start_new_session() -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    if unsafe { libc::setsid() } < 0 {
        return Err(io::Error::last_os_error());
    }

    #[cfg(target_os = "linux")]
    // SAFETY: with this option the call takes no pointer.
    if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

impl ProcessTree {
    /// Tracks the process `root_pid`, whose command must have gone through [`prepare_command`].
    pub fn new(root_pid: u32) -> Result<Self> {
        Ok(Self { session_id: Pid::from_u32(root_pid), system: System::new()?, members: HashSet::new() })
    }

    /// Sends SIGTERM to every process, then SIGKILL to those that remain, and waits for them to exit.
    pub fn terminate(&mut self) {
        let start = Instant::now();
        let mut received_sigterm = HashSet::new();
        loop {
            self.refresh();
            // It is safe to give up: a process that is stuck in the kernel dies as soon as it returns.
            if self.members.is_empty() || start.elapsed() > TERMINATE_TIMEOUT {
                return;
            }

            for process in self.members.iter().filter_map(|pid| self.system.process(*pid)) {
                if start.elapsed() > GRACE_PERIOD {
                    process.kill();
                } else if received_sigterm.insert(process.pid()) {
                    process.kill_with(Signal::Term);
                }
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Updates the list of processes. Call this regularly, to notice those that leave the session.
    pub fn refresh(&mut self) {
        let ids_only = ProcessRefreshKind::nothing().without_tasks();
        let remove_dead_processes = true;
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, remove_dead_processes, ids_only);
        let live_processes: Vec<_> = self
            .system
            .processes()
            .values()
            .filter(|process| process.status() != ProcessStatus::Zombie)
            .collect();

        let mut members = HashSet::new();
        for process in &live_processes {
            if self.members.contains(&process.pid()) || process.session_id() == Some(self.session_id) {
                members.insert(process.pid());
            }
        }

        // Add the children of members until there are no more.
        loop {
            let previous_count = members.len();
            for process in &live_processes {
                if process.parent().is_some_and(|parent| members.contains(&parent)) {
                    members.insert(process.pid());
                }
            }
            if members.len() == previous_count {
                break;
            }
        }
        self.members = members;
    }
}
