//! The `published-wheels` check: compares what gpuwheel finds in published wheels with the vendors' own tools.
//!
//! It also checks that repaired HIP and SYCL wheels load with the vendors' real runtimes.

mod cuda;
mod hip_and_sycl;
mod repaired_wheels;

use anyhow::Result;

use super::offload_compilers::OffloadCompilers;
use crate::gpuwheel_command::Gpuwheel;

/// A package whose wheels hold HIP code, and SYCL code that is compiled ahead of time.
pub(super) const BITSANDBYTES: &str = "bitsandbytes==0.51.0";

pub(super) fn check(gpuwheel: &Gpuwheel) -> Result<String> {
    let mut summary = cuda::compare_with_cuobjdump(gpuwheel)?;

    let compilers = OffloadCompilers::find(gpuwheel.shell)?;
    summary.extend(hip_and_sycl::compare_with_llvm_tools(gpuwheel.shell, &compilers)?);
    summary.extend(repaired_wheels::check_they_load(gpuwheel, &compilers)?);
    Ok(summary.join("\n"))
}
