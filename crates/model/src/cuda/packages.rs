//! Works out the requirements on the Python packages that hold NVIDIA's shared libraries.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use super::link_name;
use crate::{
    Os, Requirement, Vendor, Version,
    library_file_name::matches_any,
    parse_embedded_toml,
    runtime_package::{RuntimePackage, TorchBuilds},
};

/// From this version of CUDA on, the toolkit's packages have the *unified layout*: they all install into
/// one folder, such as `nvidia/cu13`, and their names have no suffix such as `-cu12`.
const FIRST_UNIFIED_MAJOR: u32 = 13;

/// A Python package with some of NVIDIA's shared libraries. `data/cuda-packages.toml` describes the fields.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Package {
    name: String,
    #[serde(rename = "extra")]
    toolkit_extra: Option<String>,
    folder: String,
    /// Patterns for the link names of its libraries. The main library comes first.
    pub links: Vec<String>,
    #[serde(rename = "abi")]
    abi_by_major: BTreeMap<u32, u32>,
    package_major: Option<u32>,
    #[serde(default)]
    follows_toolkit: bool,
    #[serde(default)]
    moved_to_unified_folder: bool,
    torch: Option<TorchBuilds>,
}

#[derive(Deserialize)]
struct PackageData {
    #[serde(rename = "package")]
    packages: Vec<Package>,
}

static PACKAGE_DATA: LazyLock<PackageData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/cuda-packages.toml")));

impl Package {
    /// Returns all of NVIDIA's library packages that gpuwheel knows.
    pub fn all() -> &'static [Self] {
        &PACKAGE_DATA.packages
    }

    /// Finds the package that has the library `file_name`.
    pub(crate) fn containing(file_name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|package| package.contains_library(file_name))
    }

    /// Returns the name that people call the package by, such as `cublas`.
    pub(crate) fn short_name(&self) -> &str {
        self.toolkit_extra.as_deref().unwrap_or(self.name.trim_start_matches("nvidia-"))
    }

    /// Returns the name under which the package is published for this major version of CUDA.
    fn distribution_name(&self, major: u32) -> String {
        if self.has_unified_layout(major) { self.name.clone() } else { format!("{}-cu{major}", self.name) }
    }

    fn has_unified_layout(&self, major: u32) -> bool {
        self.toolkit_extra.is_some() && major >= FIRST_UNIFIED_MAJOR
    }

    /// Whether `requirement` asks for this package as an extra, as in `cuda-toolkit[cublas]`.
    fn is_extra_of(&self, requirement: &Requirement) -> bool {
        if requirement.name() != "cuda-toolkit" {
            return false;
        }
        let extras = requirement.extras().unwrap_or_default().to_lowercase();
        extras
            .split(',')
            .map(str::trim)
            .any(|extra| extra == "all" || self.toolkit_extra.as_deref() == Some(extra))
    }
}

