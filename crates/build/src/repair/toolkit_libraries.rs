//! Finds the toolkit's libraries that a freshly built wheel needs, and would not find once it is installed.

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
    let (Some(toolkit_root), None) = (&plan.accelerator.root, &plan.cross_target) else {
        return BTreeSet::new();
    };

    let exclude = prepared.excluded_libraries();
    let mut libraries = wheel.missing_libraries(&exclude);
    // Unless its Python code or torch loads them first, a library that a package provides must be on a search path too.
    if !wheel.loads_libraries_itself && !wheel.links_torch() {
        libraries.extend(wheel.unreachable_libraries(&exclude));
    }
    let toolkit_dirs = plan.view.run_time_dirs();
    libraries.retain(|name| toolkit_dirs.iter().any(|dir| dir.join(name).exists()));

    // A toolkit in the cache is on no loader's path, and may be removed at any time. An installed one may be found.
    if !prepared.workspace.cache().contains(toolkit_root) {
        libraries.retain(|name| !loader_finds(prepared, wheel, name));
    }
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
