//! The default of `test`: imports each of an installed wheel's modules.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_host::Variables;
use gpuwheel_model::{
    Cause, Failure,
    vendors::{Supply, VendorLibrary},
};
use gpuwheel_provision::python_in;
use gpuwheel_wheel::{Inspection, Wheel};

use super::child::{self, Child, Outcome};
use crate::{session::Session, tasks::diagnosis::SEE_THE_LOG};

/// A module that needs a GPU to start is skipped, but something has to be imported.
pub(in crate::tasks) fn import_all(
    session: &Session,
    path: &Utf8Path,
    wheel: &Inspection,
    environment: &Utf8Path,
    dir: &Utf8Path,
    variables: Variables,
) -> Result<()> {
    let child = Child {
        session,
        python: python_in(environment),
        variables,
        site: None,
        further_paths: Vec::new(),
        imports_torch: wheel.links_torch(),
        stand_ins: child::driver_stubs(session, wheel, session.host.compilers.first().map(|it| &it.cc))?,
        scratch: dir,
    };
    let mut modules: BTreeSet<_> = wheel.modules().into_iter().map(|(name, _)| name).collect();
    if modules.is_empty() {
        modules = top_level_modules(&Wheel::open(path)?);
    }
    let (mut imported, mut failures) = (0, Vec::new());
    for name in &modules {
        let outcome = child.load(name, None)?;
        let lacking = outcome.missing_library().filter(|it| {
            VendorLibrary::named(it).is_some_and(|it| matches!(it.supply, Supply::Driver | Supply::Machine))
        });
        session.console.line(&match (&outcome, lacking) {
            (Outcome::Imported, _) => format!("imported {name}"),
            (Outcome::Loaded, _) => format!("loaded {name}"),
            (_, Some(library)) => format!("skipped {name}, as it needs {library}"),
            _ if session.host.gpus().is_empty() && outcome.asks_for_a_gpu(name) => {
                format!("skipped {name}, as it needs a GPU: {}", outcome.error())
            }
            _ => {
                failures.push(format!("{name} cannot be imported: {}", outcome.error()));
                continue;
            }
        });
        imported += usize::from(outcome.is_success());
    }
    if !failures.is_empty() {
        bail!(Failure::new(Cause::TestFailed, failures.join("\n"), SEE_THE_LOG));
    }
    if imported == 0 {
        let why = if modules.is_empty() { "the wheel has no module" } else { "every module was skipped" };
        let remedy = "Run the test on a machine with the GPU and its driver, or give a test of your own with --command.";
        bail!(Failure::new(Cause::TestFailed, format!("nothing was imported, because {why}"), remedy));
    }
    Ok(())
}

/// The outermost packages and modules. A folder without an `__init__.py` imports without running anything.
fn top_level_modules(wheel: &Wheel) -> BTreeSet<String> {
    let paths = wheel.entries().iter().map(|entry| {
        entry
            .path
            .split_once("lib/")
            .filter(|it| it.0.contains(".data/"))
            .map_or(entry.path.as_str(), |it| it.1)
    });
    let names = paths.filter_map(|path| path.strip_suffix("/__init__.py").or(path.strip_suffix(".py")));
    let names: BTreeSet<_> =
        names.filter(|name| !name.contains(['.', '-'])).map(|name| name.replace('/', ".")).collect();
    let is_outermost = |name: &&String| name.match_indices('.').all(|(at, _)| !names.contains(&name[..at]));
    let is_incidental = |name: &&String| {
        ["setup", "test", "tests", "docs", "examples", "benchmarks"]
            .contains(&name.split('.').next().unwrap_or_default())
    };
    names.iter().filter(is_outermost).filter(|name| !is_incidental(name)).cloned().collect()
}
