//! What provides each library that a wheel's binaries need.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gpuwheel_model::{
    LibraryNames, Os, Vendor, text,
    vendors::{self, RuntimePackage, Supply, VendorLibrary},
};

use crate::{Binary, Inspection, known};

/// It finds NVIDIA's libraries wherever they are, and loads them before the binaries that need them.
pub(crate) const PATHFINDER: &str = "cuda-pathfinder";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Provider<'a> {
    Wheel(&'a Binary),
    System,
    Driver,
    /// ROCm, or the loader of Level Zero or OpenCL, which users install themselves.
    Machine,
    /// Named in `--exclude`.
    User,
    /// torch's own library, or one that `import torch` loads.
    Torch,
    /// A vendor's package that the wheel requires.
    Package,
    /// Another distribution that the wheel requires.
    Dependency,
    /// libpython, which an interpreter that was linked statically lacks.
    Python,
    Nothing,
}

/// Who has a library once the wheel is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supplier {
    /// The wheel, the system or Python, all of which are at hand after a build.
    AtHand,
    Torch,
    /// A vendor's package that the wheel requires. The toolkit has the same library.
    Package,
    /// The driver, another requirement, or the wheel's users.
    Others,
    Nobody,
}

pub(crate) struct Need<'a> {
    pub(crate) binary: &'a Binary,
    pub(crate) name: &'a str,
    pub(crate) provider: Provider<'a>,
    /// The vendor's package that has a library of this name, whether or not it is required.
    pub(crate) package: Option<&'static dyn RuntimePackage>,
}

impl Need<'_> {
    pub(crate) fn is_optional(&self) -> bool {
        self.binary.linking.optional.contains(self.name)
    }

    /// Whether it is in a required package, and no search path of a Linux binary leads there.
    pub(crate) fn is_unreached(&self) -> bool {
        let (Provider::Package, Some(package), Some(Os::Linux)) =
            (self.provider, self.package, self.binary.os())
        else {
            return false;
        };
        let dirs: Vec<_> = package
            .majors_with(self.name)
            .iter()
            .flat_map(|it| package.library_dirs(*it, Os::Linux))
            .collect();
        !self.binary.searched_dirs().any(|dir| dirs.contains(&dir))
    }
}

impl Inspection {
    pub(crate) fn needs(&self, exclude: &LibraryNames) -> Vec<Need<'_>> {
        let binaries = self.native_binaries();
        let own_names = binaries.iter().filter_map(|it| Some((it.linking.own_name.clone()?, *it)));
        let held = own_names.chain(binaries.iter().map(|it| (loaded_as(it.file_name()), *it))).collect();
        let judge = Judge {
            wheel: self,
            exclude,
            held,
            has_torch: self.links_torch() || self.requirement_on("torch").is_some(),
        };
        let needs =
            binaries.iter().flat_map(|binary| binary.linking.needs.iter().map(move |name| (*binary, name)));
        let packages = self.usable_packages();
        let needs = needs.map(|(binary, name)| {
            let package = packages.iter().copied().find(|it| it.holds(name));
            Need { binary, name, provider: judge.provider(binary, name, package), package }
        });
        needs.collect()
    }

    /// A wheel for CPUs that links oneMKL, say, is not made to depend on Intel's packages.
    pub(crate) fn usable_packages(&self) -> Vec<&'static dyn RuntimePackage> {
        let needs: BTreeSet<_> =
            self.native_binaries().into_iter().flat_map(|it| &it.linking.needs).collect();
        let for_gpus =
            needs.iter().filter_map(|it| vendors::package_holding(it)).filter(|it| !it.is_for_cpus_too());
        let used: BTreeSet<_> = for_gpus.map(|it| it.vendor()).collect();
        vendors::packages().filter(|it| !it.is_for_cpus_too() || used.contains(&it.vendor())).collect()
    }

    /// The libraries that it needs and that nothing provides.
    pub fn unprovided(&self, exclude: &LibraryNames) -> BTreeSet<&str> {
        let needs = self.needs(exclude).into_iter();
        needs.filter(|need| matches!(need.provider, Provider::Nothing)).map(|need| need.name).collect()
    }

    pub fn suppliers(&self, exclude: &LibraryNames) -> BTreeMap<&str, Supplier> {
        let supplier = |provider: Provider| match provider {
            Provider::Wheel(_) | Provider::System | Provider::Python => Supplier::AtHand,
            Provider::Torch => Supplier::Torch,
            Provider::Package => Supplier::Package,
            Provider::Driver | Provider::Machine | Provider::User | Provider::Dependency => Supplier::Others,
            Provider::Nothing => Supplier::Nobody,
        };
        self.needs(exclude).iter().map(|need| (need.name, supplier(need.provider))).collect()
    }

    /// The libraries that it needs and that `exclude` leaves to its users.
    pub fn excluded(&self, exclude: &LibraryNames) -> BTreeSet<&str> {
        let needs = self.needs(exclude).into_iter();
        needs.filter(|need| matches!(need.provider, Provider::User)).map(|need| need.name).collect()
    }

    /// The libraries of required packages to which no search path leads.
    pub fn unreached(&self, exclude: &LibraryNames) -> BTreeSet<&str> {
        self.needs(exclude).into_iter().filter(Need::is_unreached).map(|need| need.name).collect()
    }

    /// The major version of CUDA, where the names of the libraries that it needs leave only one.
    pub fn cuda_major(&self) -> Option<u32> {
        told_majors(Vendor::Cuda, &self.needs(&LibraryNames::default())).first().copied()
    }

    /// What follows the name in its first requirement on `name`.
    pub fn requirement_on(&self, name: &str) -> Option<&str> {
        self.requires.iter().map(|it| text::split_requirement(it)).find(|it| it.0 == name).map(|it| it.1)
    }
}

