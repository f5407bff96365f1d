//! Counts the build's processes and their memory, up to a hundred times a second.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::collections::{BTreeMap, HashSet};

use gpuwheel_model::{launcher::CONFIG_FILE, size::MIB};
use gpuwheel_schedule::Use;
#[cfg(unix)]
use unix::Finder;
#[cfg(windows)]
use windows::Finder;

use crate::protocol::{NESTED_VARIABLE, UNGOVERNED};

/// The programs that do a compile's work. `cl` and `clang` are also launchers' names, so they count once they are large.
const BACK_ENDS: [&str; 7] = ["cc1", "cc1plus", "cicc", "cudafe++", "f951", "lto1", "ptxas"];
const SMALL: u64 = 32 * MIB;

/// One of the build's processes.
struct Seen<'a> {
    pid: u32,
    name: &'a str,
    bytes: u64,
    is_runnable: bool,
    /// The admitted compile that it is part of.
    group: Option<u32>,
    first_seen: f64,
}

#[derive(Debug, Default)]
pub(super) struct Count {
    /// By group.
    pub(super) compiles: BTreeMap<u32, Use>,
    /// All else, this process included.
    pub(super) other_bytes: u64,
    /// Compilers that no launcher answers for, and for how long each has been seen.
    pub(super) strays: Vec<(String, f64)>,
    /// The large processes among all else, with their sizes.
    pub(super) large: Vec<(String, u64)>,
}

#[derive(Default)]
pub(super) struct Census(Finder);

impl Census {
    pub(super) fn add_tree(&mut self, leader: u32) {
        self.0.add_tree(leader);
    }

    /// `groups` are those of the compiles that were admitted.
    pub(super) fn take(&mut self, now: f64, groups: &HashSet<u32>) -> Count {
        let mut count = Count { other_bytes: Finder::own_bytes(), ..Count::default() };
        for Seen { pid, name, bytes, is_runnable, group, first_seen } in self.0.find(now, groups) {
            if let Some(group) = group {
                let sum = count.compiles.entry(group).or_default();
                sum.bytes += bytes;
                sum.runnable += usize::from(is_runnable);
                continue;
            }
            count.other_bytes += bytes;
            count.large.extend((bytes >= SMALL).then(|| (name.to_owned(), bytes)));
            let may_be_launcher = name == "cl" || name.starts_with("clang");
            let is_compiler = if may_be_launcher { bytes >= SMALL } else { BACK_ENDS.contains(&name) };
            if is_compiler && is_stray(pid) {
                count.strays.push((name.to_owned(), now - first_seen));
            }
        }
        count
    }
}

/// A process that has just ended shows no variables at all.
fn is_stray(pid: u32) -> bool {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
    let (Ok(mut system), pid) = (System::new(), Pid::from_u32(pid)) else { return false };
    let wanted = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_environ(UpdateKind::Always)
        .with_exe(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
    // A launcher is large too while it reads a source's headers for the object cache.
    let program = system.process(pid).and_then(|process| process.exe());
    if program.is_some_and(|path| path.with_file_name(CONFIG_FILE).exists()) {
        return false;
    }
    let variables = system.process(pid).map_or(&[][..], |process| process.environ());
    let mark = variables.iter().find_map(|it| it.to_str()?.strip_prefix(NESTED_VARIABLE)?.strip_prefix('='));
    !variables.is_empty() && mark.is_none_or(|mark| mark == UNGOVERNED)
}
