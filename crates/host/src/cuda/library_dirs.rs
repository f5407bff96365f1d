//! Finds the header and library folders of a CUDA toolkit or of one of NVIDIA's pip packages.

use std::{collections::BTreeSet, env::consts::ARCH};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, cuda};
use serde::{Deserialize, Serialize};

use crate::{files::list_dir_with_prefix, list_dir};

/// The pip packages that keep a folder of their own under `nvidia` with every CUDA version.
/// From CUDA 13 on, the others share a folder such as `nvidia/cu13`, so their own folders are CUDA 12's.
const STANDALONE_PACKAGES: [&str; 4] = ["cudnn", "cusparselt", "nccl", "nvshmem"];

/// A folder of headers and the matching folder of libraries. A view merges several of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryDirs {
    /// The folder of headers.
    pub include: Utf8PathBuf,
    /// The folder of libraries that the linker reads. On Windows it is the one for x64.
    pub lib: Utf8PathBuf,
    /// The folder of DLLs, which Windows keeps apart from `lib`. Other systems have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dlls: Option<Utf8PathBuf>,
    /// Whether other software is installed in these folders too, as it is in `/usr/include`.
    #[serde(default, rename = "shared")]
    pub is_shared: bool,
}

impl LibraryDirs {
    /// Finds the folders under an installation prefix such as `/usr/local/cuda`.
    pub fn from_prefix(prefix: &Utf8Path) -> Self {
        if cfg!(windows) { Self::from_windows_prefix(prefix) } else { Self::from_unix_prefix(prefix) }
    }

    fn from_windows_prefix(prefix: &Utf8Path) -> Self {
        let subdir = |name: &str| Os::CURRENT.join(prefix, name);

        // The folder must hold a library: conda's CUDA 12 has a `lib/x64` with only CMake's files in it.
        let lib = ["lib/x64", "lib64"]
            .into_iter()
            .map(subdir)
            .find(|dir| list_dir(dir).iter().any(|path| path.extension() == Some("lib")))
            .unwrap_or_else(|| subdir("lib"));
        let dlls = ["bin/x64", "bin/x86_64", "bin"]
            .into_iter()
            .map(subdir)
            .find(|dir| dir.is_dir())
            .unwrap_or_else(|| lib.clone());

        let is_shared = prefix.with_file_name("conda-meta").exists();
        Self { include: subdir("include"), lib, dlls: Some(dlls), is_shared }
    }

    fn from_unix_prefix(prefix: &Utf8Path) -> Self {
        let subdir = |name: &str| Os::CURRENT.join(prefix, name);

        let possible_libs = [&format!("lib/{ARCH}-linux-gnu"), "lib64", "lib"].map(subdir);
        let lib = possible_libs
            .iter()
            .find(|dir| !list_dir_with_prefix(dir, "libcudart").is_empty())
            .or_else(|| possible_libs.iter().find(|dir| dir.is_dir()))
            .cloned()
            .unwrap_or_else(|| subdir("lib"));

        let is_shared = subdir("include/stdio.h").exists() || subdir("conda-meta").exists();
        Self { include: subdir("include"), lib, dlls: None, is_shared }
    }

    /// Finds the folders of NVIDIA's pip packages in `site_dir` that belong to one major version of CUDA.
    pub fn from_pip_packages(site_dir: &Utf8Path, cuda_major: u32) -> Vec<Self> {
        list_dir(site_dir.join("nvidia"))
            .iter()
            .filter(|package_dir| is_package_for_cuda(package_dir, cuda_major))
            .map(|package_dir| Self::from_prefix(package_dir))
            .filter(|dirs| dirs.include.is_dir() || dirs.lib.is_dir())
            .collect()
    }

    /// Returns the names of the CUDA libraries that have both their header and their shared library
    /// somewhere in `all_dirs`. A header-only library needs just its header.
    pub fn complete_libraries(all_dirs: &[Self]) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for library in cuda::libraries() {
            if !all_dirs.iter().any(|dirs| dirs.include.join(&library.headers[0]).exists()) {
                continue;
            }
            let can_be_linked = match library.links.first() {
                Some(link_name) => all_dirs.iter().any(|dirs| dirs.has_shared_library(link_name)),
                None => true,
            };
            if can_be_linked {
                names.insert(library.name.clone());
            }
        }
        names
    }

    /// `link_name` is the name that follows `-l`, such as `cublas`.
    fn has_shared_library(&self, link_name: &str) -> bool {
        let Some(dll_dir) = &self.dlls else {
            return !list_dir_with_prefix(&self.lib, &format!("lib{link_name}.so")).is_empty();
        };
        self.lib.join(format!("{link_name}.lib")).exists()
            || list_dir(dll_dir)
                .iter()
                .any(|dll| dll.file_name().and_then(cuda::link_name) == Some(link_name))
    }
}

/// Whether a folder under `site-packages/nvidia` belongs to the given major version of CUDA.
fn is_package_for_cuda(package_dir: &Utf8Path, cuda_major: u32) -> bool {
    let name = package_dir.file_name().unwrap_or_default();
    let major_in_name = name.strip_prefix("cu").and_then(|digits| digits.parse::<u32>().ok());
    match major_in_name {
        Some(major) => major == cuda_major,
        None => cuda_major < 13 || STANDALONE_PACKAGES.contains(&name),
    }
}
