//! Describes an installed torch by reading its files, because importing it takes seconds.

use std::{collections::BTreeSet, fs};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Vendor, Version, cuda::Sm};
use serde::{Deserialize, Serialize};

use crate::{cuda::LibraryDirs, file_stamp};

/// An installed torch. Its *extension builder* is the module `torch.utils.cpp_extension`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Torch {
    /// The full version, such as `2.8.0+cu128`.
    pub version: String,
    /// The folder that holds the `torch` package.
    pub site_dir: Utf8PathBuf,
    /// The kind of GPU that this torch was built for.
    pub vendor: Vendor,
    /// The version of CUDA that this torch was built with.
    pub cuda: Option<Version>,
    /// The version of ROCm or oneAPI that this torch was built with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sdk: Option<Version>,
    /// The C++ standard that the extension builder passes to compilers, such as 20.
    pub cxx_standard: Option<u8>,
    /// The architectures that the extension builder accepts in `TORCH_CUDA_ARCH_LIST`.
    /// The list is empty if they are unknown.
    #[serde(default)]
    pub cuda_archs: Vec<Sm>,
    /// The folders of the `nvidia-*` packages that are installed beside torch.
    #[serde(default, rename = "layers")]
    pub library_dirs: Vec<LibraryDirs>,
    /// The names of the CUDA libraries that are complete in `library_dirs`.
    #[serde(default)]
    pub libraries: BTreeSet<String>,
    /// A hash that changes when torch or its `nvidia-*` packages are reinstalled.
    #[serde(default)]
    pub stamp: String,
}

impl Torch {
    /// Reads the package in `package_dir`, such as `site-packages/torch`. Returns `None` if it is not torch.
    pub fn read(package_dir: &Utf8Path) -> Option<Self> {
        let version_py_path = package_dir.join("version.py");
        let version_py = fs::read_to_string(&version_py_path).ok()?;
        let version = assigned_string(&version_py, "__version__")?;
        let cuda = assigned_string(&version_py, "cuda").and_then(Version::find_in);
        let hip = assigned_string(&version_py, "hip");
        let xpu = assigned_string(&version_py, "xpu");

        let vendor = if cuda.is_some() {
            Vendor::Cuda
        } else if hip.is_some() {
            Vendor::Rocm
        } else if xpu.is_some() || version.ends_with("+xpu") {
            Vendor::Xpu
        } else {
            Vendor::Cpu
        };
        let rocm_version = assigned_string(&version_py, "rocm").or(hip).and_then(Version::find_in);
        let oneapi_version = xpu.and_then(parse_oneapi_version);

        let site_dir = package_dir.parent()?.to_owned();
        let library_dirs = match cuda {
            Some(cuda) => LibraryDirs::from_pip_packages(&site_dir, cuda.major),
            None => Vec::new(),
        };
        let extension_builder =
            fs::read_to_string(package_dir.join("utils/cpp_extension.py")).unwrap_or_default();

        Some(Self {
            version: version.to_owned(),
            site_dir,
            vendor,
            cuda,
            sdk: rocm_version.or(oneapi_version),
            cxx_standard: parse_cxx_standard(&extension_builder),
            cuda_archs: parse_supported_archs(&extension_builder).unwrap_or_default(),
            libraries: LibraryDirs::complete_libraries(&library_dirs),
            stamp: file_stamp(library_dirs.iter().map(|dirs| &dirs.lib).chain([&version_py_path])),
            library_dirs,
        })
    }
}

/// Reads `12.8` from a line such as `cuda: Optional[str] = '12.8'`. Python's `None` gives `None`.
fn assigned_string<'a>(source: &'a str, variable: &str) -> Option<&'a str> {
    let line = source.lines().find(|line| line.split([':', '=', ' ']).next() == Some(variable))?;
    let (_, value) = line.split_once('=')?;
    value.split(['\'', '"']).nth(1)
}

/// Reads 2025.3 from `20250302`, which is how torch writes version 2025.3.2.
fn parse_oneapi_version(digits: &str) -> Option<Version> {
    let year = digits.get(..4)?.parse().ok()?;
    let minor = digits.get(4..6)?.parse().ok()?;
    Some(Version::new(year, minor))
}

fn parse_cxx_standard(extension_builder: &str) -> Option<u8> {
    // The more specific marker is tried first, because the file also names other standards, for SYCL and
    // in comments.
    ["cpp_flag_prefix + 'c++", "-std=c++"].iter().find_map(|marker| {
        let (_, rest) = extension_builder.split_once(marker)?;
        rest.get(..2)?.parse().ok()
    })
}

fn parse_supported_archs(extension_builder: &str) -> Option<Vec<Sm>> {
    let (_, rest) = extension_builder.split_once("supported_arches = [")?;
    let (list, _) = rest.split_once(']')?;
    Some(list.split(['\'', '"']).filter_map(|word| word.replace('.', "").parse().ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_fake_torch(version_py: &str, extension_builder: &str) -> Torch {
        let temp_dir = tempfile::tempdir().unwrap();
        let package_dir = Utf8Path::from_path(temp_dir.path()).unwrap().join("torch");
        fs::create_dir_all(package_dir.join("utils")).unwrap();
        fs::write(package_dir.join("version.py"), version_py).unwrap();
        fs::write(package_dir.join("utils/cpp_extension.py"), extension_builder).unwrap();
        Torch::read(&package_dir).unwrap()
    }

    #[test]
    fn reads_a_cuda_build_and_the_settings_of_its_extension_builder() {
        let version_py =
            "__version__ = '2.8.0+cu128'\ncuda: Optional[str] = '12.8'\nhip: Optional[str] = None\n";
        let extension_builder = "x = ['-std=c++20']\n\
                                 flag = cpp_flag_prefix + 'c++17'\n\
                                 supported_arches = ['7.5',\n  '9.0a', '12.0']\n";

        let torch = read_fake_torch(version_py, extension_builder);

        assert_eq!(torch.vendor, Vendor::Cuda);
        assert_eq!(torch.cuda, Some(Version::new(12, 8)));
        assert_eq!(torch.cxx_standard, Some(17));
        assert_eq!(gpuwheel_model::text::join(torch.cuda_archs, " "), "75 90a 120");
    }

    #[test]
    fn recognizes_cpu_rocm_and_xpu_builds() {
        let cpu = read_fake_torch("__version__ = '2.8.0+cpu'\ncuda = None\nhip = None\n", "");
        assert_eq!(cpu.vendor, Vendor::Cpu);

        let rocm = read_fake_torch("__version__ = \"2.8.0\"\ncuda = None\nhip = '6.4.43482'\n", "");
        assert_eq!(rocm.vendor, Vendor::Rocm);
        assert_eq!(rocm.sdk, Some(Version::new(6, 4)));

        let xpu =
            read_fake_torch("__version__ = '2.9.0+xpu'\nhip = None\nxpu: Optional[str] = '20250201'\n", "");
        assert_eq!(xpu.vendor, Vendor::Xpu);
        assert_eq!(xpu.sdk, Some(Version::new(2025, 2)));
    }
}
