//! A limit on memory other than the machine's physical size: a container's limit or Windows' commit limit.

use std::fmt;

use gpuwheel_model::size;
use serde::{Deserialize, Serialize};

/// A limit on memory, and how much of it is in use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryLimit {
    pub limit_bytes: u64,
    /// The memory that is in use already, not counting page cache that the kernel can reclaim.
    pub used_bytes: u64,
    /// The name of the cgroup file that sets the limit, or [`Self::WINDOWS_COMMIT_LIMIT`].
    pub source: String,
}

impl MemoryLimit {
    /// The `source` of Windows' commit limit. Windows refuses to allocate more once the memory that it
    /// has promised to programs reaches the size of physical memory plus the page file.
    pub const WINDOWS_COMMIT_LIMIT: &str = "commit";

    /// Returns how much more memory can be used before the limit is reached.
    pub fn remaining_bytes(&self) -> u64 {
        self.limit_bytes.saturating_sub(self.used_bytes)
    }

    /// Whether this is Windows' commit limit.
    pub fn is_commit(&self) -> bool {
        self.source == Self::WINDOWS_COMMIT_LIMIT
    }
}

impl fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = size::human(self.limit_bytes);
        if self.is_commit() {
            write!(f, "{size} commit limit")
        } else {
            write!(f, "{size} container limit ({})", self.source)
        }
    }
}

/// Reads Windows' commit limit.
#[cfg(windows)]
pub(crate) fn read_commit_limit() -> Option<MemoryLimit> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the pointer is to a live value whose `dwLength` states its size.
    if unsafe { GlobalMemoryStatusEx(&mut status) } == 0 {
        return None;
    }
    Some(MemoryLimit {
        limit_bytes: status.ullTotalPageFile,
        used_bytes: status.ullTotalPageFile.saturating_sub(status.ullAvailPageFile),
        source: MemoryLimit::WINDOWS_COMMIT_LIMIT.to_owned(),
    })
}

/// Only Windows has a commit limit that builds must respect.
#[cfg(not(windows))]
pub(crate) fn read_commit_limit() -> Option<MemoryLimit> {
    None
}
