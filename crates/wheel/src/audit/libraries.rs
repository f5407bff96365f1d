//! What a wheel bundles, needs and searches for.

use std::collections::{BTreeMap, BTreeSet};

use gpuwheel_model::{Cause, vendors};

use super::{Findings, some_of};
use crate::{
    Binary, Inspection,
    known::runtime_of,
    providers::{Need, PATHFINDER, Provider},
};

pub(super) fn bundled_drivers(wheel: &Inspection, findings: &mut Findings) {
    let remedy = "Leave it out. Give the wheel to `repair` as it was built, since that never bundles the driver or a stub.";
    for binary in wheel.binaries.iter().filter(|binary| binary.os().is_some() && !wheel.is_a_vendors()) {
        let mut names = [binary.file_name()].into_iter().chain(binary.linking.own_name.as_deref());
        let is_among_stubs =
            binary.path.contains("stubs/") && vendors::gpu_library(binary.file_name()).is_some();
        if let Some(vendor) = runtime_of(binary.file_name()).filter(|_| !wheel.holds_torch()) {
            findings.warnings.push(format!(
                "{} is a copy of {vendor}'s runtime, which cannot share a GPU's memory with another library's",
                binary.path
            ));
        }
        let what = match names.find_map(vendors::driver_maker) {
            Some(maker) => &format!("{maker}'s driver or its stub, and would hide the machine's own"),
            None if binary.is_stub || is_among_stubs => "a stub for linking, in which every call fails",
            None => continue,
        };
        findings.fail(Cause::BundledDriver, format!("{} is {what}", binary.path), remedy);
    }
}

pub(super) fn unprovided(wheel: &Inspection, needs: &[Need], findings: &mut Findings) {
    let is_manylinux = wheel.platforms().iter().any(|it| it.manylinux.is_some());
    let (mut missing, mut unreached) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for need in needs {
        match need.provider {
            Provider::Python if !is_manylinux => {}
            Provider::Nothing | Provider::Python
                if need.is_optional() || is_left_over(need.binary, needs) =>
            {
                let why = if need.is_optional() { "it loads without" } else { "nothing links it" };
                findings
                    .warnings
                    .push(format!("nothing provides {} for {}, but {why}", need.name, need.binary.path));
            }
            Provider::Nothing | Provider::Python => missing.entry(need.name).or_default().push(need),
            Provider::Package if need.is_unreached() => drop(unreached.insert(need.name)),
            _ => {}
        }
    }
    for (name, users) in missing {
        let remedy = match users[0].package {
            Some(package) if package.majors_with(name).is_empty() => format!(
                "No known version of {} has it. Require one that does, or name it in --bundle or --exclude.",
                package.name()
            ),
            Some(package) => format!("Run `repair`, which makes the wheel require {}.", package.name()),
            None => format!(
                "Run `repair`, which bundles it. If your users install it themselves, say `--exclude {name}`."
            ),
        };
        findings.fail(
            Cause::MissingLibrary,
            format!(
                "nothing provides {name}, which {} needs",
                some_of(users.iter().map(|it| &it.binary.path), ", ")
            ),
            remedy,
        );
    }
    let loads_them_first = wheel.links_torch() || wheel.requirement_on(PATHFINDER).is_some();
    if !unreached.is_empty() && !loads_them_first && !wheel.is_a_vendors() {
        let names = some_of(unreached, ", ");
        findings.warnings.push(format!(
            "no search path leads to {names}, so the wheel's Python code has to load them first"
        ));
    }
    let needs_torch = needs.iter().any(|need| matches!(need.provider, Provider::Torch));
    if needs_torch && !wheel.holds_torch() && wheel.requirement_on("torch").is_none() {
        findings
            .warnings
            .push("the wheel links torch but does not require it; `repair` adds that".to_owned());
    } else if wheel.needs_one_torch() && !wheel.bounds_torch() {
        findings.warnings.push("the wheel works only with the torch that built it, but allows any later one; `repair` corrects that".to_owned());
    }
}

/// A bundled library that nothing links, in a wheel whose other binaries are the point.
fn is_left_over(binary: &Binary, needs: &[Need]) -> bool {
    let is_linked =
        needs.iter().any(|it| matches!(it.provider, Provider::Wheel(held) if held.path == binary.path));
    binary.file_name().contains(".so.") && !is_linked && needs.iter().any(|it| it.binary.is_python_module())
}

pub(super) fn search_paths(wheel: &Inspection, needs: &[Need], findings: &mut Findings) {
    for binary in wheel.native_binaries() {
        let outside: Vec<_> = binary.outside_search_paths().map(|path| format!("`{path}`")).collect();
        if outside.is_empty() {
            continue;
        }
        let message = format!(
            "{} looks for libraries in {}, outside the installation",
            binary.path,
            some_of(outside, ", ")
        );
        let needs_no_search = |need: &Need| {
            matches!(need.provider, Provider::Torch | Provider::System)
                || need.name.starts_with("@loader_path")
        };
        if binary.links_torch()
            && needs.iter().filter(|need| need.binary.path == binary.path).all(needs_no_search)
        {
            findings.warnings.push(format!("{message}; that does no harm, as torch loads them all first"));
        } else if binary.outside_search_paths().all(|dir| vendors::is_usual_dir(dir)) {
            findings.warnings.push(format!("{message}; that is where its users usually have them"));
        } else {
            findings.fail(
                Cause::BadSearchPath,
                message,
                "Run `repair`, which replaces such paths with relative ones.",
            );
        }
    }
}
