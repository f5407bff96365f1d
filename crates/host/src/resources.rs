//! Memory and CPUs.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::cgroup::Cgroups;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    pub total_bytes: u64,
    /// What the machine could give a new program, whatever the container allows.
    pub available_bytes: u64,
    /// The container's tightest limit.
    pub limit: Option<Limit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub limit_bytes: u64,
    /// In use already, not counting page cache that the kernel would give back.
    pub used_bytes: u64,
    /// The cgroup file that sets it.
    pub source: String,
}

impl Limit {
    pub fn room(&self) -> u64 {
        self.limit_bytes.saturating_sub(self.used_bytes)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cpus {
    pub total: usize,
    /// After the affinity mask and the container's quota.
    pub usable: usize,
}

/// Reads free memory again and again, during a build.
pub struct MemoryGauge {
    system: System,
    /// Only where they set a limit.
    cgroups: Option<Cgroups>,
}

impl MemoryGauge {
    pub fn new() -> Result<Self> {
        let is_limited = probe()?.0.limit.is_some();
        Ok(Self { system: System::new()?, cgroups: is_limited.then(|| Cgroups::under("/".into())) })
    }

    /// What the machine, and the container if there is one, could still give.
    pub fn available_bytes(&mut self) -> u64 {
        self.system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let limit = self.cgroups.as_ref().and_then(Cgroups::memory_limit);
        self.system.available_memory().min(limit.map_or(u64::MAX, |limit| limit.room()))
    }
}

pub(crate) fn probe() -> Result<(Memory, Cpus)> {
    let wanted = RefreshKind::nothing()
        .with_memory(MemoryRefreshKind::nothing().with_ram())
        .with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(wanted).context("cannot read this machine's memory")?;
    let cgroups = Cgroups::under("/".into());
    let total_bytes = system.total_memory();
    let limit = cgroups.memory_limit().filter(|limit| limit.limit_bytes < total_bytes);
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    let usable = cgroups.cpu_quota().map_or(allowed, |quota| quota.min(allowed));
    let memory = Memory { total_bytes, available_bytes: system.available_memory(), limit };
    Ok((memory, Cpus { total: system.cpus().len().max(usable), usable }))
}
