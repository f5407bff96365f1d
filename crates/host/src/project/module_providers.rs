//! Finds the package that provides a Python module which a build script imports.
//!
//! Anyone can publish a package under a module's name. So the answer comes only from gpuwheel's own table, or
//! from the requirements that the project itself lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use camino::Utf8Path;
use gpuwheel_model::{Requirement, parse_embedded_toml, text};
use serde::Deserialize;

use super::{Project, script_text::strip_comment, setup_py};
use crate::{list_dir, read_text};

/// The contents of `data/setup-imports.toml`, which describes the fields.
#[derive(Deserialize)]
struct Providers {
    usual: BTreeMap<String, Requirement>,
    rare: BTreeMap<String, Requirement>,
}

static PROVIDERS: LazyLock<Providers> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/setup-imports.toml")));

/// Returns the requirements that provide the usual ones among `modules`, and that `declared` does not cover.
pub(super) fn usual_undeclared(modules: &BTreeSet<&str>, declared: &[Requirement]) -> Vec<Requirement> {
    let providers = modules.iter().filter_map(|module| PROVIDERS.usual.get(*module));
    providers.filter(|provider| !is_covered(provider, declared)).cloned().collect()
}

/// Whether the `declared` requirements make `provider` unnecessary.
///
/// A provider with a version bound, such as the last setuptools that has pkg_resources, is still needed
/// beside a bare name. If the project has a bound of its own, that bound wins.
fn is_covered(provider: &Requirement, declared: &[Requirement]) -> bool {
    declared
        .iter()
        .any(|own| own.name() == provider.name() && (provider.is_bare_name() || !own.is_bare_name()))
}

impl Project {
    /// The requirement that would make `module` importable, unless the build requirements already have it.
    pub fn undeclared_provider_of(&self, module: &str) -> Option<Requirement> {
        let known = PROVIDERS.usual.get(module).or(PROVIDERS.rare.get(module));
        let is_provider = |listed: &Requirement| match known {
            Some(known) => listed.name() == known.name() && known.is_bare_name(),
            None => is_named_after(listed, module) && listed.name() != self.name,
        };
        // The project's own requirement is preferred, because it may limit the version.
        let listed = self.listed_requirements().into_iter().find(is_provider);
        let provider = match listed {
            Some(listed) => Requirement::new(format!("{}{}", listed.name(), listed.range_text())),
            None => known?.clone(),
        };
        let is_declared = self.requires.iter().any(|own| own.name() == provider.name());
        let is_limit = known.is_some_and(|known| !known.is_bare_name());
        if is_declared && !is_limit { None } else { Some(provider) }
    }

    /// Every package from an index that the project's metadata names, for any purpose.
    fn listed_requirements(&self) -> Vec<Requirement> {
        let read = |path: &Utf8Path| read_text(path).unwrap_or_default();
        let mut listed = setup_py::listed_requirements(&read(&self.root.join("setup.py")));
        listed.extend_from_slice(&self.dependencies);

        let metadata = read(&self.root.join("PKG-INFO"));
        listed.extend(
            metadata.lines().filter_map(|line| line.strip_prefix("Requires-Dist:")).map(Requirement::new),
        );
        listed.extend(requirements_in_setup_cfg(&read(&self.root.join("setup.cfg"))));

        for path in list_dir(&self.root) {
            let name = path.file_name().unwrap_or_default().to_lowercase();
            let content = if name.ends_with(".egg-info") {
                read(&path.join("requires.txt"))
            } else if name.contains("requirements") && name.ends_with(".txt") {
                read(&path)
            } else {
                continue;
            };
            listed.extend(content.lines().map(|line| Requirement::new(strip_comment(line).trim())));
        }

        listed.retain(|requirement| {
            requirement.name().starts_with(char::is_alphanumeric)
                && requirement.url().is_none()
                && requirement.range().is_some()
        });
        listed
    }
}

/// Returns the entries of `setup_requires` and `install_requires`, which may continue on indented lines.
fn requirements_in_setup_cfg(content: &str) -> Vec<Requirement> {
    let mut requirements = Vec::new();
    let mut is_in_list = false;
    for line in content.lines().map(strip_comment).filter(|line| !line.trim().is_empty()) {
        let mut entry = line;
        if !line.starts_with(char::is_whitespace) {
            let (key, value) = line.split_once('=').unwrap_or_default();
            is_in_list = matches!(key.trim(), "setup_requires" | "install_requires");
            entry = value;
        }
        if is_in_list {
            requirements.push(Requirement::new(entry.trim()));
        }
    }
    requirements
}

/// Whether a package has the name of `module`, perhaps with a `py` or `python` added.
fn is_named_after(requirement: &Requirement, module: &str) -> bool {
    let module = text::normalize_name(module);
    let forms = ["{}", "py{}", "py-{}", "python-{}", "{}-py", "{}-python"];
    forms.iter().any(|form| form.replace("{}", &module) == requirement.name())
}
