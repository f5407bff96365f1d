//! Works out what provides each library that a wheel's binaries need, once the wheel is installed.
//!
//! Both `audit` and `repair` start from this answer. A *vendor package* is a Python package in which a GPU
//! vendor publishes shared libraries, such as `nvidia-cublas`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gpuwheel_model::{
    LibraryNames, Os, Vendor,
    vendors::{self, LibrarySource, RuntimePackage, VendorLibrary},
};

use crate::{binary::Binary, entry_path, inspection::Inspection, known_libraries};

/// A package that finds NVIDIA's libraries wherever they are, and loads them before the
/// binaries that need them.
pub(crate) const CUDA_PATHFINDER: &str = "cuda-pathfinder";

/// What provides a needed library.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Provider<'a> {
    /// This binary in the wheel itself.
    Wheel(&'a Binary),
    /// The operating system.
    System,
    /// The GPU driver.
    Driver,
    /// GPU software that users install on their machine: ROCm, or the loader of Level Zero or OpenCL.
    MachineGpuSoftware,
    /// The wheel's users, because the library is named in `--exclude`.
    User,
    /// torch. The library is one of its own, or one that `import torch` loads.
    Torch,
    /// A vendor package that the wheel requires.
    VendorPackage,
    /// Some other distribution that the wheel requires.
    Dependency,
    /// The Python interpreter. The library is libpython, which a statically linked interpreter does not have.
    Python,
    Nothing,
}

/// What provides a needed library, grouped by whether it is available for loading the wheel after a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderKind {
    /// The wheel, the operating system or Python. All of these are available after a build.
    WheelSystemOrPython,
    /// torch. The library is one of its own, or one that `import torch` loads.
    Torch,
    /// A vendor package that the wheel requires. The toolkit has the same library.
    VendorPackage,
    /// The GPU driver, another of the wheel's requirements, or the wheel's users.
    DriverDependencyOrUser,
    /// Nothing provides the library.
    Missing,
}

impl Provider<'_> {
    fn kind(self) -> ProviderKind {
        match self {
            Self::Wheel(_) | Self::System | Self::Python => ProviderKind::WheelSystemOrPython,
            Self::Torch => ProviderKind::Torch,
            Self::VendorPackage => ProviderKind::VendorPackage,
            Self::Driver | Self::MachineGpuSoftware | Self::User | Self::Dependency => {
                ProviderKind::DriverDependencyOrUser
            }
            Self::Nothing => ProviderKind::Missing,
        }
    }
}

/// One library that one binary needs, and what provides it.
pub(crate) struct NeededLibrary<'a> {
    pub(crate) needed_by: &'a Binary,
    /// The library's name as the binary spells it. On macOS this is a path.
    pub(crate) name: &'a str,
    pub(crate) provider: Provider<'a>,
    /// The vendor package that has a library of this name, whether or not the wheel requires that package.
    pub(crate) package: Option<&'static dyn RuntimePackage>,
}

impl NeededLibrary<'_> {
    pub(crate) fn is_needed_by(&self, binary: &Binary) -> bool {
        self.needed_by.path == binary.path
    }

    /// Whether the binary still loads if the library is missing.
    pub(crate) fn is_optional(&self) -> bool {
        self.needed_by.linking.optional_libraries.contains(self.name)
    }

    /// Whether torch provides the library as one of its own, as opposed to a third-party
    /// library that it loads.
    pub(crate) fn is_torch_library(&self) -> bool {
        matches!(self.provider, Provider::Torch) && known_libraries::is_torch_library(self.name)
    }

    /// Whether the library is in a required vendor package, but no search path of the Linux
    /// binary leads there.
    pub(crate) fn is_unreachable(&self) -> bool {
        let Some(package) = self.package else { return false };
        if !matches!(self.provider, Provider::VendorPackage) || self.needed_by.os() != Some(Os::Linux) {
            return false;
        }

        let toolkit_majors = package.majors_with_library(self.name);
        let package_dirs: Vec<String> =
            toolkit_majors.iter().flat_map(|major| package.library_dirs(*major, Os::Linux)).collect();
        !self.needed_by.searched_dirs().any(|dir| package_dirs.contains(&dir))
    }
}

impl Inspection {
    /// Every library that a loadable binary needs. `exclude` names the libraries that users provide.
    pub(crate) fn needed_libraries(&self, exclude: &LibraryNames) -> Vec<NeededLibrary<'_>> {
        let binaries = self.loadable_binaries();
        let resolver = ProviderResolver::new(self, &binaries, exclude);
        let packages = self.usable_vendor_packages();

