//! The libraries, headers and programs that gpuwheel can fetch for a project that does not declare them.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{Requirement, parse_embedded_toml};

/// One entry of `data/dependencies.toml`, which describes the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Dependency {
    pub name: String,
    pub title: String,
    pub pypi: Option<Requirement>,
    #[serde(default)]
    pub conda: Vec<String>,
    #[serde(default)]
    pub include_dirs: Vec<String>,
    #[serde(default)]
    pub run_time_links: Vec<String>,
    pub cmake_prefix: Option<String>,
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default)]
    pub links: Vec<String>,
    #[serde(default)]
    pub cmake_names: Vec<String>,
    #[serde(default)]
    pub programs: Vec<String>,
}

#[derive(Deserialize)]
struct Table {
    dependency: Vec<Dependency>,
}

static DEPENDENCIES: LazyLock<Vec<Dependency>> =
    LazyLock::new(|| parse_embedded_toml::<Table>(include_str!("../data/dependencies.toml")).dependency);

impl Dependency {
    pub fn all() -> &'static [Self] {
        &DEPENDENCIES
    }

    pub fn by_name(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|dependency| dependency.name == name)
    }

    /// Finds the provider of `header`, which is a path as written in an `#include`.
    pub fn by_header(header: &str) -> Option<&'static Self> {
        Self::all()
            .iter()
            .find(|dependency| dependency.headers.iter().any(|prefix| header.starts_with(prefix)))
    }

    /// Finds the provider of a library, by its name after `-l`, or by its name in CMake, Meson or pkg-config.
    pub fn by_library(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|dependency| {
            dependency
                .links
                .iter()
                .chain(&dependency.cmake_names)
                .any(|known| known.eq_ignore_ascii_case(name))
        })
    }
}
