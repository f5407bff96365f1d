//! The facts about a process that both Linux and macOS can report.

/// The state of one process at one moment.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ProcessStat {
    /// The name of its program, without a folder.
    pub(super) name: String,
    /// Whether it is running or ready to run.
    pub(super) is_runnable: bool,
    pub(super) parent_pid: u32,
    pub(super) process_group: u32,
    pub(super) session: u32,
    /// Whether it has forked but not yet called `exec`. In that state it shows all of its parent's
    /// memory as its own.
    pub(super) is_forked_without_exec: bool,
    /// The memory that it uses.
    pub(super) bytes: u64,
}
