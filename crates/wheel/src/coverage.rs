//! Counts how many of a wheel's translation units each GPU can run.
//!
//! A wheel can have some code for a GPU and still fail on it, if one source file was compiled
//! without that target.

use std::collections::BTreeSet;

use gpuwheel_model::{Target, cuda::PtxLimit};
use serde::Serialize;

use crate::{device_code::TranslationUnit, gpu_requirements::GpuRequirements, inspection::Inspection};

/// How much of a wheel's own device code one GPU can run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Coverage {
    pub gpu: Target,
    /// The number of translation units that the GPU can run.
    pub served: usize,
    /// The number of translation units that have kernels for any GPU of the same vendor.
    pub total: usize,
    /// The source files of the units that the GPU cannot run. If a source is unknown, its binary is named.
    pub missing: BTreeSet<String>,
}

/// Computes the coverage for each required GPU.
///
/// `sources_of` returns the source files that a unit was compiled from, or nothing if it does not know them.
pub fn coverage(
    wheel: &Inspection,
    requirements: GpuRequirements,
    sources_of: impl Fn(&TranslationUnit) -> BTreeSet<String>,
) -> Vec<Coverage> {
    let gpus = requirements.gpus();
    gpus.into_iter().map(|gpu| gpu_coverage(wheel, gpu, requirements.ptx_limit, &sources_of)).collect()
}

fn gpu_coverage(
    wheel: &Inspection,
    gpu: Target,
    ptx_limit: Option<&PtxLimit>,
    sources_of: impl Fn(&TranslationUnit) -> BTreeSet<String>,
) -> Coverage {
    let mut coverage = Coverage { gpu, served: 0, total: 0, missing: BTreeSet::new() };
    for binary in wheel.own_binaries() {
        for unit in &binary.units {
            let is_for_same_vendor = unit.arch_bytes.keys().any(|arch| arch.vendor() == gpu.vendor());
            if !is_for_same_vendor {
                continue;
            }

            coverage.total += 1;
            if unit.runs_on(gpu, ptx_limit) {
                coverage.served += 1;
                continue;
            }

            let sources = sources_of(unit);
            if sources.is_empty() {
                coverage.missing.insert(binary.path.clone());
            } else {
                coverage.missing.extend(sources);
            }
        }
    }
    coverage
}
