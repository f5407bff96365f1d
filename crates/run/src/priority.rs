//! Makes compiles give way to whatever else the machine is used for. A refusal costs only that.

const NICENESS: i32 = 10;
/// Of at most 1000. A compile can be retried; an editor or gpuwheel itself cannot.
const WILLINGNESS_TO_BE_KILLED: &str = "500";

/// For this process and those that it starts.
pub(crate) fn lower_own() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS) };
    let _ = std::fs::write("/proc/self/oom_score_adj", WILLINGNESS_TO_BE_KILLED);
}

/// Where Linux shares the CPUs among sessions first, a process's own niceness counts only within one.
pub(crate) fn lower_session(leader: u32) {
    let _ = std::fs::write(format!("/proc/{leader}/autogroup"), NICENESS.to_string());
}