        let mut libraries = Vec::new();
        for binary in binaries {
            for name in &binary.linking.needed_libraries {
                let package = packages.iter().copied().find(|package| package.contains_library(name));
                let provider = resolver.resolve(binary, name, package);
                libraries.push(NeededLibrary { needed_by: binary, name, provider, package });
            }
        }
        libraries
    }

    /// The vendor packages that this wheel could be made to require.
    ///
    /// A package that also serves CPUs counts only if the wheel uses that vendor's GPUs.
    /// For example, a CPU wheel that links oneMKL is not made to depend on Intel's packages.
    pub(crate) fn usable_vendor_packages(&self) -> Vec<&'static dyn RuntimePackage> {
        let library_names: BTreeSet<&String> = self
            .loadable_binaries()
            .into_iter()
            .flat_map(|binary| &binary.linking.needed_libraries)
            .collect();
        let used_gpu_vendors: BTreeSet<Vendor> = library_names
            .iter()
            .filter_map(|name| vendors::package_containing(name))
            .filter(|package| !package.is_for_cpus_too())
            .map(|package| package.vendor())
            .collect();
        vendors::packages()
            .filter(|package| !package.is_for_cpus_too() || used_gpu_vendors.contains(&package.vendor()))
            .collect()
    }

    /// The kind of provider of each needed library. `exclude` names the libraries that users provide.
    pub fn provider_kinds(&self, exclude: &LibraryNames) -> BTreeMap<&str, ProviderKind> {
        self.needed_libraries(exclude).iter().map(|library| (library.name, library.provider.kind())).collect()
    }

    /// The needed libraries that nothing provides. Those named in `exclude` do not count.
    pub fn missing_libraries(&self, exclude: &LibraryNames) -> BTreeSet<&str> {
        self.needed_library_names(exclude, |library| matches!(library.provider, Provider::Nothing))
    }

    /// The needed libraries that `exclude` leaves for the wheel's users to provide.
    pub fn excluded_libraries(&self, exclude: &LibraryNames) -> BTreeSet<&str> {
        self.needed_library_names(exclude, |library| matches!(library.provider, Provider::User))
    }

    /// The needed libraries that are in required vendor packages, but that no search path leads to.
    pub fn unreachable_libraries(&self, exclude: &LibraryNames) -> BTreeSet<&str> {
        self.needed_library_names(exclude, |library| library.is_unreachable())
    }

    fn needed_library_names(
        &self,
        exclude: &LibraryNames,
        is_wanted: fn(&NeededLibrary) -> bool,
    ) -> BTreeSet<&str> {
        self.needed_libraries(exclude).into_iter().filter(is_wanted).map(|library| library.name).collect()
    }

    /// The major version of CUDA, if the name of a needed library shows it.
    pub fn cuda_major(&self) -> Option<u32> {
        let libraries = self.needed_libraries(&LibraryNames::default());
        implied_toolkit_majors(Vendor::Cuda, &libraries).first().copied()
    }
}

/// The major version of `vendor`'s toolkit that each library implies, for those that only one version has.
pub(crate) fn implied_toolkit_majors(vendor: Vendor, libraries: &[NeededLibrary]) -> Vec<u32> {
    let mut majors = Vec::new();
    for library in libraries {
        if let Some(package) = library.package
            && package.vendor() == vendor
            && let [only_major] = package.majors_with_library(library.name)[..]
        {
            majors.push(only_major);
        }
    }
    majors
}

/// Finds the provider of each needed library for one wheel.
struct ProviderResolver<'wheel, 'exclude> {
    wheel: &'wheel Inspection,
    exclude: &'exclude LibraryNames,
    /// The wheel's loadable binaries, each under its soname and under the [`loader_key`] of its file name.
    binaries_by_name: HashMap<String, &'wheel Binary>,
    /// Whether the wheel links or requires torch.
    uses_torch: bool,
}

impl<'wheel, 'exclude> ProviderResolver<'wheel, 'exclude> {
    fn new(wheel: &'wheel Inspection, binaries: &[&'wheel Binary], exclude: &'exclude LibraryNames) -> Self {
        // File names are inserted last, so that they take precedence over sonames.
        let mut binaries_by_name = HashMap::new();
        for binary in binaries {
            if let Some(soname) = &binary.linking.soname {
                binaries_by_name.insert(soname.clone(), *binary);
            }
        }
        for binary in binaries {
            binaries_by_name.insert(loader_key(binary.file_name()), *binary);
        }

