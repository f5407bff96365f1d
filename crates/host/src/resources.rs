//! Measures the memory and the CPUs that a build can use.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::{MemoryLimit, cgroup::Cgroups, memory_limit::read_commit_limit};

/// A machine's memory at the time when it was probed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    /// The size of physical memory.
    pub total_bytes: u64,
    /// The physical memory that the machine could give to a new program. This ignores `limit`.
    pub available_bytes: u64,
    /// The container's tightest limit, or Windows' commit limit.
    pub limit: Option<MemoryLimit>,
    /// Whether this is WSL2's virtual machine, which gets only a part of the computer's memory.
    #[serde(default)]
    pub wsl2: bool,
}

/// The number of a machine's logical CPUs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cpus {
    pub total: usize,
    /// How many CPUs the affinity mask and the container's quota allow this process to use.
    pub usable: usize,
}

/// Measures available memory, either once for the facts or again and again during a build.
pub struct MemoryGauge {
    system: System,
    /// This process's cgroups, if they limit memory to less than the machine has.
    limiting_cgroups: Option<Cgroups>,
}

impl MemoryGauge {
    /// Takes a first reading, and finds out whether a container limits memory.
    pub fn new() -> Result<Self> {
        let only_ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(only_ram).context("cannot read this machine's memory")?;

        let limiting_cgroups = Cgroups::of_this_process().filter(|cgroups| {
            cgroups.tightest_memory_limit().is_some_and(|limit| limit.limit_bytes < system.total_memory())
        });
        Ok(Self { system, limiting_cgroups })
    }

    /// Returns how much more memory programs can use now, within both physical memory and any limit.
    pub fn available_bytes(&mut self) -> u64 {
        self.system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let physical_bytes = self.available_physical_bytes();
        match self.read_limit() {
            Some(limit) => physical_bytes.min(limit.remaining_bytes()),
            None => physical_bytes,
        }
    }

    fn available_physical_bytes(&self) -> u64 {
        if cfg!(target_os = "macos") {
            // On macOS, sysinfo's "available" includes memory that running programs use, which would
            // have to be compressed first. Its "used" matches Activity Monitor's: programs, wired
            // memory and compressed memory.
            return self.system.total_memory().saturating_sub(self.system.used_memory());
        }
        self.system.available_memory()
    }

    fn read_limit(&self) -> Option<MemoryLimit> {
        self.limiting_cgroups.as_ref().and_then(Cgroups::tightest_memory_limit).or_else(read_commit_limit)
    }
}

pub(crate) fn probe_memory_and_cpus() -> Result<(Memory, Cpus)> {
    let mut gauge = MemoryGauge::new()?;

    let kernel_release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let memory = Memory {
        total_bytes: gauge.system.total_memory(),
        available_bytes: gauge.available_physical_bytes(),
        limit: gauge.read_limit(),
        wsl2: cfg!(target_os = "linux") && is_wsl2(&kernel_release),
    };

    gauge.system.refresh_cpu_list(CpuRefreshKind::nothing());
    let usable = count_usable_cpus();
    let cpus = Cpus { total: gauge.system.cpus().len().max(usable), usable };

    Ok((memory, cpus))
}

fn count_usable_cpus() -> usize {
    let parallelism = std::thread::available_parallelism().map_or(1, usize::from);
    match Cgroups::of_this_process().and_then(|cgroups| cgroups.cpu_quota()) {
        Some(quota) => quota.min(parallelism),
        None => parallelism,
    }
}

/// WSL1, whose kernel release ends in `Microsoft`, does not count: it can use all of Windows' memory.
fn is_wsl2(kernel_release: &str) -> bool {
    kernel_release.contains("microsoft-standard") || kernel_release.contains("WSL2")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognizes_wsl2_by_its_kernel_release() {
        assert!(is_wsl2("5.15.167.4-microsoft-standard-WSL2"));
        assert!(is_wsl2("4.19.104-microsoft-standard"));
        assert!(!is_wsl2("4.4.0-19041-Microsoft"));
        assert!(!is_wsl2("6.8.0-1021-azure"));
    }
}
