//! The toolchain for Intel's GPUs, which torch calls XPU. Their toolkit is oneAPI.

use std::sync::LazyLock;

use camino::Utf8PathBuf;
use gpuwheel_host::{
    CacheBucket, Installed,
    compiler::Compiler,
    python::Python,
    sdk::Sdk,
    xpu::{ROOT_VARIABLES, compiler_view_paths},
};
use gpuwheel_model::{
    Cause, Failure, Os, Result, Target, Vendor, Version, launcher::Offload, parse_embedded_toml, text,
    xpu::Image,
};
use serde::Deserialize;

use crate::{
    Download, DownloadKind, View,
    builder::PlanBuilder,
    download::conda_platform,
    env_changes::EnvChanges,
    sdk::{self, ToolkitRequirements},
    targets,
    toolchain::{SampleProgram, Toolchain, ToolchainChoice},
    torch,
    view::ViewContents,
};

/// Portable code that the driver compiles for any GPU when the program runs.
const SPIRV_TARGET: Target = Target::Xpu(Image::Spirv);

/// Activating a conda environment sets these, which would tie icpx to another gcc than the chosen one.
const VARIABLES_TO_UNSET: [&str; 2] = ["ICPXCFG", "ICXCFG"];

/// The contents of `data/xpu.toml`, which describes the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Catalog {
    oldest: Version,
    releases: Vec<Version>,
    conda_package: String,
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| parse_embedded_toml(include_str!("../data/xpu.toml")));

struct XpuToolchain {
    toolkit: Sdk,
    /// The kinds of device code to compile.
    images: Vec<Image>,
}

/// Whether this version of oneAPI is known to be available for download.
pub(crate) fn can_download(version: Version) -> bool {
    CATALOG.releases.contains(&version)
}

pub(crate) fn choose_toolchain(builder: &mut PlanBuilder, python: &Python) -> Result<ToolchainChoice> {
    sdk::check_platform(builder, Vendor::Xpu, python)?;
    let targets = choose_targets(builder)?;
    let torch = torch::choose(builder, python, |_| "xpu".to_owned());
    torch::check_vendor(builder, torch.as_ref(), Vendor::Xpu)?;

    let requirements = ToolkitRequirements {
        vendor: Vendor::Xpu,
        oldest_version: CATALOG.oldest,
        requested_version: builder.requested_toolkit_version(),
        torch_built_with: torch.as_ref().and_then(|torch| torch.sdk),
        is_compatible_with_torch,
        // The supported targets depend on ocloc and not on the toolkit, so they are checked separately.
        targets: &[],
    };
    let facts = &builder.host.xpu;
    let toolkit = match requirements.best_installed(builder, facts) {
        Some(installed) => installed.clone(),
        None => require_download(builder, &requirements)?,
    };
    requirements.record_choice(builder, facts, &toolkit);
    builder.variables_to_unset.extend(VARIABLES_TO_UNSET.map(str::to_owned));
    check_targets_are_supported(builder, &toolkit, &targets)?;

    let images = targets.into_iter().filter_map(Target::xpu).collect();
    Ok(ToolchainChoice { torch, toolchain: Box::new(XpuToolchain { toolkit, images }) })
}

/// torch brings its own SYCL runtime. That library lacks the functions that a later compiler calls, and its
/// name changes with each year's major version.
fn is_compatible_with_torch(toolkit: Version, torch_built_with: Version) -> bool {
    toolkit.major == torch_built_with.major && toolkit <= torch_built_with
}

/// Returns the targets that the user names, or else SPIR-V. A visible GPU does not change the default.
fn choose_targets(builder: &mut PlanBuilder) -> Result<Vec<Target>> {
    let variables = targets::read_arch_variables(builder, &["TORCH_XPU_ARCH_LIST"]);
    let has_explicit_list = builder.settings.arch.is_some() || !variables.is_empty();
    if has_explicit_list && let Some(targets) = targets::requested_targets(builder, Vendor::Xpu, &variables)?
    {
        return Ok(targets);
    }

    builder.record_origin("archs", "the default, which the driver compiles for any GPU");
    Ok(vec![SPIRV_TARGET])
}

/// Every target but SPIR-V is compiled by ocloc, which is installed separately from the compiler.
fn check_targets_are_supported(builder: &PlanBuilder, toolkit: &Sdk, targets: &[Target]) -> Result<()> {
    let ocloc_targets = &builder.host.xpu.driver_archs;
    let is_supported = |target: &Target| toolkit.archs.contains(target) || ocloc_targets.contains(target);
    let Some(unsupported) = targets.iter().find(|target| !is_supported(target)) else { return Ok(()) };

    let has_ocloc = toolkit.archs.len() > 1 || !ocloc_targets.is_empty();
    let (cause, problem) = if has_ocloc {
        (Cause::UnsupportedArch, "the installed ocloc does not know it")
    } else {
        (Cause::MissingTool, "that takes ocloc, which is not on PATH")
    };
    let package = if builder.os() == Os::Windows {
        "oneAPI's ocloc component"
    } else {
        "a current intel-ocloc, from Intel's GPU repository"
    };
    Err(Failure::new(
        cause,
        format!(
            "cannot compile ahead of time for {unsupported} (from {}): {problem}",
            builder.origin("archs")
        ),
        format!(
            "Install {package}, or use `--arch spir64`, which the driver compiles when the program runs."
        ),
    ))
}