        let uses_torch = wheel.links_torch() || wheel.requirement_on("torch").is_some();
        Self { wheel, exclude, binaries_by_name, uses_torch }
    }

    /// Finds what provides `library` to `binary`.
    /// `package` is the vendor package that has such a library, if any.
    fn resolve(
        &self,
        binary: &Binary,
        library: &str,
        package: Option<&dyn RuntimePackage>,
    ) -> Provider<'wheel> {
        let os = binary.os().unwrap_or_default();
        let supply = VendorLibrary::identify(library).map(|known| known.source);
        if supply == Some(LibrarySource::Driver) {
            return Provider::Driver;
        }

        // The loader looks for file names. A copy that was given a hashed file name may still have the
        // original soname, but such a match is only the last resort below.
        let key = loader_key(library);
        let binary_in_wheel = self.binaries_by_name.get(&key).copied();
        if let Some(found) = binary_in_wheel
            && loader_key(found.file_name()) == key
        {
            return Provider::Wheel(found);
        }

        if known_libraries::is_system_library(library, os) {
            Provider::System
        } else if self.exclude.matches(library) {
            Provider::User
        } else if supply == Some(LibrarySource::Machine) {
            Provider::MachineGpuSoftware
        } else if known_libraries::is_torch_library(library)
            || (self.uses_torch && known_libraries::is_loaded_by_torch(library))
        {
            Provider::Torch
        } else if os == Os::Linux && library.starts_with("libpython3") {
            Provider::Python
        } else if let Some(package) = package {
            self.resolve_vendor_library(library, package)
        } else if self.is_probably_in_dependency(binary, library) {
            Provider::Dependency
        } else {
            binary_in_wheel.map_or(Provider::Nothing, Provider::Wheel)
        }
    }

    fn resolve_vendor_library(&self, library: &str, package: &dyn RuntimePackage) -> Provider<'wheel> {
        let toolkit_majors = package.majors_with_library(library);
        if self.wheel.requires.iter().any(|requirement| package.is_required_by(requirement, &toolkit_majors))
        {
            return Provider::VendorPackage;
        }
        // The version is not compared, because an older torch may bring one that no current package has.
        if self.uses_torch && package.installed_by_torch().is_some() {
            return Provider::Torch;
        }
        if package.vendor() == Vendor::Cuda && self.wheel.requirement_on(CUDA_PATHFINDER).is_some() {
            return Provider::Dependency;
        }
        Provider::Nothing
    }

    /// Guesses from names whether one of the wheel's dependencies has `library`,
    /// since they are not installed.
    ///
    /// For example, `libmlx` is in mlx-metal, and a search path into `pyarrow/` leads to pyarrow's libraries.
    fn is_probably_in_dependency(&self, binary: &Binary, library: &str) -> bool {
        // The loader does not search for a library that is given by an absolute path.
        if library.starts_with('/') {
            return false;
        }

        // A name of one or two letters would match too many packages.
        let link_name = vendors::link_name(entry_path::file_name(library))
            .map(simplify_name)
            .filter(|name| name.len() > 2);
        let searched_packages = searched_foreign_packages(binary);

        for requirement in &self.wheel.requires {
            let dependency = requirement.name();
            if requirement.is_for_an_extra() || dependency.starts_with("nvidia-") {
                continue;
            }
            let is_named_alike = link_name.as_deref().is_some_and(|name| is_named_after(dependency, name));
            let is_searched =
                searched_packages.iter().any(|package| simplify_name(dependency).starts_with(package));
            if is_named_alike || is_searched {
                return true;
            }
        }
        false
    }
}

/// The simplified names of the top-level folders that `binary` searches, other than its own and torch's.
fn searched_foreign_packages(binary: &Binary) -> Vec<String> {
    let own_dir = binary.installed_dir_components().unwrap_or_default();
    let own_package = simplify_name(own_dir.first().copied().unwrap_or_default());
    binary
        .searched_dirs()
        .map(|dir| simplify_name(dir.split('/').next().unwrap_or_default()))
        .filter(|package| !["", "..", "torch"].contains(&package.as_str()) && *package != own_package)
        .collect()
}

/// Whether `distribution` is named after the library with the simplified `link_name`.
///
/// For example, `libcudf-cu13` is named after `cudf`, and `pyarrow` after `arrow`.
fn is_named_after(distribution: &str, link_name: &str) -> bool {
    let has_matching_word = distribution
        .split('-')
        .map(|word| simplify_name(word.trim_start_matches("lib")))
        .any(|word| word == link_name || word.strip_prefix("py") == Some(link_name));
    has_matching_word || simplify_name(distribution).ends_with(link_name)
}

/// Removes letter case and separators, so that the names of packages, folders and libraries can be compared.
fn simplify_name(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

/// Normalises a file name or a needed library's name, so that the two are equal if
/// the loader would match them.
fn loader_key(name: &str) -> String {
    // A path that starts with `@rpath` or `$ORIGIN` can lead into the wheel. An absolute path cannot.
    if name.starts_with(['@', '$'])
        && let Some((_, file_name)) = name.rsplit_once('/')
    {
        return file_name.to_owned();
    }

    // Windows ignores letter case.
    let lowercase_name = name.to_ascii_lowercase();
    let is_for_windows =
        [".dll", ".drv", ".exe", ".pyd"].iter().any(|suffix| lowercase_name.ends_with(suffix));
    if is_for_windows { lowercase_name } else { name.to_owned() }
}
