//! Reads a process's CPU time and peak memory from Linux's `/proc`.

use anyhow::{Context, Result};

/// The CPU time of a process, in user mode and kernel mode together.
pub(crate) struct CpuTime {
    pub(crate) own_seconds: f64,
    /// The time of the children that the process has waited for.
    pub(crate) children_seconds: f64,
}

pub(crate) fn cpu_time(pid: u32) -> Result<CpuTime> {
    const TICKS_PER_SECOND: f64 = 100.0;
    /// The number of fields between the program's name and `utime`.
    const FIELDS_BEFORE_TIMES: usize = 11;

    let stat = fs_err::read_to_string(format!("/proc/{pid}/stat"))?;
    // The program's name is in parentheses, and may itself hold spaces and parentheses.
    let (_, after_name) = stat.rsplit_once(") ").context("unexpected /proc/PID/stat")?;
    let time_fields = after_name.split(' ').skip(FIELDS_BEFORE_TIMES).take(4);
    let ticks = time_fields.map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [user, kernel, children_user, children_kernel] = ticks[..] else {
        anyhow::bail!("unexpected /proc/PID/stat");
    };

    Ok(CpuTime {
        own_seconds: (user + kernel) / TICKS_PER_SECOND,
        children_seconds: (children_user + children_kernel) / TICKS_PER_SECOND,
    })
}

/// Returns the most resident memory that a process has held, or `None` once the process has ended.
pub(crate) fn peak_resident_bytes(pid: u32) -> Option<u64> {
    let status = fs_err::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let high_water_mark = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kib: u64 = high_water_mark.trim().strip_suffix(" kB")?.parse().ok()?;
    Some(kib * 1024)
}
