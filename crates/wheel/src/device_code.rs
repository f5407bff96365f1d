//! What the readers of device code find in a binary, or in one translation unit of it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Arch, Unit};

#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub(crate) bytes: u64,
    pub(crate) has_kernels: bool,
}

#[derive(Default)]
pub(crate) struct DeviceCode(pub(crate) BTreeMap<Arch, Amount>);

/// Far more than there are GPUs, so that a made-up list cannot fill the memory.
const MAX_TARGETS: usize = 4096;

impl DeviceCode {
    pub(crate) fn add(&mut self, arch: Arch, bytes: u64, has_kernels: bool) {
        if self.0.len() < MAX_TARGETS || self.0.contains_key(&arch) {
            let amount = self.0.entry(arch).or_default();
            amount.bytes = amount.bytes.saturating_add(bytes);
            amount.has_kernels |= has_kernels;
        }
    }

    /// None if it has no kernels.
    pub(crate) fn as_unit(&self) -> Option<Unit> {
        let runnable: BTreeSet<_> =
            self.0.iter().filter(|(_, it)| it.has_kernels).map(|(arch, _)| *arch).collect();
        let sizes = self.0.iter().map(|(arch, it)| (*arch, it.bytes)).collect();
        (!runnable.is_empty()).then_some(Unit { runnable, sizes, ptx_version: None })
    }

    /// Targets that were compressed together share the `stored` bytes by their sizes.
    pub(crate) fn add_packed(&mut self, unpacked: Self, stored: u64) {
        let whole: u128 = unpacked.0.values().map(|it| u128::from(it.bytes)).sum();
        for (arch, Amount { bytes, has_kernels }) in unpacked.0 {
            self.add(arch, (u128::from(bytes) * u128::from(stored) / whole.max(1)) as u64, has_kernels);
        }
    }
}
