//! Describes NVIDIA's libraries through the interface that all accelerators share.

use super::{
    Package,
    libraries::{driver_link_names, is_driver_library, is_gpu_library, is_kernel_library},
};
use crate::{
    Os, Vendor,
    library_catalog::{LibraryCatalog, LibrarySource, VendorLibrary},
    runtime_package::RuntimePackage,
};

pub(crate) struct CudaCatalog;

impl LibraryCatalog for CudaCatalog {
    fn manufacturer(&self) -> &'static str {
        "NVIDIA"
    }

    fn identify(&self, needed_name: &str) -> Option<VendorLibrary> {
        let is_driver = is_driver_library(needed_name);
        let uses_gpu = is_gpu_library(needed_name);
        if !is_driver && !uses_gpu {
            return None;
        }

        Some(VendorLibrary {
            vendor: Vendor::Cuda,
            source: if is_driver { LibrarySource::Driver } else { LibrarySource::PackageOrBundled },
            uses_gpu,
            is_runtime: false,
            has_stub: is_kernel_library(needed_name),
        })
    }

    fn packages(&self) -> Vec<&'static dyn RuntimePackage> {
        Package::all().iter().map(|package| package as &dyn RuntimePackage).collect()
    }

    fn never_bundled(&self, _os: Os) -> Vec<String> {
        driver_link_names().to_vec()
    }

    fn is_vendor_distribution(&self, name: &str) -> bool {
        name.starts_with("nvidia-")
    }
}
