//! Passes each request on to the module of the vendor that it concerns.

use gpuwheel_host::python::Python;
use gpuwheel_model::{Result, Vendor, Version};

use crate::{builder::PlanBuilder, cuda, host_only, metal, rocm, toolchain::ToolchainChoice, xpu};

/// Chooses the toolkit, the targets and the torch for a build for `vendor`.
pub(crate) fn choose_toolchain(
    builder: &mut PlanBuilder,
    vendor: Vendor,
    python: &Python,
) -> Result<ToolchainChoice> {
    match vendor {
        Vendor::Metal => metal::choose_toolchain(builder, python),
        Vendor::Cpu => host_only::choose_toolchain(builder, vendor, python),
        // A package that compiles its kernels at run time needs no toolkit to be built.
        _ if builder.profile.is_jit => host_only::choose_toolchain(builder, vendor, python),
        Vendor::Cuda => cuda::choose_toolchain(builder, python),
        Vendor::Rocm => rocm::choose_toolchain(builder, python),
        Vendor::Xpu => xpu::choose_toolchain(builder, python),
    }
}

/// Whether gpuwheel can download this version of the vendor's toolkit.
pub(crate) fn can_download_toolkit(vendor: Vendor, version: Version) -> bool {
    match vendor {
        Vendor::Cuda => cuda::can_download(version),
        Vendor::Xpu => xpu::can_download(version),
        Vendor::Cpu | Vendor::Rocm | Vendor::Metal => false,
    }
}
