//! Recognises ROCm's shared libraries. A wheel gets them from the machine or from torch.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{
    Os, Vendor,
    library_catalog::{LibraryCatalog, LibrarySource, VendorLibrary},
    library_file_name::{LibraryPatterns, matches_any},
    parse_embedded_toml,
};

/// The content of `data/rocm-libraries.toml`, which describes the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct LibraryData {
    distributions: Vec<String>,
    kernel_files: Vec<String>,
    install_dirs: Vec<String>,
    site_packages_dirs: Vec<String>,
    first_packaged_runtime_abi: u32,
    runtime: LibraryPatterns,
    gpu: LibraryPatterns,
    support: LibraryPatterns,
    torch: LibraryPatterns,
}

static LIBRARY_DATA: LazyLock<LibraryData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/rocm-libraries.toml")));

pub(crate) struct RocmCatalog;

impl LibraryCatalog for RocmCatalog {
    fn manufacturer(&self) -> &'static str {
        "AMD"
    }

    fn identify(&self, needed_name: &str) -> Option<VendorLibrary> {
        if LIBRARY_DATA.runtime.matches(needed_name) {
            Some(VendorLibrary {
                is_runtime: true,
                ..VendorLibrary::gpu(Vendor::Rocm, LibrarySource::Machine)
            })
        } else if LIBRARY_DATA.gpu.matches(needed_name) {
            Some(VendorLibrary::gpu(Vendor::Rocm, LibrarySource::Machine))
        } else if LIBRARY_DATA.support.matches(needed_name) {
            Some(VendorLibrary::support(Vendor::Rocm, LibrarySource::Machine))
        } else if LIBRARY_DATA.torch.matches(needed_name) {
            Some(VendorLibrary::gpu(Vendor::Rocm, LibrarySource::PackageOrBundled))
        } else {
            None
        }
    }

    fn never_bundled(&self, os: Os) -> Vec<String> {
        let groups = [&LIBRARY_DATA.runtime, &LIBRARY_DATA.gpu, &LIBRARY_DATA.support];
        groups.into_iter().flat_map(|group| group.exclude_patterns(os)).collect()
    }

    fn is_vendor_distribution(&self, name: &str) -> bool {
        matches_any(name, &LIBRARY_DATA.distributions)
    }

    fn is_kernel_file(&self, path: &str) -> bool {
        matches_any(path, &LIBRARY_DATA.kernel_files)
    }

    fn is_standard_install_dir(&self, dir: &str) -> bool {
        matches_any(dir, &LIBRARY_DATA.install_dirs)
    }

    fn site_packages_library_dirs(&self, needed_name: &str, runtime_abi: Option<u32>) -> &'static [String] {
        let is_too_old = runtime_abi.is_some_and(|abi| abi < LIBRARY_DATA.first_packaged_runtime_abi);
        if is_too_old || self.identify(needed_name).is_none() {
            return &[];
        }
        &LIBRARY_DATA.site_packages_dirs
    }
}
