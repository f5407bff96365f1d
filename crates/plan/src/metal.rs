//! The toolchain for Apple's Metal.

use camino::Utf8PathBuf;
use gpuwheel_host::{apple::DeveloperTools, python::Python};
use gpuwheel_model::{Cause, Failure, Os, Result, Target, Version};

use crate::{
    builder::PlanBuilder,
    macos::{self, MetalCompiler},
    toolchain::{Toolchain, ToolchainChoice},
    torch,
};

struct MetalToolchain {
    tools: DeveloperTools,
}

pub(crate) fn choose_toolchain(builder: &mut PlanBuilder, python: &Python) -> Result<ToolchainChoice> {
    // torch's only build for macOS is called `cpu`, and includes Metal.
    let torch = torch::choose(builder, python, |_| "cpu".to_owned());
    check_platform(builder)?;
    let tools = choose_developer_tools(builder)?;
    Ok(ToolchainChoice { torch, toolchain: Box::new(MetalToolchain { tools }) })
}

fn check_platform(builder: &PlanBuilder) -> Result<()> {
    let os = builder.os();
    if os == Os::Macos {
        return Ok(());
    }
    let message =
        format!("Metal builds need macOS, and this is {os} (chosen by {})", builder.origin("accelerator"));
    Err(Failure::new(Cause::ToolkitNotFound, message, "Build on a Mac, or use `--accelerator cpu`."))
}

fn choose_developer_tools(builder: &mut PlanBuilder) -> Result<DeveloperTools> {
    // Many projects only embed the source of their shaders, and so need no Metal compiler.
    let compiles_shaders =
        builder.profile.compiles_shaders.unwrap_or(builder.project.sources.compiles_shaders);
    if !compiles_shaders {
        return macos::choose_developer_tools(builder, MetalCompiler::NotNeeded);
    }

    let tools = macos::choose_developer_tools(builder, MetalCompiler::Needed)?;
    if let Some(problem) = &tools.metal_problem {
        let message = format!(
            "{} compiles shaders, and {} has no working Metal compiler: {problem}",
            builder.project.name, tools.dir
        );
        let remedy = if tools.is_xcode() {
            "Run `xcodebuild -downloadComponent MetalToolchain`."
        } else {
            "Install Xcode, then run `xcodebuild -downloadComponent MetalToolchain` if it is 26 or later."
        };
        return Err(Failure::new(Cause::MissingTool, message, remedy));
    }
    Ok(tools)
}

impl Toolchain for MetalToolchain {
    fn toolkit_version(&self) -> Option<Version> {
        Some(self.tools.sdk_version)
    }

    fn toolkit_root(&self) -> Option<Utf8PathBuf> {
        Some(self.tools.dir.clone())
    }

    fn targets(&self) -> Vec<Target> {
        vec![Target::Metal]
    }

    fn apple_tools(&self) -> Option<&DeveloperTools> {
        Some(&self.tools)
    }
}