/// Adds conda-forge's compiler to the plan. Returns the cached toolkit, or a prediction if there is none yet.
fn require_download(builder: &mut PlanBuilder, requirements: &ToolkitRequirements) -> Result<Sdk> {
    let Some(version) = version_to_download(builder, requirements) else {
        let advice = install_advice(builder, requirements.preferred_version());
        return Err(requirements.no_toolkit_failure(builder, &builder.host.xpu, &advice));
    };

    let os = builder.os();
    let download = toolkit_download(builder, version);
    let root = os.conda_root(&download.dir);
    let download = download.with_kind(DownloadKind::Oneapi { root: root.clone() });
    if let Some(Installed::Sdk(toolkit)) = builder.require(download) {
        return Ok(Sdk::clone(toolkit));
    }

    let compilers =
        compiler_view_paths(os).map(|relative| (relative.to_owned(), os.program(&root, relative).into()));
    Ok(Sdk::predicted(version, root, compilers.into(), vec![SPIRV_TARGET]))
}

/// The first version that meets the requirements and that the options allow to be downloaded.
fn version_to_download(builder: &PlanBuilder, requirements: &ToolkitRequirements) -> Option<Version> {
    // A toolkit that the user names is never replaced with another.
    if builder.settings.toolkit.is_some() {
        return None;
    }

    let mut versions = CATALOG.releases.clone();
    if let Some(preferred) = requirements.preferred_version() {
        versions.insert(0, preferred);
    }
    versions.into_iter().find(|&version| {
        requirements.version_mismatch(version).is_none()
            && builder.option_blocking(&toolkit_download(builder, version)).is_none()
    })
}

fn toolkit_download(builder: &PlanBuilder, version: Version) -> Download {
    let entry_name = format!("oneapi-{version}");
    let dir = builder.cache.entry_dir(CacheBucket::Toolkits, &entry_name);
    let package = CATALOG.conda_package.replace("{platform}", &conda_platform(builder.os(), "x86_64"));
    Download::from_conda(format!("oneAPI {version}"), dir, vec![format!("{package}={version}")])
        .with_pins(&entry_name, builder.lock)
}

/// How to get oneAPI, in a particular version if one is needed.
fn install_advice(builder: &PlanBuilder, version: Option<Version>) -> String {
    let mut advice = String::new();
    if let Some(option) = builder.option_forbidding_downloads() {
        advice += &format!("Drop {option} to have the compiler fetched. ");
    }
    let suffix = version.map(|version| format!("-{version}")).unwrap_or_default();
    advice += &format!("Intel's own package is intel-oneapi-compiler-dpcpp-cpp{suffix}.");
    advice
}

impl Toolchain for XpuToolchain {
    fn toolkit_version(&self) -> Option<Version> {
        Some(self.toolkit.version)
    }

    fn toolkit_root(&self) -> Option<Utf8PathBuf> {
        Some(self.toolkit.root.clone())
    }

    fn targets(&self) -> Vec<Target> {
        self.images.iter().copied().map(Target::Xpu).collect()
    }

    fn view_contents(&self, builder: &PlanBuilder, host_compiler: &Compiler) -> Result<ViewContents> {
        let offload = Offload::Sycl { requests: self.images.clone() };
        sdk::view_contents(builder, &self.toolkit, host_compiler, &ROOT_VARIABLES, offload)
    }

    fn sample_program(&self) -> SampleProgram {
        SampleProgram {
            compiler: Some("bin/icx"),
            options: &["-fsycl"],
            file_name: "sample.cpp",
            source: "#include <sycl/sycl.hpp>\nfloat sample(float x) { return sycl::sin(x); }\n",
        }
    }

    fn env_changes(&self, builder: &PlanBuilder, view: &View) -> EnvChanges {
        let mut changes = sdk::env_changes(builder, &self.toolkit, view);

        // The variable is set even if the list is empty. To torch, an empty list means SPIR-V alone, while an
        // unset variable means every GPU that torch itself was built for.
        let devices = self.images.iter().filter(|image| **image != Image::Spirv);
        changes.set("TORCH_XPU_ARCH_LIST", text::join(devices, ","));

        // torch calls icpx itself, and only for SYCL files. Other projects expect icpx as their C++ compiler.
        if !builder.uses_torch() && !builder.profile.keeps_host_compiler {
            let [c_compiler, cxx_compiler] = compiler_view_paths(builder.os());
            changes.set("CC", view.command(c_compiler));
            changes.set("CXX", view.command(cxx_compiler));
        }
        changes
    }
}
