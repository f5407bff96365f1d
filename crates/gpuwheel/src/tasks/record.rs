//! What went into a build and what came out, for the wheel's bill of materials and for the record beside it.

use std::{
    collections::BTreeMap,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Shelf, Variables, compiler::Family};
use gpuwheel_model::{Os, fingerprint, secrets, text};
use gpuwheel_plan::Plan;
use gpuwheel_run::write_whole;
use gpuwheel_wheel::{Component, Inspection, Role, Written};
use serde_json::{Value, json};

use super::attempt::Built;
use crate::session::Session;

const SCHEMA: u32 = 1;

pub(super) fn components(plan: &Plan, built: &Built) -> Vec<Component> {
    let toolkit = match (&plan.macos, plan.accelerator.version) {
        (Some(macos), _) => Some(Component::new(Role::Library, "macos-sdk", macos.tools.sdk_version)),
        (_, version) => version
            .filter(|_| plan.accelerator.root.is_some())
            .and_then(|it| Component::toolkit(plan.accelerator.kind, it)),
    };
    let compiler = plan.compiler.as_ref().map(|compiler| {
        let name = match compiler.family {
            Family::Gcc => "gcc",
            Family::Clang => "clang",
            Family::Msvc => "msvc",
        };
        Component::new(Role::Tool, name, compiler.version)
    });
    // Its patch version changes nothing in an extension.
    let python = plan.python.minor_version().map(|it| Component::new(Role::Library, "python", it));
    let torch = plan.torch.as_ref().map(|it| Component::new(Role::Package, "torch", &it.version));
    let packages = gpuwheel_provision::packages_in(&built.environment).into_iter();
    let packages = packages.map(|(name, version)| Component::new(Role::BuildRequirement, name, version));
    packages.chain([toolkit, compiler, python, torch].into_iter().flatten()).collect()
}

pub(super) fn path_in(cache: &Cache, sha256: &str) -> Utf8PathBuf {
    cache.entry(Shelf::Records, &format!("{sha256}.json"))
}

/// Where `--records` keeps the record of `wheel`.
pub(super) fn path_beside(dir: &Utf8Path, wheel: &Utf8Path) -> Utf8PathBuf {
    dir.join(format!("{}.record.json", wheel.file_stem().unwrap_or_default()))
}

/// Returns its path.
pub(super) fn write(
    session: &Session,
    plan: &Plan,
    built: &Built,
    wheel: &Written,
    inspection: &Inspection,
) -> Result<Utf8PathBuf> {
    let binaries = inspection
        .binaries
        .iter()
        .map(|it| json!({ "path": it.path, "size_bytes": it.size_bytes, "archs": it.archs }));
    let mut record = json!({
        "schema": SCHEMA,
        "finished_at": SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs()),
        "inputs": inputs(session, plan, built),
        "outputs": {
            "wheel": wheel.path.file_name(),
            "sha256": wheel.sha256,
            "size_bytes": wheel.size_bytes,
            "archs": inspection.archs,
            "binaries": binaries.collect::<Vec<_>>(),
        },
    });
    session.log.secrets().hide_in_json(&mut record);
    let content = format!("{record:#}\n");
    let mut path = path_in(&session.cache, &wheel.sha256);
    write_whole(&path, content.as_bytes())?;
    if let Some(dir) = &session.config.publishing.records {
        path = path_beside(dir, &wheel.path);
        write_whole(&path, content.as_bytes())?;
    }
    Ok(path)
}

fn inputs(session: &Session, plan: &Plan, built: &Built) -> Value {
    let (config, project) = (&session.config, &session.project);
    let is_checkout = project.root.join(".git").exists();
    let git = |args: &[&str]| is_checkout.then(|| session.ask_git(args))?.ok().map(|it| it.trim().to_owned());
    let versions = components(plan, built).into_iter().map(|it| (it.name, it.version));
    let (variables, settings) = without_secrets(session, plan);
    let options = &config.publishing;
    json!({
        "gpuwheel": env!("CARGO_PKG_VERSION"),
        "project": {
            "name": project.name,
            "backend": project.backend,
            "commit": git(&["rev-parse", "HEAD"]),
            "is_modified": git(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"]).map(|it| !it.is_empty()),
        },
        "system": format!("{} {}", Os::THIS, session.host.machine),
        "python": { "version": plan.python.version, "abi": plan.python.abi },
        "accelerator": plan.accelerator.kind,
        "archs": plan.archs,
        "target": plan.target,
        "versions": versions.collect::<BTreeMap<_, _>>(),
        "installed": session.installed_tools(plan).ok(),
        "siblings": session.siblings,
        "conda-packages": config.pipeline.conda_packages,
        "lock": session.lock().map(fingerprint),
        "options": {
            "reproducible": options.reproducible,
            "repair": options.repair,
            "manylinux": options.manylinux.as_ref().map(|it| it.value),
            "bundle": options.bundle,
            "exclude": options.exclude,
            "pin-torch": options.pin_torch,
            "rewrite": config.rewrite,
            "renaming": config.renaming.changes(),
        },
        "variables": variables,
        "settings": settings,
    })
}

type Shown = BTreeMap<String, Option<String>>;

/// A variable that is not known to steer builds could be anything, so only its name is kept.
fn without_secrets(session: &Session, plan: &Plan) -> (Shown, Shown) {
    let planned = Variables::on(Os::THIS, &plan.env);
    let steering = planned.steering();
    let is_shown = |name: &str| {
        steering.contains_key(name)
            || name == "SOURCE_DATE_EPOCH"
            || !session.config.env.contains_key(name) && !secrets::is_secret_name(name)
    };
    // Where things are, and how many run at once, differ between builds that are alike.
    let is_incidental = |name: &str, value: &str| {
        value.contains(session.cache.root.as_str())
            || name.ends_with("THREADS")
            || gpuwheel_plan::JOB_VARIABLES.contains(&name)
    };
    let variables = plan.env.iter().filter(|(name, value)| !is_incidental(name, value));
    let variables = variables.map(|(name, value)| (name.clone(), is_shown(name).then(|| value.clone())));
    let settings = session.config.config_settings.iter();
    let settings = settings
        .map(|(key, values)| (key.clone(), (!secrets::is_secret_name(key)).then(|| text::join(values, " "))));
    (variables.collect(), settings.collect())
}
