//! The format of `gpuwheel.lock`, which pins every tool of a build by version and hash.
//!
//! The file holds no URLs, so its packages can come from any mirror. The `rename` and `expecting`
//! attributes below give the names that users see in the file and in its parse errors.

use std::collections::{BTreeMap, BTreeSet};

use gpuwheel_config::Settings;
use gpuwheel_host::python::Python;
use gpuwheel_model::{AcceleratorRequest, Change, Fix, Manylinux, ParseError, text};
use serde::{Deserialize, Serialize};

/// The contents of a lock file.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockFile {
    /// The version of the file format.
    pub schema: u32,
    /// The locked builds, with the most recently locked one first.
    #[serde(default, rename = "target")]
    pub builds: Vec<LockedBuild>,
}

/// The tools for one combination of project, Python and accelerator.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Target")]
pub struct LockedBuild {
    /// The project's stable ID.
    pub project: String,
    /// The Python's ABI, which also names the operating system and the processor.
    pub python: String,
    /// The value of `--target` for a cross build.
    #[serde(default, rename = "cross", skip_serializing_if = "Option::is_none")]
    pub cross_target: Option<String>,
    /// The value of `--accelerator`, such as `cuda13.0`.
    pub accelerator: String,
    /// The version of torch, if the project compiles against it.
    pub torch: Option<String>,
    pub manylinux: Option<Manylinux>,
    /// CUDA libraries to fetch. Files of the first release list them here, and later ones among the fixes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub libraries: BTreeSet<String>,
    /// The SHA-256 of each patch that `--patch` names, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<String>,
    /// gpuwheel's own corrections of the build.
    #[serde(default, rename = "fix", skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<Fix>,
    /// The tools that cannot be downloaded and so must be installed, under `toolkit` or `compiler`.
    #[serde(default, rename = "installed", skip_serializing_if = "BTreeMap::is_empty")]
    pub installed_tools: BTreeMap<String, LockedTool>,
    /// The packages of each download, under a name such as `cuda-13.0` or `ninja`.
    #[serde(default, rename = "part")]
    pub pins: BTreeMap<String, PinnedPackages>,
}

/// Identifies a toolkit or compiler that must already be installed on the machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Installed")]
pub struct LockedTool {
    pub version: String,
    /// A hash of the programs that make up the tool.
    pub digest: String,
}

/// Packages that are installed together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Part")]
pub struct PinnedPackages {
    /// The requirements that were resolved to `packages`.
    pub requested: Vec<String>,
    /// The PyTorch index that the packages came from, such as `cu128`.
    pub index: Option<String>,
    #[serde(default, rename = "package")]
    pub packages: Vec<LockedPackage>,
}

/// One exact version of a Python or conda package.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Package")]
pub struct LockedPackage {
    pub name: String,
    pub version: String,
    /// The build string, which only conda packages have.
    pub build: Option<String>,
    /// The hash of each of the package's files.
    pub sha256: Vec<String>,
}

impl LockFile {
    /// The default name of the file.
    pub const NAME: &str = "gpuwheel.lock";
    /// The version of the file format that this program reads and writes.
    pub const SCHEMA: u32 = 1;

    /// Returns the most recently locked build that matches the project, the Python and the settings.
    pub fn find_build(&self, project: &str, python: &Python, settings: &Settings) -> Option<&LockedBuild> {
        self.builds.iter().find(|build| {
            build.project == project
                && build.matches_platform(python, settings)
                && build.matches_accelerator(settings)
                && build.matches_torch(settings)
        })
    }

    /// Adds `build` at the front, and removes any older entry for the same build.
    pub fn insert(&mut self, build: LockedBuild) {
        self.builds.retain(|older| older.title() != build.title());
        self.builds.insert(0, build);
    }

    /// Checks that each build is complete, and that its packages are safe to write into an installer's files.
    pub fn check(&self) -> Result<(), ParseError> {
        for build in &self.builds {
            build.check()?;
        }
        Ok(())
    }
}

impl LockedBuild {
    /// The key in [`Self::pins`] of the project's build requirements.
    pub const BUILD_REQUIREMENTS: &str = "build-requirements";
    /// The key in [`Self::pins`] of torch and its dependencies.
    pub const TORCH: &str = "torch";

    /// Describes the build in messages. Two entries with the same title are for the same build.
    pub fn title(&self) -> String {
        let mut details = vec![self.python.clone(), self.accelerator.clone()];
        if let Some(cross_target) = &self.cross_target {
            details.push(cross_target.clone());
        }
        if let Some(torch) = &self.torch {
            details.push(format!("torch {torch}"));
        }
        if let Some(manylinux) = self.manylinux {
            details.push(format!("manylinux_{manylinux}"));
        }
        format!("{} for {}", self.project, details.join(", "))
    }

    /// Every fix that the build starts with.
    pub fn all_fixes(&self) -> Vec<Fix> {
        let libraries = self.libraries.iter().cloned().map(Change::CudaLibrary);
        libraries.map(|change| Fix::new("the lock file lists it", change)).chain(self.fixes.clone()).collect()
    }

    fn matches_platform(&self, python: &Python, settings: &Settings) -> bool {
        let cross_target = match &settings.target {
            Some(target) if target.value != python.machine => Some(format!("linux-{}", target.value)),
            _ => None,
        };
        self.python == python.abi
            && self.manylinux == settings.manylinux_for(python)
            && self.cross_target == cross_target
    }

    fn matches_accelerator(&self, settings: &Settings) -> bool {
        let Some(setting) = &settings.accelerator else { return true };
        let requested = setting.value;
        let locked: AcceleratorRequest = self.accelerator.parse().unwrap_or_default();
        requested.vendor.is_none_or(|vendor| locked.vendor == Some(vendor))
            && requested.version.is_none_or(|version| locked.version == Some(version))
    }

    fn matches_torch(&self, settings: &Settings) -> bool {
        let Some(range) = &settings.torch else { return true };
        let Some(locked) = &self.torch else { return false };
        locked.parse().is_ok_and(|version| range.value.contains(&version))
    }

    fn check(&self) -> Result<(), ParseError> {
        self.accelerator.parse::<AcceleratorRequest>().map_err(ParseError::new)?;
        if !self.pins.contains_key(Self::BUILD_REQUIREMENTS) {
            return Err(ParseError::new(format!(
                "{} has no part `{}`",
                self.title(),
                Self::BUILD_REQUIREMENTS
            )));
        }

        for package in self.pins.values().flat_map(|pins| &pins.packages) {
            if !package.is_well_formed() {
                let name = &package.name;
                return Err(ParseError::new(format!("{name:?} lacks a plain name, version or SHA-256")));
            }
        }
        Ok(())
    }
}

impl LockedPackage {
    fn is_well_formed(&self) -> bool {
        is_plain_word(&self.name)
            && is_plain_word(&self.version)
            && self.build.as_deref().is_none_or(is_plain_word)
            && !self.sha256.is_empty()
            && self.sha256.iter().all(|hash| is_sha256(hash))
    }
}

/// Whether an installer reads `word` as one name or version, and not as an option, a path or a URL.
fn is_plain_word(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && word.chars().all(|character| text::is_package_name_char(character) || "+!".contains(character))
}

fn is_sha256(hash: &str) -> bool {
    hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
}
