//! Chooses which of Apple's developer tools build the wheel, and which Macs it is for.

use gpuwheel_host::{apple::DeveloperTools, python::Python};
use gpuwheel_model::{Cause, Failure, Result, Version};
use serde::Serialize;

use crate::{builder::PlanBuilder, env_changes::EnvChanges};

/// The first macOS that runs on Apple silicon.
const OLDEST_MACOS_FOR_ARM: Version = Version::new(11, 0);
/// The first macOS that has the whole C++17 standard library.
const OLDEST_MACOS_FOR_INTEL: Version = Version::new(10, 15);
/// The macOS that torch's own wheels and current Metal kernels need.
const OLDEST_MACOS_FOR_TORCH_OR_METAL: Version = Version::new(14, 0);
const DEPLOYMENT_TARGET_VARIABLE: &str = "MACOSX_DEPLOYMENT_TARGET";

/// The Macs that a wheel is built for, and the tools that build it.
#[derive(Debug, Serialize)]
pub struct MacTarget {
    pub tools: DeveloperTools,
    /// The oldest macOS that the wheel runs on.
    pub deployment_target: Version,
    /// The processors that the wheel runs on: `arm64`, `x86_64` or both.
    pub machines: Vec<&'static str>,
    /// The wheel's platform tag, such as `macosx_14_0_arm64`.
    pub platform_tag: String,
}

/// Whether a build compiles Metal shaders.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MetalCompiler {
    Needed,
    NotNeeded,
}

/// Returns the tools that the user has selected, unless the build needs a Metal compiler that only
/// others have.
pub(crate) fn choose_developer_tools(
    builder: &mut PlanBuilder,
    metal_compiler: MetalCompiler,
) -> Result<DeveloperTools> {
    let Some(apple) = &builder.host.apple else { return Err(no_developer_tools(&[])) };
    let Some(mut chosen) = apple.developer_tools.first() else {
        return Err(no_developer_tools(&apple.problems));
    };
    if metal_compiler == MetalCompiler::Needed
        && let Some(with_metal) = apple.developer_tools.iter().find(|tools| tools.metal_problem.is_none())
    {
        chosen = with_metal;
    }

    builder.record_origin("toolkit", chosen.found_by.to_string());
    Ok(chosen.clone())
}

/// `problems` says why each installed set of tools does not work.
fn no_developer_tools(problems: &[String]) -> Failure {
    let details: String = problems.iter().map(|problem| format!("\n  {problem}")).collect();
    let remedy = if details.contains("license") {
        "Run `sudo xcodebuild -license`."
    } else {
        "Run `xcode-select --install`, or install Xcode."
    };
    let message = format!("found neither a working Xcode nor the Command Line Tools{details}");
    Failure::new(Cause::MissingTool, message, remedy)
}

/// Chooses the processors and the oldest macOS that the wheel is for.
pub(crate) fn choose_target(
    builder: &mut PlanBuilder,
    python: &Python,
    tools: DeveloperTools,
    uses_torch_or_metal: bool,
) -> Result<MacTarget> {
    let machines = choose_machines(builder, python)?;
    let deployment_target = match builder.user_variable(DEPLOYMENT_TARGET_VARIABLE).map(str::to_owned) {
        Some(text) => requested_deployment_target(builder, &text, &machines, tools.sdk_version)?,
        None => default_deployment_target(builder, python, &machines, tools.sdk_version, uses_torch_or_metal),
    };

    let Version { major, minor } = version_in_tag(deployment_target);
    let machine = if machines.len() > 1 { "universal2" } else { machines[0] };
    let platform_tag = format!("macosx_{major}_{minor}_{machine}");
    Ok(MacTarget { tools, deployment_target, machines, platform_tag })
}

/// Returns the processors that `ARCHFLAGS` names, or else this Mac's.
fn choose_machines(builder: &PlanBuilder, python: &Python) -> Result<Vec<&'static str>> {
    if let Some(flags) = builder.user_variable("ARCHFLAGS") {
        let mut machines = vec!["arm64", "x86_64"];
        machines.retain(|machine| flags.split_whitespace().any(|word| word == *machine));
        if machines.is_empty() {
            return Err(Failure::new(
                Cause::BadConfig,
                format!("ARCHFLAGS={flags} names no architecture of a Mac"),
                "Unset it, or give `-arch arm64`, `-arch x86_64` or both.",
            ));
        }
        return Ok(machines);
    }

    if builder.host.machine != "aarch64" {
        return Ok(vec!["x86_64"]);
    }
    if python.machine == "x86_64" {
        return Err(Failure::new(
            Cause::UnsupportedArch,
            format!(
                "{} runs as an Intel program under Rosetta, so the wheel would not be for this Mac",
                python.executable
            ),
            "Name an arm64 interpreter with --python. To build for Intel Macs, set ARCHFLAGS to `-arch x86_64`.",
        ));
    }
    Ok(vec!["arm64"])
}

