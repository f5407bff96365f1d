//! The file extensions, headers and words that show which GPU vendors a project is written for.

use gpuwheel_model::Vendor;

/// What to look for to recognise one vendor.
pub(super) struct VendorPatterns {
    pub(super) vendor: Vendor,
    /// The file extension of the vendor's kernel sources.
    pub(super) kernel_extension: &'static str,
    /// A file that includes one of these headers uses the vendor's runtime.
    pub(super) runtime_headers: &'static [&'static str],
    /// A C++ file is a kernel source if it includes a runtime header and contains one of these words.
    pub(super) kernel_keywords: &'static [&'static str],
    /// A build file that contains one of these strings uses the vendor's runtime.
    pub(super) build_file_markers: &'static [&'static str],
}

pub(super) const VENDOR_PATTERNS: [VendorPatterns; 4] = [
    VendorPatterns {
        vendor: Vendor::Cuda,
        kernel_extension: "cu",
        runtime_headers: &["cuda.h", "cuda_runtime.h", "cuda_runtime_api.h"],
        kernel_keywords: &[],
        build_file_markers: &["CUDAExtension", "CUDAToolkit", "-lcuda"],
    },
    VendorPatterns {
        vendor: Vendor::Rocm,
        kernel_extension: "hip",
        runtime_headers: &["hip/hip_runtime.h", "hip/hip_runtime_api.h"],
        kernel_keywords: &["__global__"],
        build_file_markers: &["find_package(hip", "amdhip64"],
    },
    VendorPatterns {
        vendor: Vendor::Xpu,
        kernel_extension: "sycl",
        runtime_headers: &["sycl/sycl.hpp", "CL/sycl.hpp"],
        kernel_keywords: &["parallel_for", "single_task"],
        build_file_markers: &["SyclExtension", "IntelSYCL", "-fsycl"],
    },
    VendorPatterns {
        vendor: Vendor::Metal,
        kernel_extension: "metal",
        runtime_headers: &[],
        kernel_keywords: &[],
        build_file_markers: &["framework Metal", " Metal)", " Metal REQUIRED", "\"Metal\"", "'Metal'"],
    },
];
