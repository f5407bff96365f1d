//! Describes a Python package in which a vendor publishes shared libraries, such as `nvidia-cublas`.

use std::fmt::Debug;

use serde::Deserialize;

use crate::{Os, Requirement, Vendor, Version};

/// Which of torch's builds for a vendor depend on a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TorchBuilds {
    Every,
    Some,
}

/// A vendor's Python package that a wheel can require instead of bundling the package's libraries.
///
/// A `major` is the first number of a toolkit's version, such as CUDA's 13 or oneAPI's 2025.
pub trait RuntimePackage: Debug + Sync {
    fn vendor(&self) -> Vendor;

    /// Returns the package's name, without a suffix for the major version such as `-cu12`.
    fn name(&self) -> &str;

    /// Whether the package has a library of this name, in any of its versions.
    fn contains_library(&self, file_name: &str) -> bool;

    /// Returns the package's libraries, as patterns for `--exclude`.
    fn library_names(&self, os: Os) -> Vec<String>;

    /// Returns the major versions for which the package has this library, with this ABI number.
    fn majors_with_library(&self, file_name: &str) -> Vec<u32>;

    /// Whether installing `requirement` can install this package for one of `majors`.
    fn is_required_by(&self, requirement: &Requirement, majors: &[u32]) -> bool;

    /// Whether installing `requirement` installs this package for `major`, and never for a later version.
    fn is_guaranteed_by(&self, requirement: &Requirement, major: u32) -> bool {
        self.is_required_by(requirement, &[major])
    }

    /// Returns the `Requires-Dist` value for this package, without a marker.
    ///
    /// `compiled_with` is the version of the toolkit that built the wheel, if that is known.
    fn requirement(&self, major: u32, compiled_with: Option<Version>) -> Requirement;

    /// Returns the folders that may hold the package's libraries, relative to `site-packages`.
    fn library_dirs(&self, major: u32, os: Os) -> Vec<String>;

    /// Returns which of torch's builds install this package, or `None` if none does.
    fn installed_by_torch(&self) -> Option<TorchBuilds>;

    /// Whether wheels that use none of this vendor's GPUs also link against the package's libraries.
    fn is_for_cpus_too(&self) -> bool {
        false
    }
}
