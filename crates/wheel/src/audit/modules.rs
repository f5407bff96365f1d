//! Whether a wheel's extension modules would load, judged by reading them.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashSet},
};

use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, Os, Vendor, text};

use super::{Findings, Standard, TargetTorch, symbols, torch::outline};
use crate::{
    Binary, Inspection,
    linking::symbol_hash,
    providers::{Need, Provider},
};

/// Every Python has these loaded, so a module may use them without saying so.
const PYTHONS_LIBRARIES: [&str; 6] =
    ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libutil.so.1", "librt.so.1"];
/// `import torch` makes these visible to every module.
const TORCHS_LIBRARIES: [&str; 2] = ["libstdc++.so.6", "libgcc_s.so.1"];

pub(super) fn judge(wheel: &Inspection, needs: &[Need], standard: &Standard, findings: &mut Findings) {
    for (path, fault) in &wheel.broken_libraries {
        let remedy = "A build that was stopped may have left it. Build the wheel again.";
        findings.fail(Cause::ImportFailed, format!("{path} {fault}"), remedy);
    }
    if wheel.os() != Some(Os::Linux) {
        return;
    }
    if let Err(failure) = wheel.check_device_link() {
        return findings.problems.push(failure);
    }
    let in_wheel = LazyCell::new(|| exports_of(wheel));
    let mut judged = BTreeSet::new();
    for module in wheel
        .native_binaries()
        .into_iter()
        .filter(|it| it.is_python_module() || !it.linking.module_inits.is_empty())
    {
        judge_entry_point(module, needs, findings);
        if standard.has_loaded {
            continue;
        }
        let loaded = loaded_with(wheel, module, needs, findings);
        for binary in loaded.iter().filter(|it| judged.insert(&it.path)) {
            let undefined = undefined_in(binary, &loaded, needs, &in_wheel, standard.torch);
            if undefined.is_empty() {
                continue;
            }
            let failure = symbols::undefined(&binary.path, &undefined);
            match wheel.shares_symbols {
                true => findings
                    .warnings
                    .push(format!("{failure}; the wheel's Python code has to load a library that does")),
                false => findings.problems.push(failure),
            }
        }
    }
}

impl Inspection {
    /// Fails if relocatable device code was never linked, which leaves the wheel with no code that a GPU can load.
    pub fn check_device_link(&self) -> Result<(), Failure> {
        for binary in self.native_binaries() {
            let imports = &binary.linking.unversioned_imports;
            if !imports.iter().any(|symbol| symbols::is_unlinked_device_code(symbol)) {
                continue;
            }
            let mut unlinked: Vec<_> = imports_outside(binary, &exports_of(self)).collect();
            unlinked.retain(|symbol| symbols::is_unlinked_device_code(symbol));
            if !unlinked.is_empty() {
                return Err(symbols::undefined(&binary.path, &unlinked));
            }
        }
        Ok(())
    }
}

fn exports_of(wheel: &Inspection) -> HashSet<u64> {
    wheel.native_binaries().iter().flat_map(|it| &it.linking.exports).copied().collect()
}

fn imports_outside<'a>(binary: &'a Binary, defined: &HashSet<u64>) -> impl Iterator<Item = &'a str> {
    let imports = binary.linking.unversioned_imports.iter().map(String::as_str);
    imports.filter(|symbol| !defined.contains(&symbol_hash(symbol.as_bytes())))
}

/// A file that is named like a module may be a plain library, which ctypes or torch loads.
fn judge_entry_point(module: &Binary, needs: &[Need], findings: &mut Findings) {
    let (path, inits) = (&module.path, &module.linking.module_inits);
    let name = match module.file_name().split('.').next().unwrap_or_default() {
        "__init__" => path.rsplit('/').nth(1).unwrap_or_default(),
        name => name,
    };
    let links_only_the_system =
        needs.iter().all(|it| it.binary.path != *path || matches!(it.provider, Provider::System));
    let is_empty = inits.is_empty()
        && module.linking.exports.is_empty()
        && module.runnable.is_empty()
        && links_only_the_system;
    if is_empty {
        let remedy =
            "Check that its sources are compiled and linked into it, and that they export their functions.";
        findings.fail(Cause::ImportFailed, format!("{path} is an empty module: it exports nothing"), remedy);
    } else if module.is_python_module() && !inits.is_empty() && !inits.contains(name) && !module.links_torch()
    {
        let message =
            format!("{path} is imported as `{name}`, but defines the module {}", text::join(inits, ", "));
        findings.fail(
            Cause::ImportFailed,
            message,
            "Give the module the same name in its source and in the build files.",
        );
    }
}

