//! The device code that was compiled from one source file.

use std::collections::{BTreeMap, BTreeSet};

use gpuwheel_model::{Arch, Target, Version, cuda::PtxLimit};

/// The device code of one translation unit that has kernels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TranslationUnit {
    /// The architectures for which it has functions that a GPU can load.
    pub(crate) runnable_archs: BTreeSet<Arch>,
    /// The stored size of its code for each architecture. Linking does not change these sizes.
    pub(crate) arch_bytes: BTreeMap<Arch, u64>,
    /// The version of the PTX language that its PTX is written in, if it has any.
    pub(crate) ptx_version: Option<Version>,
}

impl TranslationUnit {
    /// Whether both units have code of the same size for each architecture.
    ///
    /// This identifies a unit from an object file in the binary that the object was linked into.
    pub fn has_same_code_sizes(&self, other: &Self) -> bool {
        self.arch_bytes == other.arch_bytes
    }

    /// Whether `gpu` can run this unit.
    /// PTX does not count if `ptx_limit` says that it is too new for the driver.
    pub(crate) fn runs_on(&self, gpu: Target, ptx_limit: Option<&PtxLimit>) -> bool {
        let is_ptx_too_new = match (gpu.cuda(), ptx_limit, self.ptx_version) {
            (Some(request), Some(limit), Some(version)) => limit.rejects(request.sm.number, version),
            _ => false,
        };
        self.runnable_archs.iter().any(|arch| gpu.is_satisfied_by(*arch) && !(is_ptx_too_new && is_ptx(arch)))
    }
}

/// Adds a binary's relocatable units (those compiled with `-rdc`) to its ordinary `units`.
///
/// The device link joins all relocatable units into one image, and silently leaves out a unit that lacks an
/// architecture. Counting that image would hide such a gap, so the relocatable units replace it.
pub(crate) fn merge_relocatable_units(
    units: &mut Vec<TranslationUnit>,
    mut relocatable_units: Vec<TranslationUnit>,
) {
    let relocatable_archs: BTreeSet<&Arch> =
        relocatable_units.iter().flat_map(|unit| &unit.runnable_archs).filter(|arch| !is_ptx(arch)).collect();
    let linked_archs: BTreeSet<Arch> = units.iter().flat_map(|unit| &unit.runnable_archs).copied().collect();

    let is_linked_image =
        |unit: &TranslationUnit| unit.runnable_archs.iter().all(|arch| relocatable_archs.contains(arch));
    if let Some(index) = units.iter().position(is_linked_image) {
        units.remove(index);
    }

    for unit in &mut relocatable_units {
        // Machine code runs only if it was device-linked. The driver can still link PTX at load time.
        unit.runnable_archs.retain(|arch| is_ptx(arch) || linked_archs.contains(arch));
    }
    units.append(&mut relocatable_units);
}

fn is_ptx(arch: &Arch) -> bool {
    arch.cuda().is_some_and(|code| code.is_ptx())
}
