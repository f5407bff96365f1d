//! Reads processes through macOS's libproc.
//!
//! The memory of a process is its physical footprint, which includes compressed memory.

use std::{collections::HashSet, mem};

use super::process_stat::ProcessStat;

/// Extra room in the list of process ids, for processes that start between counting and listing.
const SPARE_PID_SLOTS: usize = 64;

/// Returns the ids of all processes on the machine.
pub(super) fn list_pids() -> HashSet<u32> {
    // SAFETY: with a null pointer, the call only counts the processes.
    let expected_count = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut pids = vec![0_i32; expected_count.max(0) as usize + SPARE_PID_SLOTS];

    // SAFETY: the size passed is the buffer's size in bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.into_iter().take(count.max(0) as usize).map(|pid| pid as u32).collect()
}

/// Returns the state of a process, or `None` if it has exited or may not be inspected.
pub(super) fn read_stat(pid: u32) -> Option<ProcessStat> {
    let pid = pid as i32;
    let info = read_task_info(pid)?;
    let footprint_bytes = read_footprint_bytes(pid);
    // SAFETY: the call takes no pointer.
    let session = unsafe { libc::getsid(pid) };

    let name: Vec<u8> =
        info.pbsd.pbi_comm.iter().take_while(|byte| **byte != 0).map(|byte| *byte as u8).collect();
    Some(ProcessStat {
        name: String::from_utf8_lossy(&name).into_owned(),
        is_runnable: info.ptinfo.pti_numrunning > 0,
        parent_pid: info.pbsd.pbi_ppid,
        process_group: info.pbsd.pbi_pgid,
        session: session as u32,
        // A footprint leaves out the memory that a child still shares with its parent, so a forked
        // process needs no special treatment.
        is_forked_without_exec: false,
        bytes: if footprint_bytes > 0 { footprint_bytes } else { info.ptinfo.pti_resident_size },
    })
}

fn read_task_info(pid: i32) -> Option<libc::proc_taskallinfo> {
    let size = size_of::<libc::proc_taskallinfo>() as i32;
    // SAFETY: all zeros is a valid `proc_taskallinfo`.
    let mut info: libc::proc_taskallinfo = unsafe { mem::zeroed() };
    // SAFETY: `PROC_PIDTASKALLINFO` fills a `proc_taskallinfo`, and `size` is the size of one.
    let written =
        unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDTASKALLINFO, 0, (&raw mut info).cast(), size) };
    if written == size { Some(info) } else { None }
}

/// Returns the physical footprint of a process, or 0 if it cannot be read.
fn read_footprint_bytes(pid: i32) -> u64 {
    // SAFETY: all zeros is a valid `rusage_info_v2`.
    let mut usage: libc::rusage_info_v2 = unsafe { mem::zeroed() };
    // SAFETY: `RUSAGE_INFO_V2` fills a `rusage_info_v2`.
    unsafe { libc::proc_pid_rusage(pid, libc::RUSAGE_INFO_V2, (&raw mut usage).cast()) };
    usage.ri_phys_footprint
}
