//! Adds downloads for CMake, Ninja, and the conda-forge packages that a project asks for.

use camino::Utf8PathBuf;
use gpuwheel_host::{CacheBucket, torch::Torch};
use gpuwheel_model::{Cause, Failure, Os, Result, Version};

use crate::{Download, builder::PlanBuilder};

/// A build tool that is published as a Python package.
struct BuildTool {
    name: &'static str,
    oldest: Version,
    /// A version whose `.0` release is broken. Installed tools of this version are not trusted.
    broken: Option<Version>,
    /// The folder of the executable, relative to the folder that the package is installed into.
    bin_dir: &'static str,
}

const CMAKE: BuildTool = BuildTool {
    name: "cmake",
    // Older versions lack C++20 for CUDA, or the architectures that end in `a` and `f`.
    oldest: Version::new(4, 1),
    broken: None,
    bin_dir: "cmake/data/bin",
};

const NINJA: BuildTool =
    BuildTool { name: "ninja", oldest: Version::new(1, 10), broken: None, bin_dir: "bin" };

const NINJA_ON_WINDOWS: BuildTool = BuildTool {
    // Older versions read their build files in the system's code page, not as UTF-8.
    oldest: Version::new(1, 11),
    // Version 1.13.0 damages the linker's long response files.
    broken: Some(Version::new(1, 13)),
    ..NINJA
};

/// Downloads CMake and Ninja if the project needs them and the installed ones are unsuitable.
///
/// Returns the folders to add to PATH.
pub(crate) fn require_cmake_and_ninja(builder: &mut PlanBuilder, torch: Option<&Torch>) -> Vec<Utf8PathBuf> {
    let project = builder.project;
    let needs_cmake = project.uses_cmake || !project.exists() || !builder.settings.prerequisites.is_empty();
    let needs_ninja = needs_cmake || torch.is_some() || project.backend == "mesonpy";

    let mut dirs = Vec::new();
    if needs_cmake {
        dirs.extend(require_tool(builder, &CMAKE));
    }
    if needs_ninja {
        let ninja = if builder.os() == Os::Windows { &NINJA_ON_WINDOWS } else { &NINJA };
        dirs.extend(require_tool(builder, ninja));
    }
    dirs
}

/// Returns the folder of the downloaded executable, or `None` if the installed one is to be used.
fn require_tool(builder: &mut PlanBuilder, tool: &BuildTool) -> Option<Utf8PathBuf> {
    let mut requirement = format!("{}>={}", tool.name, tool.oldest);
    if let Some(broken) = tool.broken {
        requirement += &format!(",!={broken}.0");
    }
    let dir = builder.cache.entry_dir(CacheBucket::Packages, tool.name);
    let download = Download::from_pypi(tool.name, dir, vec![requirement]).with_pins(tool.name, builder.lock);

    if let Some(installed) = builder.host.tools.get(tool.name) {
        let is_suitable = installed.version >= tool.oldest && Some(installed.version) != tool.broken;
        // An unsuitable version is still worth trying when no other can be had.
        if is_suitable || builder.option_blocking(&download).is_some() {
            return None;
        }
    }

    let bin_dir = builder.os().join(&download.dir, tool.bin_dir);
    builder.require(download);
    Some(bin_dir)
}

/// Downloads the conda-forge packages that the settings list, and returns the folder that will hold them.
pub(crate) fn require_conda_packages(builder: &mut PlanBuilder) -> Result<Option<Utf8PathBuf>> {
    let packages = &builder.settings.conda_packages;
    if packages.is_empty() {
        return Ok(None);
    }

    let unpinned = Download::conda_packages(builder.cache, packages);
    let (_, entry_name) = builder.os().split_file_name(&unpinned.dir);
    let download = unpinned.clone().with_pins(entry_name, builder.lock);
    if let Some(option) = builder.option_blocking(&download) {
        let message =
            format!("the project needs {} from conda-forge, and {option} forbids fetching", download.title);
        return Err(Failure::new(Cause::MissingLibrary, message, format!("Drop {option}.")));
    }

    let root = builder.os().conda_root(&download.dir);
    builder.require(download);
    Ok(Some(root))
}
