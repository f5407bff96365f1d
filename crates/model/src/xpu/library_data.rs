//! Loads `data/xpu-libraries.toml`, which lists Intel's libraries and describes the fields below.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use crate::{library_file_name::LibraryPatterns, parse_embedded_toml, runtime_package::TorchBuilds};

pub(super) static LIBRARY_DATA: LazyLock<LibraryData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/xpu-libraries.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct LibraryData {
    pub(super) distributions: Vec<String>,
    pub(super) linux_dir: String,
    pub(super) windows_dir: String,
    pub(super) runtime: LibraryPatterns,
    pub(super) driver: LibraryPatterns,
    pub(super) level_zero: LibraryPatterns,
    pub(super) opencl: LibraryPatterns,
    pub(super) torch: LibraryPatterns,
    #[serde(rename = "package")]
    pub(super) packages: Vec<Package>,
}

/// A Python package with some of Intel's shared libraries.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Package {
    pub(super) name: String,
    #[serde(rename = "names")]
    pub(super) libraries: LibraryPatterns,
    #[serde(default, rename = "abi")]
    pub(super) abi_by_year: BTreeMap<u32, u32>,
    #[serde(rename = "versions")]
    pub(super) fixed_range: Option<String>,
    #[serde(default)]
    pub(super) required_by: Vec<String>,
    #[serde(default)]
    pub(super) follows_toolkit: bool,
    #[serde(default)]
    pub(super) is_for_cpus_too: bool,
    pub(super) torch: Option<TorchBuilds>,
}
