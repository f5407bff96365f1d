//! The parts of `pyproject.toml` that say how a project builds.

use gpuwheel_model::Requirement;
use serde::Deserialize;

/// The build backend that PEP 517 prescribes for a project that names none.
pub(super) const LEGACY_BACKEND: &str = "setuptools.build_meta:__legacy__";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct PyProject {
    pub(super) build_system: Option<BuildSystem>,
    pub(super) project: Metadata,
    tool: toml::Table,
}

/// The `[build-system]` table.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct BuildSystem {
    pub(super) requires: Vec<Requirement>,
    pub(super) build_backend: Option<String>,
    pub(super) backend_path: Vec<String>,
}

/// The `[project]` table.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Metadata {
    pub(super) name: Option<String>,
    pub(super) version: Option<String>,
    pub(super) dependencies: Vec<Requirement>,
    pub(super) requires_python: Option<String>,
}

impl PyProject {
    /// Whether `tool.scikit-build.build-dir` is set, which makes the build folder outlast a build.
    pub(super) fn sets_scikit_build_dir(&self) -> bool {
        self.tool.get("scikit-build").is_some_and(|table| table.get("build-dir").is_some())
    }
}

impl BuildSystem {
    /// Returns what PEP 518 prescribes for a project without a `[build-system]` table.
    pub(super) fn legacy_setuptools() -> Self {
        Self { requires: vec!["setuptools".into()], ..Self::default() }
    }
}
