//! Recognises Intel's shared libraries: those of the GPU driver, and those in Intel's Python packages.

use super::library_data::LIBRARY_DATA;
use crate::{
    Os, Vendor,
    library_catalog::{LibraryCatalog, LibrarySource, VendorLibrary},
    library_file_name::matches_any,
    runtime_package::RuntimePackage,
};

pub(crate) struct XpuCatalog;

impl LibraryCatalog for XpuCatalog {
    fn manufacturer(&self) -> &'static str {
        "Intel"
    }

    fn identify(&self, needed_name: &str) -> Option<VendorLibrary> {
        let library = if LIBRARY_DATA.driver.matches(needed_name) {
            VendorLibrary::gpu(Vendor::Xpu, LibrarySource::Driver)
        } else if LIBRARY_DATA.level_zero.matches(needed_name) {
            VendorLibrary::gpu(Vendor::Xpu, LibrarySource::Machine)
        } else if LIBRARY_DATA.opencl.matches(needed_name) {
            VendorLibrary::support(Vendor::Xpu, LibrarySource::Machine)
        } else if LIBRARY_DATA.torch.matches(needed_name) {
            VendorLibrary::gpu(Vendor::Xpu, LibrarySource::PackageOrBundled)
        } else {
            identify_packaged_library(needed_name)?
        };
        Some(VendorLibrary { is_runtime: LIBRARY_DATA.runtime.matches(needed_name), ..library })
    }

    fn packages(&self) -> Vec<&'static dyn RuntimePackage> {
        LIBRARY_DATA.packages.iter().map(|package| package as &dyn RuntimePackage).collect()
    }

    fn never_bundled(&self, os: Os) -> Vec<String> {
        let groups = [&LIBRARY_DATA.driver, &LIBRARY_DATA.level_zero, &LIBRARY_DATA.opencl];
        groups.into_iter().flat_map(|group| group.exclude_patterns(os)).collect()
    }

    fn is_vendor_distribution(&self, name: &str) -> bool {
        matches_any(name, &LIBRARY_DATA.distributions)
            || LIBRARY_DATA.packages.iter().any(|package| package.name == name)
    }
}

/// Describes the library, if one of Intel's Python packages has it.
fn identify_packaged_library(needed_name: &str) -> Option<VendorLibrary> {
    let package = LIBRARY_DATA.packages.iter().find(|package| package.libraries.matches(needed_name))?;
    if package.is_for_cpus_too {
        Some(VendorLibrary::support(Vendor::Xpu, LibrarySource::PackageOrBundled))
    } else {
        Some(VendorLibrary::gpu(Vendor::Xpu, LibrarySource::Package))
    }
}
