//! Decides what makes a wheel portable. Other programs do the bundling and patching.

mod packages;

use std::collections::BTreeSet;

use camino::Utf8PathBuf;
use gpuwheel_model::{
    Cause, Failure, LibraryNames, Manylinux, Os, Vendor, Version, text,
    vendors::{self, RuntimePackage, Supply, VendorLibrary},
};

use self::packages::{Packages, check_installable};
use crate::{
    Binary, Inspection, known,
    platform::Platform,
    providers::{Need, Provider},
};

pub(crate) const WITHOUT_NATIVE: &str = "Build it without that option. The project may have a switch for it, as llama.cpp has `-DGGML_NATIVE=OFF`.";

/// Where a repaired wheel has to work.
#[derive(Clone, Copy, Default)]
pub enum Scope<'a> {
    #[default]
    Anywhere,
    /// It keeps its tag, and all its search paths but those into the toolkit's folders.
    ThisMachine { toolkit_dirs: &'a [Utf8PathBuf] },
}

pub struct Wishes<'a> {
    pub scope: Scope<'a>,
    /// Bundled although something else could provide them.
    pub bundle: &'a LibraryNames,
    /// Left for the wheel's users to provide.
    pub exclude: &'a LibraryNames,
    /// The toolkit that it was built with, if that is known.
    pub toolkit: Option<(Vendor, Version)>,
    /// The requirement on torch that it gets, in the place of its own.
    pub torch: Option<String>,
    pub manylinux: Option<Manylinux>,
}

/// The work for auditwheel and its like.
#[derive(Debug, PartialEq)]
pub struct Bundling {
    /// The needs to bundle, with whatever they need in turn.
    pub libraries: BTreeSet<String>,
    /// What must stay outside, at any depth.
    pub leave: LibraryNames,
}

