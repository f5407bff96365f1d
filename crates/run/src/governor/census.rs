//! Counts the build's processes and their memory, up to a hundred times a second.
//!
//! sysinfo would read every process on the machine each time. This reads a stranger
//! once, and a waiting launcher rarely.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io::Read,
};

use gpuwheel_model::size::MIB;
use gpuwheel_schedule::Use;

use crate::protocol::{NESTED_VARIABLE, UNGOVERNED};

const BACK_ENDS: [&str; 7] = ["cc1", "cc1plus", "cicc", "cudafe++", "f951", "lto1", "ptxas"];
/// A process below this size, once it has settled, is read only every `SETTLED` seconds.
const SMALL: u64 = 32 * MIB;
const SETTLED: f64 = 1.0;
/// The kernel's mark on a process that has not yet replaced its parent's program.
const FORKED_WITHOUT_EXEC: u64 = 0x40;

#[derive(Clone, Debug, PartialEq)]
struct Stat {
    name: String,
    is_runnable: bool,
    parent: u32,
    group: u32,
    session: u32,
    is_fork: bool,
    pages: u64,
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        let mut buffer = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
        Self::parse(&String::from_utf8_lossy(&buffer[..length]))
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').take(22).collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            name: name.to_owned(),
            is_runnable: ["R", "D"].contains(fields.first()?),
            parent: number(1)? as u32,
            group: number(2)? as u32,
            session: number(3)? as u32,
            is_fork: number(6)? & FORKED_WITHOUT_EXEC != 0,
            pages: number(21)?,
        })
    }
}

struct Member {
    stat: Stat,
    first_seen: f64,
    last_read: f64,
}

#[derive(Debug, Default)]
pub(super) struct Count {
    /// By process group.
    pub(super) compiles: BTreeMap<u32, Use>,
    /// All else, this process included.
    pub(super) other_bytes: u64,
    /// Compilers that no launcher answers for, and for how long each has been seen.
    pub(super) strays: Vec<(String, f64)>,
    /// The large processes among all else, with their sizes.
    pub(super) large: Vec<(String, u64)>,
}

pub(super) struct Census {
    sessions: HashSet<u32>,
    members: HashMap<u32, Member>,
    strangers: HashSet<u32>,
    page_bytes: u64,
}

impl Census {
    pub(super) fn new() -> Self {
        // SAFETY: the call takes no pointer.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        Self { sessions: HashSet::new(), members: HashMap::new(), strangers: HashSet::new(), page_bytes }
    }

    pub(super) fn add_session(&mut self, leader: u32) {
        self.sessions.insert(leader);
        self.strangers.clear();
    }

    /// `groups` are the process groups of the compiles that were admitted.
    pub(super) fn take(&mut self, now: f64, groups: &HashSet<u32>) -> Count {
        self.refresh(now, groups);
        let own_pages = Stat::read(std::process::id()).map_or(0, |stat| stat.pages);
        let mut count = Count { other_bytes: own_pages * self.page_bytes, ..Count::default() };
        for (pid, Member { stat, first_seen, .. }) in &self.members {
            // Between fork and exec a child shows all of its parent's memory as its own.
            let bytes = if stat.is_fork && *first_seen == now { 0 } else { stat.pages * self.page_bytes };
            if groups.contains(&stat.group) {
                let sum = count.compiles.entry(stat.group).or_default();
                sum.bytes += bytes;
                sum.runnable += usize::from(stat.is_runnable);
                continue;
            }
            count.other_bytes += bytes;
            count.large.extend((bytes >= SMALL).then(|| (stat.name.clone(), bytes)));
            let is_compiler = BACK_ENDS.contains(&stat.name.as_str()) || stat.name.starts_with("clang");
            if is_compiler && is_stray(*pid) {
                count.strays.push((stat.name.clone(), now - first_seen));
            }
        }
        count
    }

    fn refresh(&mut self, now: f64, groups: &HashSet<u32>) {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let alive: HashSet<u32> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        self.strangers.retain(|pid| alive.contains(pid));
        let small_pages = SMALL / self.page_bytes;
        self.members.retain(|pid, member| {
            let is_quiet = member.stat.pages < small_pages
                && !member.stat.is_runnable
                && !groups.contains(&member.stat.group)
                && member.last_read > member.first_seen;
            if is_quiet && now - member.last_read < SETTLED {
                return alive.contains(pid);
            }
            Stat::read(*pid).map(|stat| (member.stat, member.last_read) = (stat, now)).is_some()
        });
        let unknown =
            alive.iter().filter(|pid| !self.strangers.contains(pid) && !self.members.contains_key(pid));
        let mut unknown: Vec<_> = unknown.filter_map(|pid| Some((*pid, Stat::read(*pid)?))).collect();
        // One that left the session is still ours through its parent, which may be as new as itself.
        while let Some(index) = unknown.iter().position(|(_, stat)| {
            self.sessions.contains(&stat.session) || self.members.contains_key(&stat.parent)
        }) {
            let (pid, stat) = unknown.swap_remove(index);
            self.members.insert(pid, Member { stat, first_seen: now, last_read: now });
        }
        self.strangers.extend(unknown.into_iter().map(|(pid, _)| pid));
    }
}

/// A process that has just ended shows no variables at all.
fn is_stray(pid: u32) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let mut variables = environment.split(|byte| *byte == 0);
    let mark =
        variables.find_map(|variable| variable.strip_prefix(NESTED_VARIABLE.as_bytes())?.strip_prefix(b"="));
    !environment.is_empty() && mark.is_none_or(|mark| mark == UNGOVERNED.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_process_whatever_it_calls_itself() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let name: String = (0..random.usize(..16))
                .map(|_| random.choice(Vec::from_iter("() R1x".chars())).unwrap())
                .collect();
            let line =
                format!("77 ({name}) R 70 71 72 0 -1 4194368 5 0 0 0 1 2 0 0 20 0 1 0 900 8000 345 1 2\n");
            let expected = Stat {
                name,
                is_runnable: true,
                parent: 70,
                group: 71,
                session: 72,
                is_fork: true,
                pages: 345,
            };
            assert_eq!(Stat::parse(&line), Some(expected));
            assert_eq!(Stat::parse(&line[..random.usize(..40)]), None);
        }
    }
}
