//! What ROCm and oneAPI have in common. Both are toolkits whose compilers are built on clang, and the host's
//! facts describe both as an `Sdk`.

mod requirements;
mod view_setup;

use gpuwheel_host::python::Python;
use gpuwheel_model::{Cause, Failure, Os, Result, Vendor};
pub(crate) use requirements::ToolkitRequirements;
pub(crate) use view_setup::{env_changes, view_contents};

use crate::builder::PlanBuilder;

/// Checks that the vendor's toolkit exists for this platform.
///
/// AMD and Intel ship their compilers only for x86-64 Linux and Windows.
pub(crate) fn check_platform(builder: &PlanBuilder, vendor: Vendor, python: &Python) -> Result<()> {
    let machine = builder.target_machine();
    let unsupported_platform = match builder.os() {
        Os::Macos => "macOS".to_owned(),
        Os::Windows if python.machine == "aarch64" => "Windows on arm64".to_owned(),
        // Linux distributions also build ROCm for other processors, so a native ROCm build is allowed on any.
        Os::Linux if builder.is_cross() || (vendor == Vendor::Xpu && machine != "x86_64") => {
            format!("Linux on {machine}")
        }
        _ => return Ok(()),
    };

    let message = format!(
        "there is no {} for {unsupported_platform} (chosen by {})",
        vendor.toolkit_name(),
        builder.origin("accelerator")
    );
    let remedy = "Build for x86-64 Linux or Windows, or choose another --accelerator.";
    Err(Failure::new(Cause::ToolkitNotFound, message, remedy))
}
