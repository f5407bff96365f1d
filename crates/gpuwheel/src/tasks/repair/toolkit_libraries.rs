//! Finds the toolkit's libraries that a freshly built wheel needs, and would not find once it is installed.

use std::collections::BTreeSet;

use camino::Utf8Path;
use gpuwheel_host::ask;
use gpuwheel_plan::Plan;
use gpuwheel_wheel::Inspection;

use crate::session::{Session, excluded};

pub(in crate::tasks) fn lacking<'a>(
    session: &Session,
    plan: &Plan,
    wheel: &'a Inspection,
) -> BTreeSet<&'a str> {
    let Some(root) = plan.accelerator.root.as_ref().filter(|_| plan.target.is_none()) else {
        return BTreeSet::new();
    };
    let (exclude, dirs) = (excluded(&session.config, &session.project.name), plan.view.run_time_dirs());
    let mut needs = wheel.unprovided(&exclude);
    if !wheel.loads_libraries_itself && !wheel.links_torch() {
        needs.extend(wheel.unreached(&exclude));
    }
    needs.retain(|name| dirs.iter().any(|dir| dir.join(name).exists()));
    // A toolkit in the cache is on no loader's path, and may be removed at any time.
    if !session.cache.holds(root) {
        needs.retain(|name| !is_found(session, plan, wheel, name));
    }
    needs
}

fn is_found(session: &Session, plan: &Plan, wheel: &Inspection, name: &str) -> bool {
    let mut search_paths = wheel.binaries.iter().flat_map(|it| &it.linking.search_paths).map(Utf8Path::new);
    let load = ["-I", "-S", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", name];
    search_paths.any(|dir| dir.is_absolute() && !session.cache.holds(dir) && dir.join(name).exists())
        // On Windows it is the package's own code that leads the loader to an installed toolkit.
        || cfg!(windows) && wheel.loads_libraries_itself
        || ask(&plan.python.executable, &load, &session.host.variables).is_ok()
}
