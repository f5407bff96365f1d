//! Watches a process tree from outside. It shares no code with the governor, so tests can check the governor.

use std::collections::HashSet;

use anyhow::Result;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

/// Takes snapshots of one process and its descendants.
pub struct Observer {
    system: System,
    root: Pid,
}

/// One process in a snapshot.
#[derive(Clone, Debug)]
pub struct Seen {
    pub pid: u32,
    /// The name of the program that the process is running, such as `cicc`.
    pub name: String,
    pub resident_bytes: u64,
}

impl Observer {
    /// Returns an observer of the process `root_pid` and its descendants.
    pub fn of(root_pid: u32) -> Result<Self> {
        Ok(Self { system: System::new()?, root: Pid::from_u32(root_pid) })
    }

    /// Returns a snapshot of the tree's living processes. Zombies are left out.
    pub fn look(&mut self) -> Vec<Seen> {
        let memory_only = ProcessRefreshKind::nothing().without_tasks().with_memory();
        let remove_dead_processes = true;
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, remove_dead_processes, memory_only);

        let mut snapshot = Vec::new();
        for process in self.system.processes().values() {
            if process.status() != ProcessStatus::Zombie && self.is_in_tree(process) {
                snapshot.push(Seen {
                    pid: process.pid().as_u32(),
                    name: current_name(process),
                    resident_bytes: process.memory(),
                });
            }
        }
        snapshot
    }

    /// Whether `process` is the root or one of its descendants.
    fn is_in_tree(&self, process: &Process) -> bool {
        // A reused process id can make the chain of parents a loop.
        let mut visited = HashSet::new();
        let mut ancestor = process;
        while visited.insert(ancestor.pid()) {
            if ancestor.pid() == self.root {
                return true;
            }
            let Some(parent) = ancestor.parent().and_then(|pid| self.system.process(pid)) else {
                return false;
            };
            ancestor = parent;
        }
        false
    }
}

fn current_name(process: &Process) -> String {
    if !cfg!(target_os = "linux") {
        return process.name().to_string_lossy().into_owned();
    }

    // sysinfo would give the name that the process had before its `exec`.
    let name = std::fs::read_to_string(format!("/proc/{}/comm", process.pid())).unwrap_or_default();
    name.trim().to_owned()
}