/// The major version of `vendor`'s toolkit, for each need whose name fits only one.
pub(crate) fn told_majors(vendor: Vendor, needs: &[Need]) -> Vec<u32> {
    let majors = needs
        .iter()
        .filter_map(|need| Some(need.package.filter(|it| it.vendor() == vendor)?.majors_with(need.name)));
    majors.filter(|it| it.len() == 1).flatten().collect()
}

struct Judge<'a, 'b> {
    wheel: &'a Inspection,
    exclude: &'b LibraryNames,
    held: HashMap<String, &'a Binary>,
    has_torch: bool,
}

impl<'a> Judge<'a, '_> {
    fn provider(&self, binary: &Binary, need: &str, package: Option<&dyn RuntimePackage>) -> Provider<'a> {
        let (os, supply) = (binary.os().unwrap_or_default(), VendorLibrary::named(need).map(|it| it.supply));
        match self.held.get(&loaded_as(need)) {
            _ if supply == Some(Supply::Driver) => Provider::Driver,
            // A copy under a hashed name keeps its own, but the loader looks for files.
            Some(held) if loaded_as(held.file_name()) == loaded_as(need) => Provider::Wheel(held),
            _ if known::is_system_library(need, os) => Provider::System,
            _ if self.exclude.matches(need) => Provider::User,
            _ if supply == Some(Supply::Machine) => Provider::Machine,
            _ if known::is_torch_library(need) || self.has_torch && known::comes_with_torch(need) => {
                Provider::Torch
            }
            _ if os == Os::Linux && need.starts_with("libpython3") => Provider::Python,
            held => match package {
                Some(package) => self.of_a_vendors(package, need),
                None if self.is_in_a_dependency(binary, need) => Provider::Dependency,
                None => held.map_or(Provider::Nothing, |held| Provider::Wheel(held)),
            },
        }
    }

    fn of_a_vendors(&self, package: &dyn RuntimePackage, need: &str) -> Provider<'a> {
        let majors = package.majors_with(need);
        match self.wheel.requires.iter().any(|it| package.is_required_by(it, &majors)) {
            true => Provider::Package,
            // An older torch may bring a version that no current package has.
            false if self.has_torch && package.with_torch().is_some() => Provider::Torch,
            false if package.vendor() == Vendor::Cuda && self.wheel.requirement_on(PATHFINDER).is_some() => {
                Provider::Dependency
            }
            false => Provider::Nothing,
        }
    }

    /// Judged by names, since the dependency is not at hand: `libmlx` is in mlx-metal, and a search
    /// path into `pyarrow/` leads to pyarrow's libraries.
    fn is_in_a_dependency(&self, binary: &Binary, need: &str) -> bool {
        let squeezed = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        let link = vendors::link_name(known::file_name(need)).map(squeezed).filter(|it| it.len() > 2);
        let own_top = binary.installed_dir().and_then(|dir| dir.first().map(|it| squeezed(it)));
        let tops = binary.searched_dirs().map(|dir| squeezed(dir.split('/').next().unwrap_or_default()));
        let tops: Vec<_> = tops
            .filter(|top| !["", "..", "torch"].contains(&top.as_str()) && Some(top) != own_top.as_ref())
            .collect();
        let names = self
            .wheel
            .requires
            .iter()
            .filter(|it| !text::is_for_an_extra(it))
            .map(|it| text::split_requirement(it).0);
        let is_found_by_name = !need.starts_with('/');
        is_found_by_name
            && names.filter(|name| !name.starts_with("nvidia-")).any(|name| {
                let is_named_after = |link: &String| {
                    let mut words = name.split('-').map(|word| word.trim_start_matches("lib")).map(squeezed);
                    words.any(|word| word == *link || word.strip_prefix("py") == Some(link))
                        || squeezed(&name).ends_with(link)
                };
                link.as_ref().is_some_and(is_named_after)
                    || tops.iter().any(|top| squeezed(&name).starts_with(top))
            })
    }
}

/// A name that is equal for a file and for each need that the file meets.
fn loaded_as(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    match name.rsplit_once('/') {
        // @rpath and $ORIGIN can lead into the wheel, which an absolute path cannot.
        Some((_, file_name)) if name.starts_with(['@', '$']) => file_name.to_owned(),
        _ if [".dll", ".drv", ".exe", ".pyd"].iter().any(|end| lower.ends_with(end)) => lower,
        _ => name.to_owned(),
    }
}