/// The module and the wheel's libraries that it needs. Those to which no search path leads are reported.
fn loaded_with<'a>(
    wheel: &Inspection,
    module: &'a Binary,
    needs: &[Need<'a>],
    findings: &mut Findings,
) -> Vec<&'a Binary> {
    let (mut loaded, mut next) = (vec![module], 0);
    while let Some(binary) = loaded.get(next).copied() {
        next += 1;
        for need in needs.iter().filter(|need| need.binary.path == binary.path) {
            let Provider::Wheel(held) = need.provider else { continue };
            if loaded.iter().any(|it| it.path == held.path) {
                continue;
            }
            // A library's search path may be inherited from the one that loads it.
            let searched: BTreeSet<_> = loaded.iter().flat_map(|it| it.searched_dirs()).collect();
            let mut copies = wheel.binaries.iter().filter(|it| it.file_name() == need.name);
            let is_reached = need.name.contains('/')
                || copies.any(|it| it.installed_dir().is_none_or(|dir| searched.contains(&dir.join("/"))));
            // It may be loaded already, by a module that the package imports first.
            let is_reached_otherwise = needs.iter().any(|other| {
                other.name == need.name
                    && other
                        .binary
                        .searched_dirs()
                        .any(|dir| Some(dir) == held.installed_dir().map(|it| it.join("/")))
            });
            if !is_reached && !is_reached_otherwise && !wheel.loads_libraries_itself && !wheel.holds_torch() {
                findings.fail(
                    Cause::MissingLibrary,
                    format!(
                        "{} needs {}, and none of its search paths leads to {}",
                        binary.path, need.name, held.path
                    ),
                    "Run `repair`, which adds that path.",
                );
            }
            loaded.push(held);
        }
    }
    loaded
}

/// Empty also where a library that cannot be read here might define them.
fn undefined_in<'a>(
    binary: &'a Binary,
    loaded: &[&Binary],
    needs: &[Need],
    in_wheel: &HashSet<u64>,
    torch: Option<&TargetTorch>,
) -> Vec<&'a str> {
    let needs: Vec<_> =
        needs.iter().filter(|need| loaded.iter().any(|it| it.path == need.binary.path)).collect();
    let has = |is_it: fn(&Provider) -> bool| needs.iter().any(|need| is_it(&need.provider));
    let (uses_torch, uses_driver) = (
        has(|it| matches!(it, Provider::Torch)),
        has(|it| matches!(it, Provider::Driver | Provider::Machine)),
    );
    let mut undefined: Vec<_> =
        imports_outside(binary, in_wheel).filter(|symbol| !symbols::is_pythons(symbol)).collect();
    undefined.retain(|symbol| {
        // torch's own symbols are judged against the torch.
        let is_torchs = binary.linking.torch_imports.contains(*symbol) || symbols::comes_with_torch(symbol);
        !(uses_driver && symbols::is_a_drivers(symbol) || uses_torch && is_torchs)
    });
    let mut system = BTreeSet::from(PYTHONS_LIBRARIES);
    for need in &needs {
        // A library that gives its symbols versions defines none of those without.
        let has_versions = need.binary.linking.versions.iter().any(|(library, _)| library == need.name);
        match need.provider {
            Provider::Wheel(_) | Provider::Python | Provider::Driver => {}
            Provider::System if need.name.starts_with("ld") => {}
            Provider::System => drop(system.insert(need.name)),
            Provider::Torch if torch.is_some() => system.extend(TORCHS_LIBRARIES),
            _ if has_versions => {}
            _ if need.package.is_some_and(|it| it.vendor() == Vendor::Cuda) => {
                undefined.retain(|symbol| !symbols::may_be_nvidias(symbol));
            }
            _ => return Vec::new(),
        }
    }
    let remove_those_of = |undefined: &mut Vec<&str>, library: &Binary| {
        let defined: HashSet<_> = library.linking.exports.iter().collect();
        undefined.retain(|symbol| !defined.contains(&symbol_hash(symbol.as_bytes())));
    };
    for library in torch.iter().filter(|_| uses_torch).flat_map(|it| &it.libraries) {
        remove_those_of(&mut undefined, library);
    }
    for name in system {
        if undefined.is_empty() {
            break;
        }
        match system_library(name, binary) {
            Some(library) => remove_those_of(&mut undefined, &library),
            None => return Vec::new(),
        }
    }
    undefined
}

/// This machine's copy, for the processor of `user`.
fn system_library(name: &str, user: &Binary) -> Option<Binary> {
    let machine = user.machine()?;
    let dirs = [
        format!("/usr/lib/{machine}-linux-gnu"),
        format!("/lib/{machine}-linux-gnu"),
        format!("/usr/{machine}-linux-gnu/lib"),
    ];
    let dirs = dirs.iter().map(String::as_str).chain(["/usr/lib64", "/lib64", "/usr/lib"]);
    dirs.filter_map(|dir| outline(name, &Utf8Path::new(dir).join(name)).ok()?)
        .find(|it| it.machines == user.machines)
}
