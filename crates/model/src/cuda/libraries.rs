//! Lists CUDA's libraries, and recognises them by their headers and their file names.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use crate::{
    library_file_name::{dll_stem, unix_link_name},
    parse_embedded_toml,
};

/// cuDNN, torch and NVSHMEM are split into several libraries, such as `libcudnn_ops` and
/// `libtorch_cuda_linalg`. Their link names begin like this.
const SUBLIBRARY_PREFIXES: [&str; 3] = ["cudnn_", "torch_cuda", "nvshmem_"];

/// A CUDA library that a project may build against, such as cuBLAS.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Library {
    /// The library's name in lower case, which is also its extra in NVIDIA's `cuda-toolkit` package.
    pub name: String,
    /// The prefixes of its headers' paths. The first is a complete path, and the library's headers count
    /// as installed if that file exists.
    pub headers: Vec<String>,
    /// The names that follow `-l` when it is linked. The library counts as installed if the first exists.
    /// A header-only library has none.
    #[serde(default)]
    pub links: Vec<String>,
    /// The name of its Python package, if it is not an extra of `cuda-toolkit`.
    pub package: Option<String>,
    /// Whether it is fetched only after a build has failed without it, because it is large and most
    /// projects that mention it can do without.
    #[serde(default)]
    pub on_demand: bool,
    /// Whether NVIDIA publishes it only for Linux.
    #[serde(default)]
    pub linux_only: bool,
}

impl Library {
    /// Finds the library with this [`Self::name`].
    pub fn by_name(name: &str) -> Option<&'static Self> {
        libraries().iter().find(|library| library.name == name)
    }

    /// Finds the library that provides `header`, which is a path as written in an `#include`.
    pub fn by_header(header: &str) -> Option<&'static Self> {
        libraries().iter().find(|library| library.headers.iter().any(|prefix| header.starts_with(prefix)))
    }

    /// Finds the library that exports `function`. NVIDIA starts each name with the library's, as in `cublasSgemm`.
    pub fn by_function(function: &str) -> Option<&'static Self> {
        libraries().iter().find(|library| {
            let rest = function.strip_prefix(&library.name);
            !library.links.is_empty() && rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
        })
    }

    /// Finds the library that `-l` links to under this name.
    pub fn by_link_name(link_name: &str) -> Option<&'static Self> {
        libraries().iter().find(|library| library.links.iter().any(|known| known == link_name))
    }
}

/// The content of `data/cuda-libraries.toml`, which describes the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct LibraryData {
    runtime: Vec<String>,
    driver: Vec<String>,
    unversioned_dlls: BTreeMap<String, String>,
    #[serde(rename = "library")]
    libraries: Vec<Library>,
}

static LIBRARY_DATA: LazyLock<LibraryData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/cuda-libraries.toml")));

/// Returns every CUDA library that gpuwheel can add to a build.
pub fn libraries() -> &'static [Library] {
    &LIBRARY_DATA.libraries
}

/// Returns the link names of the libraries that come with NVIDIA's driver.
pub(super) fn driver_link_names() -> &'static [String] {
    &LIBRARY_DATA.driver
}

/// Returns the name that `-l` would take for any shared library, without its version or a repair tool's
/// hash. It is `cublasLt` for both `libcublasLt.so.13` and `cublasLt64_13.dll`.
pub fn link_name(file_name: &str) -> Option<&str> {
    match dll_stem(file_name) {
        Some(stem) => dll_link_name(stem),
        None => unix_link_name(file_name),
    }
}

/// Returns the link name of the DLL with this stem, by the rules that NVIDIA names its DLLs by.
fn dll_link_name(stem: &str) -> Option<&str> {
    if let Some(name) = LIBRARY_DATA.unversioned_dlls.get(&stem.to_ascii_lowercase()) {
        return Some(name);
    }

    let name = strip_dll_version(stem);
    // Windows ignores letter case, so a known library is given its usual spelling.
    let mut known_names =
        LIBRARY_DATA.runtime.iter().chain(libraries().iter().flat_map(|library| &library.links));
    let usual_spelling = known_names.find(|known| known.eq_ignore_ascii_case(name));

    // A `cuda.dll` or `curand.dll` with no version is a project's own, and must not be taken for NVIDIA's.
    let has_version = name != stem;
    if !has_version && (usual_spelling.is_some() || is_sublibrary(name)) {
        return None;
    }
    Some(usual_spelling.map_or(name, String::as_str))
}

