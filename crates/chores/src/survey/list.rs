//! The sdists that the survey builds, from `data/survey.toml`.

use anyhow::{Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    packages: Vec<Package>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Package {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) build_system: String,
    /// The Python to build with, for a package that does not support 3.11.
    pub(super) python: Option<String>,
    /// Whether it stayed unread while gpuwheel's fixes were written.
    #[serde(default)]
    pub(super) held_out: bool,
    /// Why no tool could build it from the sdist alone. Such a package is left out of the rates.
    pub(super) unbuildable: Option<String>,
}

impl Package {
    pub(super) fn requirement(&self) -> String {
        format!("{}=={}", self.name, self.version)
    }
}

pub(super) fn all() -> Result<Vec<Package>> {
    Ok(toml::from_str::<List>(include_str!("../../data/survey.toml"))?.packages)
}

/// The packages with these names, in that order. No names means every package.
pub(super) fn select(names: &[String]) -> Result<Vec<Package>> {
    let packages = all()?;
    if names.is_empty() {
        return Ok(packages);
    }
    let mut selected = Vec::new();
    for name in names {
        let found = packages.iter().find(|package| package.name == *name);
        ensure!(found.is_some(), "`{name}` is not in crates/chores/data/survey.toml");
        selected.extend(found.cloned());
    }
    Ok(selected)
}
