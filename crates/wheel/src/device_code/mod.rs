//! Readers for the formats in which GPU vendors store device code.
//!
//! Each reader finds out which GPU architectures the code is for, how large it is, and
//! whether it has kernels.

pub(crate) mod decompress;
pub(crate) mod fatbin;
pub(crate) mod gpu_names;
pub(crate) mod hip;
pub(crate) mod metal;
pub(crate) mod spirv;
pub(crate) mod sycl;
pub(crate) mod unit;

use std::collections::{BTreeMap, BTreeSet};

use gpuwheel_model::Arch;
pub use unit::TranslationUnit;

/// Far more than there are GPUs. The limit keeps a forged list of architectures from filling the memory.
const MAX_ARCHS: usize = 4096;

/// A summary of the device code in a binary, or in one of its translation units.
#[derive(Default)]
pub(crate) struct DeviceCode {
    pub(crate) by_arch: BTreeMap<Arch, ArchSummary>,
}

/// What was found for one GPU architecture.
#[derive(Clone, Copy, Default)]
pub(crate) struct ArchSummary {
    /// The size of the code as it is stored in the file.
    pub(crate) bytes: u64,
    pub(crate) has_kernels: bool,
}

impl DeviceCode {
    /// Records `bytes` more bytes of code for `arch`.
    pub(crate) fn add(&mut self, arch: Arch, bytes: u64, has_kernels: bool) {
        if self.by_arch.len() < MAX_ARCHS || self.by_arch.contains_key(&arch) {
            let summary = self.by_arch.entry(arch).or_default();
            summary.bytes = summary.bytes.saturating_add(bytes);
            summary.has_kernels |= has_kernels;
        }
    }

    /// Records code that was compressed as one stream of `compressed_size` bytes.
    ///
    /// Each architecture gets a share of that size in proportion to its decompressed size.
    pub(crate) fn add_compressed(&mut self, decompressed: Self, compressed_size: u64) {
        let total_size: u128 = decompressed.by_arch.values().map(|summary| u128::from(summary.bytes)).sum();
        for (arch, summary) in decompressed.by_arch {
            let share = u128::from(summary.bytes) * u128::from(compressed_size) / total_size.max(1);
            self.add(arch, share as u64, summary.has_kernels);
        }
    }

    /// Describes this code as one translation unit. Returns `None` if it has no kernels.
    pub(crate) fn to_translation_unit(&self) -> Option<TranslationUnit> {
        let runnable_archs: BTreeSet<Arch> =
            self.by_arch.iter().filter(|(_, summary)| summary.has_kernels).map(|(arch, _)| *arch).collect();
        if runnable_archs.is_empty() {
            return None;
        }

        let arch_bytes = self.by_arch.iter().map(|(arch, summary)| (*arch, summary.bytes)).collect();
        Some(TranslationUnit { runnable_archs, arch_bytes, ptx_version: None })
    }
}
