//! The finished plan. `gpuwheel plan --json` prints it, so scripts rely on its keys and their order.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use gpuwheel_host::{RejectedCandidate, compiler::Compiler, project::Project, python::Python, torch::Torch};
use gpuwheel_model::{AcceleratorRequest, Failure, Os, Requirement, Target, Vendor, Version};
use serde::Serialize;

use crate::{Download, Jobs, MacTarget, ObjectCache, SampleProgram, Scheduling, View, vendors};

/// Every tool, variable and folder of one build.
#[derive(Debug, Serialize)]
pub struct Plan {
    pub accelerator: Accelerator,
    /// The device code that the wheel will hold, such as `sm_90` and `compute_90`.
    pub archs: Vec<String>,
    /// The platform of a cross build, such as `linux-aarch64`. It is `None` for a native build.
    #[serde(rename = "target", skip_serializing_if = "Option::is_none")]
    pub cross_target: Option<String>,
    /// The GPUs to build for.
    #[serde(skip)]
    pub targets: Vec<Target>,
    pub jobs: Jobs,
    pub scheduling: Scheduling,
    /// It is `None` when compiled objects are not cached.
    pub object_cache: Option<ObjectCache>,
    /// The Macs that the wheel is for. It is `None` on other systems.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub macos: Option<MacTarget>,
    pub python: Python,
    /// The torch to compile against. It is `None` if the project uses none, and until it is downloaded.
    pub torch: Option<Torch>,
    /// The host C++ compiler. It is `None` until it is downloaded.
    pub compiler: Option<Compiler>,
    /// Toolkits and compilers that were not chosen, each with the reason.
    #[serde(rename = "passed_over")]
    pub rejected_candidates: Vec<RejectedCandidate>,
    /// What to download before building, in order. Each download adds facts, so plan again after it.
    #[serde(rename = "provision")]
    pub pending_downloads: Vec<Download>,
    /// The downloads that the build uses and the cache already holds.
    #[serde(skip)]
    pub cached_downloads: Vec<Download>,
    pub view: View,
    /// The program to compile first, to check that the compilers work.
    #[serde(skip)]
    pub sample: SampleProgram,
    /// The folder in which the project's conda-forge packages are installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conda_root: Option<Utf8PathBuf>,
    /// The folder in which the conda-forge packages that fixes fetch are installed.
    #[serde(skip)]
    pub dependency_root: Option<Utf8PathBuf>,
    /// The libraries to build with the project's `CMakeLists.txt` before its backend runs.
    #[serde(skip)]
    pub own_libraries: Vec<String>,
    /// The programs that the backend must not find on PATH.
    #[serde(skip)]
    pub hidden_programs: Vec<String>,
    /// Whether setuptools is made to build everything, including what it takes to be up to date.
    #[serde(skip)]
    pub forces_setuptools: bool,
    /// The project's build requirements, without torch.
    pub build_requires: Vec<Requirement>,
    /// The `config_settings` to pass to the build backend.
    pub config_settings: BTreeMap<String, Vec<String>>,
    /// The GPUs that torch is made to report, for a `setup.py` that cannot be told in any other way.
    pub gpus_for_torch: Vec<String>,
    /// The environment variables to set for the build.
    pub env: BTreeMap<String, String>,
    /// The user's environment variables to remove for the build.
    pub unset: Vec<String>,
    /// Whether the project's profile or the settings say that the project has no kernels.
    pub no_kernels: bool,
    /// For each decision, such as `"archs"`, the option or fact that made it.
    pub origins: BTreeMap<&'static str, String>,
    pub warnings: Vec<String>,
    /// What the user has to fix before the project can be built.
    pub problems: Vec<Failure>,
    /// Where temporary files go when the usual folder is short of space.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temporary_dir: Option<Utf8PathBuf>,
}

impl Plan {
    /// Whether a build by `other` would use the same tools, variables and settings as one by this plan.
    pub fn builds_like(&self, other: &Self) -> bool {
        self.view.id == other.view.id
            && self.download_dirs() == other.download_dirs()
            && self.env == other.env
            && self.own_libraries == other.own_libraries
            && self.hidden_programs == other.hidden_programs
            && self.forces_setuptools == other.forces_setuptools
            && self.build_requires == other.build_requires
            && self.gpus_for_torch == other.gpus_for_torch
    }

    /// The folder in which [`Self::own_libraries`] are built, and in whose `lib` they then are.
    pub fn own_libraries_dir(&self, project: &Project) -> Utf8PathBuf {
        project.root.join(self.view.build_dir()).join("own-libraries")
    }

    /// The folders of the shared libraries that fixes have provided. A wheel that links one needs a copy of it.
    pub fn library_dirs_of_fixes(&self, project: &Project) -> Vec<Utf8PathBuf> {
        let name = if self.view.launcher.os == Os::Windows { "bin" } else { "lib" };
        let mut dirs: Vec<_> = self.dependency_root.iter().map(|root| root.join(name)).collect();
        if !self.own_libraries.is_empty() {
            dirs.push(self.own_libraries_dir(project).join("lib"));
        }
        dirs
    }

    fn download_dirs(&self) -> BTreeSet<&Utf8PathBuf> {
        self.pending_downloads.iter().chain(&self.cached_downloads).map(|download| &download.dir).collect()
    }

    /// The backend's `config_settings` for a build that gpuwheel's scheduler runs.
    ///
    /// Meson takes its job count from these, so the static count is replaced with the offered one.
    pub fn scheduled_config_settings(&self) -> BTreeMap<String, Vec<String>> {
        let mut config_settings = self.config_settings.clone();
        if let Some(compile_args) = config_settings.get_mut("compile-args")
            && let Some(last_arg) = compile_args.last_mut()
            && *last_arg == format!("-j{}", self.jobs.max_jobs)
        {
            *last_arg = format!("-j{}", self.scheduling.offered_jobs);
        }
        config_settings
    }
}

/// The kind of GPU that the build is for, and its toolkit.
#[derive(Clone, Debug, Serialize)]
pub struct Accelerator {
    #[serde(rename = "kind")]
    pub vendor: Vendor,
    /// The toolkit's version. For Metal it is the version of the macOS SDK.
    pub version: Option<Version>,
    /// The folder of the real toolkit, not of the view. For Metal it is Xcode's developer folder.
    pub root: Option<Utf8PathBuf>,
}

impl Accelerator {
    /// Whether gpuwheel can download a toolkit of this version.
    pub fn can_be_provisioned(&self) -> bool {
        self.version.is_some_and(|version| vendors::can_download_toolkit(self.vendor, version))
    }

    /// The accelerator as it is written after the `+` of a version, such as `cu128`.
    pub fn local_part(&self) -> String {
        AcceleratorRequest { vendor: Some(self.vendor), version: self.version }.local_version()
    }
}