/// Removes the version from stems such as `cudart64_13`, `nvJitLink_130_0`, `cupti64_2025.3.1` and
/// `nvrtc64_130_0.alt`. A stem without a version is returned unchanged.
fn strip_dll_version(stem: &str) -> &str {
    let without_alt = match stem.rsplit_once('.') {
        Some((rest, suffix)) if suffix.eq_ignore_ascii_case("alt") => rest,
        _ => stem,
    };

    let mut name = without_alt;
    while let Some((rest, suffix)) = name.rsplit_once('_')
        && is_version_number(suffix)
    {
        name = rest;
    }
    if name == without_alt {
        return stem;
    }

    // The bit width comes just before the version.
    name.strip_suffix("64").or(name.strip_suffix("32")).unwrap_or(name)
}

fn is_version_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

fn is_sublibrary(link_name: &str) -> bool {
    let link_name = link_name.to_ascii_lowercase();
    SUBLIBRARY_PREFIXES.iter().any(|prefix| link_name.starts_with(prefix))
}

/// Whether this library comes with NVIDIA's driver, and so must match the machine that it runs on.
pub(super) fn is_driver_library(file_name: &str) -> bool {
    link_name(file_name).is_some_and(|name| LIBRARY_DATA.driver.iter().any(|known| known == name))
}

/// Whether a binary that needs this shared library uses an NVIDIA GPU.
pub fn is_gpu_library(file_name: &str) -> bool {
    link_name(file_name).is_some_and(|name| LIBRARY_DATA.runtime.iter().any(|known| known == name))
        || is_kernel_library(file_name)
}

/// Whether this is a library of NVIDIA's or torch's that may hold kernels, which are not the project's.
pub(super) fn is_kernel_library(file_name: &str) -> bool {
    link_name(file_name).is_some_and(|name| is_sublibrary(name) || Library::by_link_name(name).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_has_one_link_name_on_every_system() {
        for (file_name, expected) in [
            ("libcublasLt.so.13", "cublasLt"),
            ("cublasLt64_13.dll", "cublasLt"),
            ("CUBLASLT64_12.DLL", "cublasLt"),
            ("cublas64_12-0123456789abcdef0123456789abcdef.dll", "cublas"),
            ("nvcuda.dll", "cuda"),
            ("cudart32_110.dll", "cudart"),
            ("nvrtc64_130_0.alt.dll", "nvrtc"),
            ("nvrtc-builtins64_130.dll", "nvrtc-builtins"),
            ("nvjitlink_130_0.dll", "nvJitLink"),
            ("cupti64_2025.3.1.dll", "cupti"),
            ("cudnn_ops64_9.dll", "cudnn_ops"),
            ("c10.dll", "c10"),
            ("KERNEL32.dll", "KERNEL32"),
            ("libtorch_cpu.dylib", "torch_cpu"),
        ] {
            assert_eq!(link_name(file_name), Some(expected), "{file_name}");
        }
    }

    #[test]
    fn recognises_libraries_that_a_repair_tool_has_renamed() {
        assert!(is_kernel_library("libcublasLt-1a2b3c4d.so.13.1"));
        assert!(is_kernel_library("libcudnn_ops.so.9"));
        assert!(!is_kernel_library("libcublas_helpers.so"));
        assert!(!is_kernel_library("libggml-cuda.so"));
        assert!(is_gpu_library("libcuda.so.1") && !is_gpu_library("libcurl.so.4"));
    }

    #[test]
    fn recognises_dlls_in_any_letter_case() {
        let classify = |name: &str| (is_gpu_library(name), is_kernel_library(name));
        for (expected, names) in [
            (
                (true, true),
                "cublasLt64_12.dll nvrtc64_130_0.dll cudnn_ops64_9.dll torch_cuda.dll cusparseLt.dll",
            ),
            ((true, false), "cudart64_13.dll nvcuda.dll c10_cuda.dll nvEncodeAPI64.dll"),
            ((false, false), "cuda.dll curand.dll cudnn_frontend.dll cublas_helpers64_1.dll ggml-cuda.dll"),
            (
                (false, false),
                "torch_cpu.dll c10.dll nvml.dll cublas64_12.pyd cublas64_12-beta.dll .dll _1.dll",
            ),
        ] {
            for name in names.split(' ') {
                assert_eq!([classify(name), classify(&name.to_uppercase())], [expected; 2], "{name}");
            }
        }
    }

    #[test]
    fn tells_libraries_with_similar_headers_apart() {
        assert_eq!(Library::by_header("cusparseLt.h").unwrap().name, "cusparselt");
        assert_eq!(Library::by_header("cusparse_v2.h").unwrap().name, "cusparse");
        assert!(Library::by_header("cublas_wrappers.h").is_none());
    }
}
