//! Reads processes from Linux's `/proc`. The memory of a process is its resident set size.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Read,
    sync::LazyLock,
};

use super::process_stat::ProcessStat;

// The positions of fields in `/proc/PID/stat`, counted from the first field after the program's name.
const STATE_FIELD: usize = 0;
const PARENT_FIELD: usize = 1;
const GROUP_FIELD: usize = 2;
const SESSION_FIELD: usize = 3;
const FLAGS_FIELD: usize = 6;
const RESIDENT_PAGES_FIELD: usize = 21;

/// The kernel's `PF_FORKNOEXEC` flag, which is set from `fork` until `exec`.
const FORKED_WITHOUT_EXEC: u64 = 0x40;

// SAFETY: the call takes no pointer.
static PAGE_BYTES: LazyLock<u64> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64);

/// Returns the ids of all processes on the machine.
pub(super) fn list_pids() -> HashSet<u32> {
    let Ok(entries) = fs::read_dir("/proc") else { return HashSet::new() };
    entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Returns the state of a process, or `None` if it has exited.
pub(super) fn read_stat(pid: u32) -> Option<ProcessStat> {
    let mut file = File::open(format!("/proc/{pid}/stat")).ok()?;
    let mut buffer = [0; 1024];
    let length = file.read(&mut buffer).ok()?;
    parse_stat(&String::from_utf8_lossy(&buffer[..length]))
}

/// Parses a line of the form `PID (NAME) STATE PARENT ...`. The name may itself hold spaces and parentheses.
fn parse_stat(line: &str) -> Option<ProcessStat> {
    let (_pid, after_pid) = line.split_once('(')?;
    let (name, after_name) = after_pid.rsplit_once(") ")?;
    let fields: Vec<_> = after_name.split(' ').take(RESIDENT_PAGES_FIELD + 1).collect();
    let number_at = |index: usize| fields.get(index)?.parse::<u64>().ok();

    Some(ProcessStat {
        name: name.to_owned(),
        // `R` is running or ready, and `D` is waiting for the disk.
        is_runnable: ["R", "D"].contains(fields.get(STATE_FIELD)?),
        parent_pid: number_at(PARENT_FIELD)? as u32,
        process_group: number_at(GROUP_FIELD)? as u32,
        session: number_at(SESSION_FIELD)? as u32,
        is_forked_without_exec: number_at(FLAGS_FIELD)? & FORKED_WITHOUT_EXEC != 0,
        bytes: number_at(RESIDENT_PAGES_FIELD)? * *PAGE_BYTES,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_any_process_name_and_rejects_a_truncated_line() {
        const NAME_CHARACTERS: [char; 6] = ['(', ')', ' ', 'R', '1', 'x'];

        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let name: String =
                (0..random.usize(..16)).map(|_| random.choice(NAME_CHARACTERS).unwrap()).collect();
            let line =
                format!("77 ({name}) R 70 71 72 0 -1 4194368 5 0 0 0 1 2 0 0 20 0 1 0 900 8000 345 1 2\n");
            let expected = ProcessStat {
                name,
                is_runnable: true,
                parent_pid: 70,
                process_group: 71,
                session: 72,
                is_forked_without_exec: true,
                bytes: 345 * *PAGE_BYTES,
            };

            assert_eq!(parse_stat(&line), Some(expected));
            assert_eq!(parse_stat(&line[..random.usize(..40)]), None);
        }
    }
}
