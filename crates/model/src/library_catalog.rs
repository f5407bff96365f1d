//! The interface through which each accelerator describes its vendor's shared libraries.
//!
//! [`crate::vendors`] puts each question to all of the accelerators.

use crate::{Os, Vendor, runtime_package::RuntimePackage};

/// A shared library from a GPU vendor, or torch's library for that vendor's GPUs.
///
/// Any kernels in such a library do not count as the project's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VendorLibrary {
    pub vendor: Vendor,
    pub source: LibrarySource,
    /// Whether a binary that needs this library uses a GPU.
    pub uses_gpu: bool,
    /// Whether this is a runtime that a process can load only once, so that an extension must use the
    /// same one as torch.
    pub is_runtime: bool,
    /// Whether the vendor also ships an empty stub of the same name, to link against.
    pub has_stub: bool,
}

impl VendorLibrary {
    /// Describes a library that only binaries with GPU code need.
    pub(crate) fn gpu(vendor: Vendor, source: LibrarySource) -> Self {
        Self { vendor, source, uses_gpu: true, is_runtime: false, has_stub: false }
    }

    /// Describes a library that a binary may need without using a GPU.
    pub(crate) fn support(vendor: Vendor, source: LibrarySource) -> Self {
        Self { uses_gpu: false, ..Self::gpu(vendor, source) }
    }
}

/// Where a vendor's library comes from on the machine that a wheel is installed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibrarySource {
    /// It is part of the GPU driver and must match it, so a copy in a wheel does harm.
    Driver,
    /// It is installed on the machine, and is never bundled in a wheel.
    Machine,
    /// It comes from a Python package. It loads other files of that package, so it is bundled only if
    /// the user asks for that.
    Package,
    /// It comes from a Python package if one has it, and is bundled otherwise.
    PackageOrBundled,
}

/// What gpuwheel knows about the shared libraries of one accelerator.
///
/// A `needed_name` is a library's name as a binary lists it among its dependencies. On macOS it is a path.
pub(crate) trait LibraryCatalog: Sync {
    /// Returns the company's name, for messages.
    fn manufacturer(&self) -> &'static str;

    /// Describes the library, if it belongs to this accelerator.
    fn identify(&self, needed_name: &str) -> Option<VendorLibrary>;

    /// Returns the Python packages in which the vendor publishes its libraries.
    fn packages(&self) -> Vec<&'static dyn RuntimePackage> {
        Vec::new()
    }

    /// Returns the libraries that must come from the driver or the machine, as patterns for `--exclude`.
    fn never_bundled(&self, _os: Os) -> Vec<String> {
        Vec::new()
    }

    /// Whether the Python distribution with this normalised name holds the vendor's own libraries.
    fn is_vendor_distribution(&self, _name: &str) -> bool {
        false
    }

    /// Whether the file at `path` holds kernels that one of the vendor's libraries loads.
    fn is_kernel_file(&self, _path: &str) -> bool {
        false
    }

    /// Whether the vendor's installer puts its libraries in `dir`.
    fn is_standard_install_dir(&self, _dir: &str) -> bool {
        false
    }

    /// Returns the folders under `site-packages` that may hold a library which usually comes from the
    /// machine. `runtime_abi` is the number in the name of the runtime that the wheel needs.
    fn site_packages_library_dirs(&self, _needed_name: &str, _runtime_abi: Option<u32>) -> &'static [String] {
        &[]
    }
}