/// Checks `text`, the user's value of `MACOSX_DEPLOYMENT_TARGET`, and returns the version to use.
fn requested_deployment_target(
    builder: &mut PlanBuilder,
    text: &str,
    machines: &[&str],
    sdk_version: Version,
) -> Result<Version> {
    builder.record_origin("platform", DEPLOYMENT_TARGET_VARIABLE);
    let assignment = format!("{DEPLOYMENT_TARGET_VARIABLE}={text}");
    let remedy = "Unset it, or give a version such as 14.0.";

    let Some(requested) = parse_macos_version(text).filter(|version| version.major >= 10) else {
        return Err(Failure::new(
            Cause::BadConfig,
            format!("{assignment} is not a version of macOS"),
            remedy,
        ));
    };
    let tag_version = version_in_tag(requested);
    if tag_version > sdk_version {
        let message = format!("{assignment} is newer than the SDK, {sdk_version}");
        return Err(Failure::new(Cause::ToolkitMismatch, message, remedy));
    }

    if machines == ["arm64"] && requested < OLDEST_MACOS_FOR_ARM {
        builder.warn(format!("{assignment} is raised to 11.0, the first macOS for Apple silicon"));
        return Ok(OLDEST_MACOS_FOR_ARM);
    }
    if tag_version != requested {
        builder.warn(format!(
            "the wheel needs macOS {requested}, but a tag has no minor version, so pip will install it from {tag_version}"
        ));
    }
    Ok(requested)
}

/// The oldest macOS that both the project and the Python can run on.
fn default_deployment_target(
    builder: &mut PlanBuilder,
    python: &Python,
    machines: &[&str],
    sdk_version: Version,
    uses_torch_or_metal: bool,
) -> Version {
    let oldest_possible = if machines == ["arm64"] { OLDEST_MACOS_FOR_ARM } else { OLDEST_MACOS_FOR_INTEL };
    let project_target = if uses_torch_or_metal {
        // The wheel must be installable on the Mac that builds it.
        let newest_possible =
            builder.host.apple.as_ref().map_or(sdk_version, |apple| apple.version.min(sdk_version));
        OLDEST_MACOS_FOR_TORCH_OR_METAL.min(version_in_tag(newest_possible))
    } else {
        oldest_possible
    };
    let python_target =
        python.oldest_macos.as_deref().and_then(parse_macos_version).unwrap_or(oldest_possible);

    let origin = if python_target > project_target {
        "the Python's own target"
    } else if uses_torch_or_metal {
        "the default with torch or Metal"
    } else {
        "the default"
    };
    builder.record_origin("platform", origin);
    version_in_tag(project_target.max(python_target))
}

/// Parses a version such as `14`, `14.0` or `10.15.7`, and drops the patch number.
fn parse_macos_version(text: &str) -> Option<Version> {
    let mut numbers = text.trim().split('.');
    let major = numbers.next()?.parse().ok()?;
    let minor = numbers.next().unwrap_or("0").parse().ok()?;
    Some(Version::new(major, minor))
}

/// The version as a platform tag states it. From macOS 11 on, installers know only the major version.
fn version_in_tag(version: Version) -> Version {
    if version.major > 10 { Version::new(version.major, 0) } else { version }
}

impl MacTarget {
    /// The variables that tell each backend which tools to use and which Macs to build for.
    pub(crate) fn env_changes(&self, builder: &PlanBuilder) -> EnvChanges {
        let arch_flags: Vec<_> = self.machines.iter().map(|machine| format!("-arch {machine}")).collect();
        // This turns the tag `macosx_14_0_arm64` into `macosx-14.0-arm64`.
        let python_platform =
            self.platform_tag.replacen('_', "-", 1).replacen('_', ".", 1).replacen('_', "-", 1);

        let mut changes = EnvChanges::default();
        changes.set("ARCHFLAGS", arch_flags.join(" "));
        changes.set("CMAKE_OSX_ARCHITECTURES", self.machines.join(";"));
        changes.set("DEVELOPER_DIR", &self.tools.dir);
        changes.set(DEPLOYMENT_TARGET_VARIABLE, self.deployment_target);
        changes.set("SDKROOT", custom_sdk(builder).unwrap_or(self.tools.sdk.as_str()));
        // setuptools takes the wheel's tag from this variable. The other backends use those above.
        changes.set("_PYTHON_HOST_PLATFORM", python_platform);
        changes
    }
}

/// The user's `SDKROOT`, unless it is the standard SDK of some installed tools.
///
/// An earlier `gpuwheel env` may have exported such an SDK, for other tools than those chosen now.
fn custom_sdk<'a>(builder: &'a PlanBuilder) -> Option<&'a str> {
    let sdk = builder.user_variable("SDKROOT")?;
    if let Some(apple) = &builder.host.apple
        && apple.developer_tools.iter().any(|tools| tools.sdk == sdk)
    {
        return None;
    }
    Some(sdk)
}
