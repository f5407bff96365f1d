//! Finds the libraries of the toolkit or of a fix that a freshly built wheel needs, and would not find once it is installed.

use std::collections::BTreeSet;

use camino::Utf8Path;
use gpuwheel_host::run_probe;
use gpuwheel_wheel::Inspection;

use crate::prepared::PreparedBuild;

pub(crate) fn not_found_after_install<'a>(
    prepared: &PreparedBuild,
    wheel: &'a Inspection,
) -> BTreeSet<&'a str> {
    let plan = &prepared.plan;
    // A cross build's wheel is never installed on this machine.
    if plan.cross_target.is_some() {
        return BTreeSet::new();
    }

    let exclude = prepared.excluded_libraries();
    let mut libraries = wheel.missing_libraries(&exclude);
    // Unless its Python code or torch loads them first, a library that a package provides must be on a search path too.
    if !wheel.loads_libraries_itself && !wheel.links_torch() {
        libraries.extend(wheel.unreachable_libraries(&exclude));
    }
    let toolkit_dirs = plan.view.run_time_dirs();
    let dirs_of_fixes = plan.library_dirs_of_fixes(prepared.project);

    // What is in the cache is on no loader's path, and may be removed at any time. An installed toolkit may be found.
    let is_toolkit_fetched =
        plan.accelerator.root.as_ref().is_some_and(|root| prepared.workspace.cache().contains(root));
    libraries.retain(|name| {
        let is_in_toolkit = toolkit_dirs.iter().any(|dir| dir.join(name).exists());
        let is_from_a_fix = dirs_of_fixes.iter().any(|dir| dir.join(name).exists());
        is_from_a_fix || (is_in_toolkit && (is_toolkit_fetched || !loader_finds(prepared, wheel, name)))
    });
    libraries
}

fn loader_finds(prepared: &PreparedBuild, wheel: &Inspection, library: &str) -> bool {
    let workspace = prepared.workspace;
    let mut search_paths =
        wheel.binaries.iter().flat_map(|binary| &binary.linking.search_paths).map(Utf8Path::new);
    if search_paths
        .any(|dir| dir.is_absolute() && !workspace.cache().contains(dir) && dir.join(library).exists())
    {
        return true;
    }
    // On Windows it is the package's own code that leads the loader to an installed toolkit.
    if cfg!(windows) && wheel.loads_libraries_itself {
        return true;
    }
    let load_it = ["-I", "-S", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", library];
    run_probe(&prepared.plan.python.executable, &load_it, &workspace.host().env).is_ok()
}