/// What remains to be done once the bundling is.
#[derive(Debug, Default, PartialEq)]
pub struct Mending {
    pub requirements: BTreeSet<String>,
    pub patches: Vec<Patch>,
    /// Folders, from `site-packages`, that Windows must search for DLLs.
    pub dll_dirs: BTreeSet<String>,
    pub platform_tag: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Patch {
    pub path: String,
    /// All that it will have.
    pub search_paths: Vec<String>,
    pub dropped_search_paths: Vec<String>,
    pub dropped_needs: Vec<String>,
}

pub fn bundling(wheel: &Inspection, wishes: &Wishes) -> Result<Bundling, Failure> {
    let is_wished = |name: &str| wishes.bundle.matches(name) && !wishes.exclude.matches(name);
    let (mut libraries, mut leave) = (BTreeSet::new(), BTreeSet::new());
    for need @ Need { name, provider, package, .. } in &wheel.needs(wishes.exclude) {
        let is_in_a_package = package.is_some_and(|it| !it.majors_with(name).is_empty())
            || VendorLibrary::named(name).is_some_and(|it| it.supply == Supply::Package);
        let is_bundled = match provider {
            Provider::Driver if is_wished(name) => {
                return Err(cannot_bundle(name, "the driver must be the machine's own"));
            }
            Provider::Machine if is_wished(name) => {
                return Err(cannot_bundle(name, "it must fit the machine's driver and its other libraries"));
            }
            Provider::Torch if is_wished(name) && known::is_torch_library(name) => {
                return Err(cannot_bundle(
                    name,
                    "a second copy of torch cannot share tensors with the first",
                ));
            }
            Provider::Wheel(_) | Provider::Python => false,
            Provider::Nothing if !is_in_a_package && !need.is_optional() => true,
            _ => is_wished(name),
        };
        if is_bundled { &mut libraries } else { &mut leave }.insert(known::file_name(name).to_owned());
    }
    // The libraries that get bundled have needs of their own.
    let is_bundled = |package: &dyn RuntimePackage| {
        package.library_names(Os::Linux).iter().any(|link| is_wished(&format!("lib{link}.so")))
            || libraries.iter().any(|it| package.holds(it))
    };
    let packages = wheel.usable_packages().into_iter().filter(|package| !is_bundled(*package));
    let with_torch = known::torch_links()
        .0
        .into_iter()
        .filter(|link| wheel.links_torch() && !is_wished(&format!("lib{link}.so")));
    let os = wheel.os().unwrap_or_default();
    let vendors = packages.flat_map(|it| it.library_names(os)).chain(vendors::never_bundled(os));
    leave.extend(vendors.chain(wishes.exclude.0.iter().cloned()).chain(with_torch));
    Ok(Bundling { leave: LibraryNames(leave.difference(&libraries).cloned().collect()), libraries })
}

fn cannot_bundle(name: &str, reason: &str) -> Failure {
    Failure::new(Cause::BadUsage, format!("{name} cannot be bundled: {reason}"), "Narrow --bundle.")
}

pub fn mending(wheel: &Inspection, wishes: &Wishes) -> Result<Mending, Failure> {
    let Some(os) = wheel.os() else { return Ok(Mending::default()) };
    let needs = wheel.needs(wishes.exclude);
    let mut mending = Mending::default();
    if let Scope::Anywhere = wishes.scope {
        mending.platform_tag = platform_tag(wheel, os, wishes.manylinux)?;
    }
    let links_torch = wheel.links_torch();
    if needs.iter().any(|it| matches!(it.provider, Provider::Torch) && known::is_torch_library(it.name)) {
        let plain =
            wheel.requirement_on("torch").is_none_or(text::is_for_an_extra).then(|| "torch".to_owned());
        mending.requirements.extend(wishes.torch.clone().or(plain));
    }
    let packages = Packages { wheel, needs: &needs, wishes, os };
    for binary in wheel.native_binaries() {
        let (mut dirs, mut dropped_needs) = (Vec::new(), Vec::new());
        for need in needs.iter().filter(|need| need.binary.path == binary.path) {
            match (need.provider, need.package) {
                (Provider::Wheel(held), _) => dirs.extend(held.installed_dir().map(|it| it.join("/"))),
                (Provider::Python, _) if binary.is_library() => dropped_needs.push(need.name.to_owned()),
                // On Windows torch loads the vendor's libraries itself.
                (Provider::Torch, _) if os == Os::Windows && links_torch => {}
                (Provider::Torch, None) => dirs.push("torch/lib".to_owned()),
                (Provider::Torch | Provider::Package | Provider::Nothing, Some(package)) => {
                    dirs.extend(packages.supply(package, need.name, &mut mending)?);
                }
                (Provider::Machine, _) => dirs.extend(copies_in_environment(need, &needs, links_torch)),
                _ => {}
            }
        }
        mending.patches.extend(patch(
            binary,
            if os == Os::Linux { &dirs } else { &[] },
            dropped_needs,
            wishes.scope,
        ));
    }
    check_installable(&mending.requirements)?;
    Ok(mending)
}

/// The folders in which torch or its vendor's packages may have a copy. Such a copy has to come
/// before the machine's, or the process would get two runtimes.
fn copies_in_environment(need: &Need, needs: &[Need], links_torch: bool) -> Vec<String> {
    let vendor = VendorLibrary::named(need.name).map(|it| it.vendor);
    let runtime = needs.iter().find(|it| known::runtime_of(it.name) == vendor);
    let packaged =
        vendors::dirs_in_environment(need.name, runtime.and_then(|it| vendors::abi_number(it.name)));
    links_torch.then(|| "torch/lib".to_owned()).into_iter().chain(packaged.cloned()).collect()
}

fn patch(binary: &Binary, dirs: &[String], dropped_needs: Vec<String>, scope: Scope) -> Option<Patch> {
    let mut dropped_search_paths: Vec<_> = binary.outside_search_paths().cloned().collect();
    if let Scope::ThisMachine { toolkit_dirs } = scope {
        dropped_search_paths.retain(|path| toolkit_dirs.iter().any(|dir| Os::THIS.is_within(path, dir)));
    }
    let mut search_paths = binary.linking.search_paths.clone();
    search_paths.retain(|path| !dropped_search_paths.contains(path));
    let lacking = dirs.iter().filter(|dir| !binary.searched_dirs().any(|it| it == **dir));
    for path in lacking.filter_map(|dir| binary.search_path_to(dir)) {
        search_paths.extend((!search_paths.contains(&path)).then_some(path));
    }
    let is_needed = search_paths != binary.linking.search_paths || !dropped_needs.is_empty();
    is_needed.then(|| Patch { path: binary.path.clone(), search_paths, dropped_search_paths, dropped_needs })
}

/// `code` names what was compiled with `-march=native`.
pub fn native_code_refusal(code: &str, tag: Manylinux) -> Failure {
    let message = format!(
        "{code} is compiled with -march=native, for this machine's CPU alone, so the wheel cannot be manylinux_{tag}"
    );
    Failure::new(Cause::WrongTag, message, WITHOUT_NATIVE)
}

/// None where the wheel's own is right.
fn platform_tag(wheel: &Inspection, os: Os, wanted: Option<Manylinux>) -> Result<Option<String>, Failure> {
    let (platforms, binaries) = (wheel.platforms(), wheel.native_binaries());
    let own_machine = binaries[0].machines.first().map_or("", String::as_str);
    let is_musl = |it: &Platform| it.tag.starts_with("musllinux");
    match os {
        Os::Linux if !platforms.iter().any(is_musl) => {}
        Os::Windows if platforms.is_empty() && own_machine == "x86" => return Ok(Some("win32".to_owned())),
        Os::Windows if platforms.is_empty() => {
            return Ok(Some(format!("win_{}", own_machine.replace("x86_64", "amd64"))));
        }
        Os::Macos if platforms.is_empty() => {
            let Version { major, minor } =
                binaries.iter().filter_map(|it| it.min_os).max().unwrap_or(Version::new(11, 0));
            let all_hold =
                |machine: &&str| binaries.iter().all(|it| it.machines.iter().any(|it| it == machine));
            let machine = match ["arm64", "x86_64"].into_iter().filter(all_hold).collect::<Vec<_>>()[..] {
                [] => own_machine,
                [only] => only,
                _ => "universal2",
            };
            return Ok(Some(format!("macosx_{major}_{}_{machine}", if major > 10 { 0 } else { minor })));
        }
        _ => return Ok(None),
    }
    let machine = &own_machine.replace("arm64", "aarch64");
    if let Some(code) = &wheel.for_one_cpu {
        return wanted
            .map_or(Ok(Some(format!("linux_{machine}"))), |tag| Err(native_code_refusal(code, tag)));
    }
    let versions: Vec<_> = binaries.iter().flat_map(|binary| binary.system_versions()).collect();
    let meets = |tag: Manylinux| versions.iter().all(|version| tag.allows(version, machine));
    if wanted.is_none() && !platforms.is_empty() && platforms.iter().all(|it| it.manylinux.is_some_and(meets))
    {
        return Ok(None);
    }
    // The audit that follows names the binary that does not meet a wanted tag.
    let tag = wanted.or_else(|| Manylinux::oldest_allowing(&versions, machine)).ok_or_else(|| {
        let message =
            "the wheel needs newer or more private symbols of the system than any manylinux tag allows";
        Failure::new(Cause::WrongTag, message, "Build it with --manylinux 2_28.")
    })?;
    Ok(Some(tag.tag(machine)))
}

#[cfg(test)]
mod tests;
