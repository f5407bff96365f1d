//! Collects the CUDA headers and libraries that a build needs, and downloads those that the toolkit lacks.
//!
//! A *layer* is one pair of `include` and `lib` folders. The view merges all the layers into one.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;
use gpuwheel_host::{
    CacheBucket, Installed,
    cuda::{LibraryDirs, Toolkit},
    torch::Torch,
};
use gpuwheel_model::{
    Cause, Change, Failure, Os, Result, Version,
    cuda::{self, Library},
};

use super::catalog::CATALOG;
use crate::{Download, DownloadKind, View, builder::PlanBuilder, cross, env_changes::EnvChanges};

/// Some layers, and the names of the CUDA libraries that they hold.
struct AvailableLibraries {
    layers: Vec<LibraryDirs>,
    names: BTreeSet<String>,
}

/// Returns the toolkit's layers, then those of torch's packages, then those of downloaded libraries.
pub(super) fn collect_layers(
    builder: &mut PlanBuilder,
    toolkit: &Toolkit,
    torch: Option<&Torch>,
) -> Result<Vec<LibraryDirs>> {
    let mut available = if builder.is_cross() {
        libraries_for_aarch64(builder, toolkit)?
    } else {
        AvailableLibraries { layers: toolkit.library_dirs.clone(), names: toolkit.libraries.clone() }
    };
    if let Some(torch) = torch {
        available.layers.extend_from_slice(&torch.library_dirs);
        available.names.extend(torch.libraries.iter().cloned());
    }

    for library in cuda::libraries() {
        let name = &library.name;
        if available.names.contains(name) || !is_needed(builder, library, toolkit, torch) {
            continue;
        }

        let download = library_download(builder, library, toolkit.version);
        if let Some(option) = builder.option_blocking(&download) {
            builder.warn(format!(
                "the project may need {name}, which the toolkit lacks and {option} leaves out"
            ));
        } else if let Some(Installed::CudaLibrary(layers)) = builder.require(download) {
            available.layers.extend_from_slice(layers);
        }
    }
    Ok(available.layers)
}

/// Tells a project where the libraries are that it failed without. cuDNN and NCCL are no part of a toolkit, so
/// projects look for them through variables of their own.
pub(super) fn point_at_fetched(builder: &PlanBuilder, view: &View, changes: &mut EnvChanges) {
    let libraries = builder.fixes_of(|change| match change {
        Change::CudaLibrary(name) | Change::SharedForStatic(name) => Library::by_name(name),
        _ => None,
    });
    if !libraries.is_empty() {
        changes.insert_before_user_entries("CMAKE_PREFIX_PATH", vec![view.dir.clone()]);
    }
    for library in libraries.iter().filter(|library| library.on_demand) {
        for suffix in ["ROOT", "ROOT_DIR", "HOME", "PATH"] {
            let name = format!("{}_{suffix}", library.name.to_uppercase());
            if builder.user_variable(&name).is_none() {
                changes.set(&name, &view.dir);
            }
        }
    }
}

/// The libraries that fixes add to every link, by the names that follow `-l`.
pub(super) fn to_link(builder: &PlanBuilder) -> Vec<String> {
    let names = builder.fixes_of(|change| match change {
        Change::LinkLibrary(name) => Some(vec![name.clone()]),
        Change::SharedForStatic(name) => Library::by_name(name).map(|library| library.links.clone()),
        _ => None,
    });
    if builder.os() == Os::Linux { names.concat() } else { Vec::new() }
}

fn is_needed(builder: &PlanBuilder, library: &Library, toolkit: &Toolkit, torch: Option<&Torch>) -> bool {
    if library.linux_only && builder.os() != Os::Linux {
        return false;
    }

    let name = &library.name;
    // A library that is marked `on_demand` is downloaded only after a build has failed without it.
    let is_used_by_sources = builder.project.sources.cuda_libraries.contains(name) && !library.on_demand;
    // torch's wheels for Windows do not bring the libraries that its headers include.
    let is_used_by_torch =
        torch.is_some() && builder.os() == Os::Windows && CATALOG.torch_includes.contains(name);
    // Projects take NVTX for granted, so every downloaded toolkit gets it.
    let completes_toolkit = name == "nvtx" && builder.cache.contains(&toolkit.root);
    let is_fixed = [Change::CudaLibrary, Change::SharedForStatic]
        .iter()
        .any(|change| builder.has_fix(&change(name.clone())));
    is_used_by_sources || is_used_by_torch || completes_toolkit || is_fixed
}

/// The libraries for a cross build: the toolkit's own for aarch64 if it has them, or else a
/// downloaded runtime.
fn libraries_for_aarch64(builder: &mut PlanBuilder, toolkit: &Toolkit) -> Result<AvailableLibraries> {
    if let Some(layer) = &toolkit.aarch64_library_dirs {
        return Ok(AvailableLibraries { layers: vec![layer.clone()], names: toolkit.libraries.clone() });
    }

    let Some(release) = CATALOG.releases.iter().find(|release| release.version == toolkit.version) else {
        return Err(no_aarch64_libraries(builder, toolkit));
    };
    let download = release.aarch64_runtime_download(builder);
    if builder.option_blocking(&download).is_some() {
        return Err(no_aarch64_libraries(builder, toolkit));
    }
    let mut layers = match builder.require(download) {
        Some(Installed::CudaLibrary(layers)) => layers.clone(),
        _ => Vec::new(),
    };

    // The toolkit's binaries are for x86-64, so it contributes only its headers and header-only libraries.
    for layer in &toolkit.library_dirs {
        layers.push(LibraryDirs { lib: Utf8PathBuf::new(), ..layer.clone() });
    }
    let mut names = toolkit.libraries.clone();
    names.retain(|name| Library::by_name(name).is_some_and(|library| library.links.is_empty()));
    Ok(AvailableLibraries { layers, names })
}

fn no_aarch64_libraries(builder: &PlanBuilder, toolkit: &Toolkit) -> Failure {
    let Version { major, minor } = toolkit.version;
    let alternative = match builder.option_forbidding_downloads() {
        Some(option) => format!("drop {option}"),
        None => "choose another CUDA with --accelerator".to_owned(),
    };
    Failure::new(
        Cause::MissingLibrary,
        format!("CUDA {} at {} has no libraries for aarch64", toolkit.version, toolkit.root),
        format!("Install NVIDIA's cuda-cross-sbsa-{major}-{minor}, or {alternative}."),
    )
}

fn library_download(builder: &PlanBuilder, library: &Library, cuda_version: Version) -> Download {
    let name = &library.name;
    let requirement = match &library.package {
        Some(package) => package.replace("{major}", &cuda_version.major.to_string()),
        None => format!("cuda-toolkit[{name}]=={cuda_version}.*"),
    };
    let suffix = if builder.is_cross() { "-aarch64" } else { "" };
    let entry_name = format!("cuda-{cuda_version}-{name}{suffix}");
    let dir = builder.cache.entry_dir(CacheBucket::Toolkits, &entry_name);

    let mut download = Download::from_pypi(format!("{name} for CUDA {cuda_version}"), dir, vec![requirement]);
    if builder.is_cross() {
        download.platform = Some(cross::PYTHON_PLATFORM);
    }
    download
        .with_pins(&entry_name, builder.lock)
        .with_kind(DownloadKind::CudaLibrary { major: cuda_version.major })
}