impl RuntimePackage for Package {
    fn vendor(&self) -> Vendor {
        Vendor::Cuda
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn contains_library(&self, file_name: &str) -> bool {
        link_name(file_name).is_some_and(|name| matches_any(name, &self.links))
    }

    fn library_names(&self, _os: Os) -> Vec<String> {
        self.links.clone()
    }

    fn majors_with_library(&self, file_name: &str) -> Vec<u32> {
        // Outside the toolkit, the data file gives the ABI number of a package's main library only.
        let is_abi_known = self.toolkit_extra.is_some() || link_name(file_name) == Some(&self.links[0]);
        let needed_abi = if is_abi_known { nvidia_abi_number(file_name) } else { None };

        // A library without an ABI number to compare fits every version.
        let mut majors = Vec::new();
        for (&major, &abi) in &self.abi_by_major {
            if needed_abi.is_none() || needed_abi == Some(abi) {
                majors.push(major);
            }
        }
        majors
    }

    fn is_required_by(&self, requirement: &Requirement, majors: &[u32]) -> bool {
        self.is_extra_of(requirement)
            || majors.iter().any(|major| requirement.name() == self.distribution_name(*major))
    }

    fn requirement(&self, major: u32, compiled_with: Option<Version>) -> Requirement {
        let name = self.distribution_name(major);
        if self.follows_toolkit
            && let Some(toolkit) = compiled_with
            && toolkit.major == major
        {
            return Requirement::new(format!("{name}>={toolkit},<{}", major + 1));
        }

        let abi = self.abi_by_major.get(&major).copied();
        let package_major = self.package_major.or(abi).unwrap_or(major);
        Requirement::new(format!("{name}>={package_major},<{}", package_major + 1))
    }

    fn library_dirs(&self, major: u32, os: Os) -> Vec<String> {
        let mut dirs = Vec::new();
        if self.has_unified_layout(major) || (self.moved_to_unified_folder && major >= FIRST_UNIFIED_MAJOR) {
            let subfolder = if os == Os::Windows { "bin/x86_64" } else { "lib" };
            dirs.push(format!("nvidia/cu{major}/{subfolder}"));
        }
        if !self.has_unified_layout(major) {
            let subfolder = if os == Os::Windows { "bin" } else { "lib" };
            dirs.push(format!("{}/{subfolder}", self.folder));
        }
        dirs
    }

    fn installed_by_torch(&self) -> Option<TorchBuilds> {
        self.torch
    }
}

/// Returns the ABI version in the name of one of NVIDIA's libraries. It is 12 for `libcufft.so.12.1`,
/// `cufft64_12.dll` and `nvrtc64_120_0.dll`.
fn nvidia_abi_number(file_name: &str) -> Option<u32> {
    if let Some((_, version)) = file_name.split_once(".so.") {
        return version.split('.').next()?.parse().ok();
    }

    let first_number: u32 = file_name.split(['_', '.', '-']).find_map(|field| field.parse().ok())?;
    match first_number {
        // CUPTI's DLL is named after a year, which is no ABI version.
        1000.. => None,
        // Three digits are a major and a minor version, as in 120 for 12.0.
        100.. => Some(first_number / 10),
        _ => Some(first_number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn majors(file_name: &str) -> Vec<u32> {
        Package::containing(file_name).unwrap().majors_with_library(file_name)
    }

    #[test]
    fn maps_abi_numbers_to_cuda_major_versions() {
        assert_eq!(majors("libcufft.so.11"), [12]);
        assert_eq!(majors("cufft64_12.dll"), [13]);
        assert_eq!(majors("libcusparse.so.12"), [12, 13]);
        assert_eq!(majors("NVRTC64_120_0.DLL"), [12]);
        assert_eq!(majors("libcudart.so.11.0"), [11]);
        assert_eq!(majors("libnccl_ep.so.0"), [11, 12, 13]);
        assert!(majors("libcudnn.so.8").is_empty());
    }

    #[test]
    fn cuda_13_renames_and_moves_only_the_toolkit_packages() {
        let requirement_and_dirs = |file_name, major| {
            let package = Package::containing(file_name).unwrap();
            let requirement = package.requirement(major, Some(Version::new(major, 2)));
            format!("{requirement} {}", package.library_dirs(major, Os::Linux).join(" "))
        };
        assert_eq!(
            requirement_and_dirs("libcudart.so.12", 12),
            "nvidia-cuda-runtime-cu12>=12.2,<13 nvidia/cuda_runtime/lib"
        );
        assert_eq!(requirement_and_dirs("libcufft.so.12", 13), "nvidia-cufft>=12,<13 nvidia/cu13/lib");
        assert_eq!(
            requirement_and_dirs("libcudnn_ops.so.9", 13),
            "nvidia-cudnn-cu13>=9,<10 nvidia/cudnn/lib"
        );
    }

    #[test]
    fn a_package_is_required_by_its_name_or_as_an_extra_of_the_toolkit() {
        let cublas = Package::containing("libcublasLt.so.13").unwrap();
        for (requirement, expected) in [
            ("NVIDIA_cublas ==13.1", true),
            ("cuda-toolkit[cudart, cublas]==13.*", true),
            ("cuda-toolkit[cudart]", false),
            ("nvidia-cublas-cu12", false),
        ] {
            assert_eq!(cublas.is_required_by(&requirement.into(), &[13]), expected, "{requirement}");
        }
    }
}
