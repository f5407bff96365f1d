//! A cell: one build of a matrix.

use std::collections::BTreeMap;

use gpuwheel_model::{AcceleratorRequest, Os, Vendor, Version};
use wildmatch::WildMatch;

use super::{defaults::DEFAULTS, values};
use crate::{
    Channel,
    sections::{List, Rule},
};

const OLDEST_PYTHON_ON_WINDOWS_ARM64: Version = Version::new(3, 11);

/// One value from each axis of the matrix, and what the matrix's rules add to that build.
#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    /// The system and its processor, such as `linux-aarch64`.
    pub os: &'static str,
    /// A version such as `3.13t`. An archive has one too, because it is made from the first Python's wheel.
    pub python: String,
    pub accelerator: AcceleratorRequest,
    /// `wheel`, or `libtorch` for an archive of C++ libraries and headers.
    pub package_type: &'static str,
    /// Whether this is a debug build. Only archives for Windows can be.
    pub is_debug: bool,
    pub channel: Channel,
    /// The CI runner to build on, if a rule names one.
    pub runner: Option<String>,
    /// The CI runner to test on, if a rule names one.
    pub test_runner: Option<String>,
    /// The container image to build in, if a rule names one.
    pub image: Option<String>,
    /// The build options that rules give, each with the words that would follow its flag.
    pub options: BTreeMap<String, Vec<String>>,
}

impl Cell {
    /// Whether the cell builds a libtorch archive and not a wheel.
    pub fn is_libtorch_archive(&self) -> bool {
        self.package_type == "libtorch"
    }

    /// Whether the cell is for this system and processor, such as `aarch64`.
    pub fn is_for(&self, os: Os, machine: &str) -> bool {
        // Only the names of Arm systems have a suffix, which is `-aarch64` or `-arm64`.
        let is_for_arm = self.os.ends_with("64");
        self.os.starts_with(&os.to_string().to_lowercase()) && is_for_arm == (machine == "aarch64")
    }

    /// The CI runner to build on: the one that a rule names, or else GitHub's for the cell's system.
    pub fn build_runner(&self) -> &str {
        self.runner.as_deref().unwrap_or(DEFAULTS.github_runner(self.os))
    }

    pub(super) fn vendor(&self) -> Vendor {
        self.accelerator.vendor.unwrap_or_default()
    }

    /// Whether the cell's accelerator, package type and Python all exist for its system.
    pub(super) fn can_be_built(&self) -> bool {
        let accelerator_exists = match self.vendor() {
            Vendor::Cpu => true,
            Vendor::Cuda => matches!(self.os, "linux" | "linux-aarch64" | "windows"),
            Vendor::Rocm => self.os == "linux",
            Vendor::Xpu => matches!(self.os, "linux" | "windows") && !self.is_libtorch_archive(),
            Vendor::Metal => self.os == "macos-arm64",
        };
        let package_type_exists =
            !self.is_libtorch_archive() || matches!(self.os, "linux" | "windows" | "macos-arm64");
        let variant_exists = !self.is_debug || (self.is_libtorch_archive() && self.os == "windows");
        let python_exists = self.os != "windows-arm64"
            || Version::find_in(&self.python) >= Some(OLDEST_PYTHON_ON_WINDOWS_ARM64);
        accelerator_exists && package_type_exists && variant_exists && python_exists
    }

    /// Whether the cell matches `rule` on every axis that the rule gives.
    pub(super) fn matches(&self, rule: &Rule) -> bool {
        matches_any(&rule.os, &[self.os])
            && matches_any(&rule.package_type, &[self.package_type])
            && matches_any(&rule.python, &[&self.python])
            && self.accelerator_matches(&rule.accelerator)
    }

    /// A rule can name CUDA 12.9 as `cuda12.9`, as `cu129`, or with all its other versions as `cuda`.
    fn accelerator_matches(&self, patterns: &List) -> bool {
        // Skip formatting the names when there is nothing to compare them with.
        if patterns.is_empty() {
            return true;
        }
        let vendor = AcceleratorRequest { version: None, ..self.accelerator };
        matches_any(
            patterns,
            &[&self.accelerator.to_string(), &self.accelerator.local_version(), &vendor.to_string()],
        )
    }

    /// Takes the runners, image and options that `rule` gives, in place of those from earlier rules.
    pub(super) fn apply(&mut self, rule: &Rule) {
        if rule.runner.is_some() {
            self.runner.clone_from(&rule.runner);
        }
        if rule.test_runner.is_some() {
            self.test_runner.clone_from(&rule.test_runner);
        }
        if rule.image.is_some() {
            self.image.clone_from(&rule.image);
        }
        self.options.extend(rule.options.0.clone());
    }
}

/// Whether one of the wildcard `patterns` matches one of `names`. An empty list matches everything.
fn matches_any(patterns: &List, names: &[&str]) -> bool {
    patterns.is_empty()
        || values::words_in(patterns).any(|word| {
            let pattern = WildMatch::new_case_insensitive(word);
            names.iter().any(|name| pattern.matches(name))
        })
}
