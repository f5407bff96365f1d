//! What went into a build and what came out: for the wheel's bill of materials, and for the build record.

use std::{collections::BTreeMap, time::UNIX_EPOCH};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, CacheBucket, Env, compiler::CompilerFamily};
use gpuwheel_model::{Os, Result, fingerprint, secrets};
use gpuwheel_plan::Plan;
use gpuwheel_process::write_atomically;
use gpuwheel_wheel::{ComponentRole, Inspection, SbomComponent, WrittenArchive};
use serde_json::{Value, json};

use crate::{prepared::PreparedBuild, report::FixReport};

const SCHEMA: u32 = 1;

/// Where the cache keeps the record of the wheel with this digest.
pub fn path_in_cache(cache: &Cache, sha256: &str) -> Utf8PathBuf {
    cache.entry_dir(CacheBucket::Records, &format!("{sha256}.json"))
}

/// Where `--records DIR` keeps the record of `wheel`.
pub fn path_in_dir(dir: &Utf8Path, wheel: &Utf8Path) -> Utf8PathBuf {
    dir.join(format!("{}.record.json", wheel.file_stem().unwrap_or_default()))
}

/// The tools and packages that a build used. `venv` is its build environment.
pub(crate) fn components(plan: &Plan, venv: &Utf8Path) -> Vec<SbomComponent> {
    let mut components = Vec::new();
    for (name, version) in gpuwheel_provision::installed_packages(venv) {
        components.push(SbomComponent::new(ComponentRole::BuildRequirement, name, version));
    }
    if let Some(macos) = &plan.macos {
        components.push(SbomComponent::new(ComponentRole::Library, "macos-sdk", macos.tools.sdk_version));
    } else if let (Some(version), Some(_)) = (plan.accelerator.version, &plan.accelerator.root) {
        components.extend(SbomComponent::toolkit(plan.accelerator.vendor, version));
    }
    if let Some(compiler) = &plan.compiler {
        let name = match compiler.family {
            CompilerFamily::Gcc => "gcc",
            CompilerFamily::Clang => "clang",
            CompilerFamily::Msvc => "msvc",
        };
        components.push(SbomComponent::new(ComponentRole::Tool, name, compiler.version));
    }
    // Python's patch version changes nothing in an extension.
    if let Some(version) = plan.python.minor_version() {
        components.push(SbomComponent::new(ComponentRole::Library, "python", version));
    }
    if let Some(torch) = &plan.torch {
        components.push(SbomComponent::new(ComponentRole::Package, "torch", &torch.version));
    }
    components
}

/// Writes the record into the cache, and into `--records` if that is given. Returns the last of these paths.
pub(crate) fn write(
    prepared: &PreparedBuild,
    venv: &Utf8Path,
    wheel: &WrittenArchive,
    inspection: &Inspection,
) -> Result<Utf8PathBuf> {
    let binaries: Vec<_> = inspection
        .binaries
        .iter()
        .map(|binary| json!({ "path": binary.path, "size_bytes": binary.size_bytes, "archs": binary.archs }))
        .collect();
    let mut record = json!({
        "schema": SCHEMA,
        "finished_at": UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs()),
        "inputs": inputs(prepared, venv),
        "outputs": {
            "wheel": wheel.path.file_name(),
            "sha256": wheel.sha256,
            "size_bytes": wheel.size_bytes,
            "archs": inspection.archs,
            "binaries": binaries,
        },
    });
    prepared.context.secrets.redact_json(&mut record);
    let content = format!("{record:#}\n");

    let mut path = path_in_cache(prepared.workspace.cache(), &wheel.sha256);
    write_atomically(&path, content.as_bytes())?;
    if let Some(dir) = &prepared.settings.records {
        path = path_in_dir(dir, &wheel.path);
        write_atomically(&path, content.as_bytes())?;
    }
    Ok(path)
}

fn inputs(prepared: &PreparedBuild, venv: &Utf8Path) -> Value {
    let PreparedBuild { workspace, settings, project, plan, .. } = prepared;
    let versions: BTreeMap<_, _> =
        components(plan, venv).into_iter().map(|component| (component.name, component.version)).collect();
    let modified_files =
        git_output(prepared, &["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"]);
    json!({
        "gpuwheel": env!("CARGO_PKG_VERSION"),
        "project": {
            "name": project.name,
            "backend": project.backend,
            "commit": git_output(prepared, &["rev-parse", "HEAD"]),
            "is_modified": modified_files.map(|files| !files.is_empty()),
        },
        "system": format!("{} {}", Os::CURRENT, workspace.host().machine),
        "python": { "version": plan.python.version, "abi": plan.python.abi },
        "accelerator": plan.accelerator.vendor,
        "archs": plan.archs,
        "target": plan.cross_target,
        "versions": versions,
        "installed": workspace.installed_tools(plan).ok(),
        "siblings": workspace.siblings(),
        "conda-packages": settings.conda_packages,
        "patches": workspace.patches(),
        "fixes": workspace.fixes().iter().map(|fix| FixReport::new(fix, &project.name)).collect::<Vec<_>>(),
        "lock": workspace.locked_build().map(fingerprint),
        "options": {
            "reproducible": settings.reproducible,
            "repair": settings.repair,
            "manylinux": settings.manylinux.as_ref().map(|setting| setting.value),
            "bundle": settings.bundle,
            "exclude": settings.exclude,
            "pin-torch": settings.pin_torch,
            "rewrite": settings.rewrite,
            "renaming": settings.renaming.describe_changes(),
        },
        "variables": recorded_variables(prepared),
        "settings": recorded_config_settings(prepared),
    })
}

/// Returns `None` unless the project's own folder is a git checkout.
fn git_output(prepared: &PreparedBuild, args: &[&str]) -> Option<String> {
    if !prepared.project.root.join(".git").exists() {
        return None;
    }
    Some(prepared.workspace.git(args).ok()?.trim().to_owned())
}

/// A variable of the user's that is not known to steer builds could hold anything, so only its name is kept.
fn recorded_variables<'a>(prepared: &'a PreparedBuild) -> BTreeMap<&'a str, Option<&'a str>> {
    let planned = Env::new(Os::CURRENT, &prepared.plan.env);
    let steering = planned.build_variables();
    let mut recorded = BTreeMap::new();
    for (name, value) in &prepared.plan.env {
        let name = name.as_str();
        // Folders and job counts differ between builds that give the same wheel.
        let is_incidental = value.contains(prepared.workspace.cache().root.as_str())
            || name.ends_with("THREADS")
            || gpuwheel_plan::JOB_VARIABLES.contains(&name);
        if is_incidental {
            continue;
        }
        let may_be_secret = prepared.settings.env.contains_key(name) || secrets::is_secret_name(name);
        let is_known = steering.contains_key(name) || name == "SOURCE_DATE_EPOCH";
        recorded.insert(name, if is_known || !may_be_secret { Some(value.as_str()) } else { None });
    }
    recorded
}

fn recorded_config_settings<'a>(prepared: &'a PreparedBuild) -> BTreeMap<&'a str, Option<String>> {
    let mut recorded = BTreeMap::new();
    for (key, values) in &prepared.settings.config_settings {
        let value = if secrets::is_secret_name(key) { None } else { Some(values.join(" ")) };
        recorded.insert(key.as_str(), value);
    }
    recorded
}
