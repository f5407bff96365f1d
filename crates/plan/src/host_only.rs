//! The toolchain of a build that compiles no device code: one for the CPU, or one of a package that
//! compiles its kernels at run time.

use camino::Utf8PathBuf;
use gpuwheel_host::{apple::DeveloperTools, python::Python};
use gpuwheel_model::{Os, Result, Vendor, Version};

use crate::{
    builder::PlanBuilder,
    macos::{self, MetalCompiler},
    toolchain::{Toolchain, ToolchainChoice},
    torch,
};

struct HostOnlyToolchain {
    /// The toolkit version that the wheel is labelled with. The build does not use that toolkit.
    label_version: Option<Version>,
    apple_tools: Option<DeveloperTools>,
}

pub(crate) fn choose_toolchain(
    builder: &mut PlanBuilder,
    vendor: Vendor,
    python: &Python,
) -> Result<ToolchainChoice> {
    let installed_version = match vendor {
        Vendor::Cuda => builder.host.cuda.toolkits.first().map(|toolkit| toolkit.version),
        Vendor::Rocm => builder.host.rocm.toolkits.first().map(|toolkit| toolkit.version),
        _ => None,
    };
    let requested_version = builder.requested_toolkit_version().map(|setting| setting.value);
    let label_version = requested_version.or(installed_version);

    let torch = torch::choose(builder, python, |_| "cpu".to_owned());

    let mut apple_tools = None;
    if builder.os() == Os::Macos {
        apple_tools = Some(macos::choose_developer_tools(builder, MetalCompiler::NotNeeded)?);
    }
    Ok(ToolchainChoice { torch, toolchain: Box::new(HostOnlyToolchain { label_version, apple_tools }) })
}

impl Toolchain for HostOnlyToolchain {
    fn toolkit_version(&self) -> Option<Version> {
        self.label_version
    }

    fn toolkit_root(&self) -> Option<Utf8PathBuf> {
        None
    }

    fn apple_tools(&self) -> Option<&DeveloperTools> {
        self.apple_tools.as_ref()
    }
}
