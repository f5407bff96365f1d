//! Tells which GPU vendor a shared library belongs to, and how it gets onto a user's machine.
//!
//! Each function here asks every accelerator's catalog of libraries in turn. A `needed_name` is a
//! library's name as a binary lists it among its dependencies. On macOS it is a path.

use crate::{Os, Vendor, cuda, library_catalog::LibraryCatalog, metal, rocm, xpu};
pub use crate::{
    cuda::link_name,
    library_catalog::{LibrarySource, VendorLibrary},
    library_file_name::abi_number,
    runtime_package::{RuntimePackage, TorchBuilds},
};

static CATALOGS: [&dyn LibraryCatalog; 4] =
    [&cuda::CudaCatalog, &rocm::RocmCatalog, &xpu::XpuCatalog, &metal::MetalCatalog];

impl VendorLibrary {
    /// Describes the library, if it is a vendor's.
    ///
    /// It ignores the version in the name, a repair tool's hash, and the letter case of a DLL.
    pub fn identify(needed_name: &str) -> Option<Self> {
        CATALOGS.iter().find_map(|catalog| catalog.identify(needed_name))
    }
}

/// Returns the vendor whose GPUs a binary uses if it needs this library.
pub fn gpu_vendor_of_library(needed_name: &str) -> Option<Vendor> {
    VendorLibrary::identify(needed_name).filter(|library| library.uses_gpu).map(|library| library.vendor)
}

/// Returns the name of the company whose GPU driver includes this library.
pub fn driver_manufacturer(needed_name: &str) -> Option<&'static str> {
    for catalog in CATALOGS {
        if catalog.identify(needed_name).is_some_and(|library| library.source == LibrarySource::Driver) {
            return Some(catalog.manufacturer());
        }
    }
    None
}

/// Whether the library is part of a GPU driver.
pub fn is_driver_library(needed_name: &str) -> bool {
    driver_manufacturer(needed_name).is_some()
}

/// Whether the file at `path` in a wheel is a vendor's library, or holds kernels for one.
pub fn is_vendor_file(path: &str) -> bool {
    let file_name = path.rsplit('/').next().unwrap_or(path);
    // The leading slash lets a pattern such as `*/rocblas/library/*` match at the top of the wheel too.
    let rooted_path = format!("/{path}");
    VendorLibrary::identify(file_name).is_some()
        || CATALOGS.iter().any(|catalog| catalog.is_kernel_file(&rooted_path))
}

/// Whether the Python distribution with this normalised name holds a vendor's own libraries.
pub fn is_vendor_distribution(name: &str) -> bool {
    CATALOGS.iter().any(|catalog| catalog.is_vendor_distribution(name))
}

/// Whether a vendor's installer puts its libraries in `dir` on every machine.
pub fn is_standard_install_dir(dir: &str) -> bool {
    CATALOGS.iter().any(|catalog| catalog.is_standard_install_dir(dir))
}

/// Returns the folders under `site-packages` that may hold a library which usually comes from the machine.
///
/// `runtime_abi` is the number in the name of the runtime that the wheel needs, if that is known.
pub fn site_packages_library_dirs(
    needed_name: &str,
    runtime_abi: Option<u32>,
) -> impl Iterator<Item = &'static String> {
    CATALOGS.iter().flat_map(move |catalog| catalog.site_packages_library_dirs(needed_name, runtime_abi))
}

/// Returns the libraries that must come from a driver or the machine, as patterns for `--exclude`.
pub fn never_bundled(os: Os) -> impl Iterator<Item = String> {
    CATALOGS.iter().flat_map(move |catalog| catalog.never_bundled(os))
}

/// Returns every Python package in which a vendor publishes shared libraries.
pub fn packages() -> impl Iterator<Item = &'static dyn RuntimePackage> {
    CATALOGS.iter().flat_map(|catalog| catalog.packages())
}

/// Returns the vendor's Python package that has this library.
pub fn package_containing(needed_name: &str) -> Option<&'static dyn RuntimePackage> {
    packages().find(|package| package.contains_library(needed_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifies_the_vendor_and_source_of_each_library() {
        use {LibrarySource::*, Vendor::*};
        for (vendor, source, uses_gpu, names) in [
            (Cuda, Driver, true, "libcuda.so.1 nvcuda.dll"),
            (Cuda, Driver, false, "libnvidia-ml.so.1"),
            (Cuda, PackageOrBundled, true, "libcudart.so.13 cublas64_13.dll libtorch_cuda.so"),
            (Rocm, Machine, true, "libamdhip64.so.7 amdhip64_7.dll libMIOpen-0a1b2c3d.so.1 LIBHIPBLASLT.DLL"),
            (Rocm, Machine, false, "libamd_comgr.so.3 libroctx64.so.4"),
            (Rocm, PackageOrBundled, true, "libtorch_hip.so c10_hip.dll"),
            (Xpu, Driver, true, "libze_intel_gpu.so.1 igdrcl64.dll"),
            (Xpu, Machine, true, "libze_loader.so.1"),
            (Xpu, Machine, false, "libOpenCL.so.1"),
            (Xpu, Package, true, "libsycl.so.8 sycl9.dll libmkl_sycl_blas.so.5 mkl_sycl_dft.6.dll"),
            (Xpu, PackageOrBundled, false, "libimf.so libmmd.dll libmkl_core.so.2 libdnnl.so.3"),
            (Metal, Machine, true, "/System/Library/Frameworks/Metal.framework/Versions/A/Metal"),
        ] {
            for name in names.split(' ') {
                let found = VendorLibrary::identify(name)
                    .map(|library| (library.vendor, library.source, library.uses_gpu));
                assert_eq!(found, Some((vendor, source, uses_gpu)), "{name}");
            }
        }
    }

    #[test]
    fn project_libraries_with_similar_names_are_not_vendor_files() {
        let names = "librocksdb.so.9 libggml-hip.so libggml-sycl.so sycl_ops.dll libhipblas_helpers.so \
            libDPCTLSyclInterface.so rocblas.pyd Metal demo/kernels/gemm.co";
        for name in names.split(' ') {
            assert!(!is_vendor_file(name), "{name}");
        }
        assert!(is_vendor_file("rocblas/library/a.hsaco") && is_vendor_file("demo.libs/librocblas.so.5"));
    }
}
