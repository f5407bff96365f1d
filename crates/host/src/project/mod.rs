//! What a project's files say about how it builds. None of its code is run.

mod arch_lists;
mod checkout;
mod setup_py;
mod signs;
mod sources;
mod switches;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Cause, Failure, Markers, Vendor, fingerprint, text};
use serde::{Deserialize, Serialize};

pub use checkout::{CmakeCache, EmptySubmodule};
pub use sources::Sources;
pub use switches::vendor_of_switch;

use crate::{plain_path, read_text, read_toml};

/// On Windows an object's path may be the build folder's and its source's together. Shorter projects
/// keep their own name, since some scripts trip over a folder that has two.
const LONGEST_SOURCE_PATH: usize = 180;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Project {
    pub root: Utf8PathBuf,
    /// The same folder as the backend is told it.
    pub build_root: Utf8PathBuf,
    /// Normalised; the folder's name when no file states one.
    pub name: String,
    /// The same, but never the folder's, so that it is the same in every checkout.
    pub lasting_name: String,
    /// Where its files state it, and not its backend.
    pub version: Option<String>,
    /// What it needs at run time, as far as `pyproject.toml` says.
    pub dependencies: Vec<String>,
    pub requires_python: Option<String>,
    pub backend: String,
    pub backend_path: Vec<String>,
    /// Declared build requirements, and those that `setup.py` imports without declaring.
    pub requires: Vec<String>,
    /// Whether it compiles against torch.
    pub uses_torch: bool,
    pub uses_cmake: bool,
    /// Whether scikit-build-core is told to keep its build folder between builds.
    pub keeps_build_dir: bool,
    /// Whether it turns Ninja off, and so compiles one file at a time.
    pub compiles_serially: bool,
    /// Variables that its `setup.py` reads to force a GPU build from source.
    pub switch_variables: BTreeMap<String, String>,
    /// Others that may do so, to suggest when a wheel has no device code.
    pub possible_switches: BTreeSet<String>,
    /// Whether its `setup.py` looks for GPUs through `torch.cuda` or `torch.xpu`.
    pub asks_torch_for_gpus: bool,
    /// CMake options that turn a GPU build on.
    pub cmake_switches: BTreeSet<String>,
    /// Whether it is an unpacked sdist, whose maker chose what to leave out.
    pub is_sdist: bool,
    pub cmake_caches: Vec<CmakeCache>,
    /// The CUDA architectures that its build files name, with the variable that each list is for.
    pub default_archs: Vec<(String, String)>,
    pub sources: Sources,
    /// What its files require on any machine.
    #[serde(skip)]
    pub declared: Declared,
}

#[derive(Clone, Debug, Default)]
pub struct Declared {
    requires: Vec<String>,
    dependencies: Vec<String>,
    /// Whether its build files use torch, whatever they require.
    names_torch: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct PyProject {
    build_system: Option<BuildSystem>,
    project: Metadata,
    tool: toml::Table,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildSystem {
    requires: Vec<String>,
    build_backend: Option<String>,
    backend_path: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Metadata {
    name: Option<String>,
    version: Option<String>,
    dependencies: Vec<String>,
    requires_python: Option<String>,
}

impl Project {
    /// False for the default value, which stands in when a task runs without a project.
    pub fn exists(&self) -> bool {
        !self.backend.is_empty()
    }

    /// Keeps the requirements whose markers hold on one machine.
    pub fn apply_markers(&mut self, markers: &Markers) {
        let admitted = |all: &[String]| all.iter().filter(|it| markers.admit(it)).cloned().collect();
        self.requires = admitted(&self.declared.requires);
        self.dependencies = admitted(&self.declared.dependencies);
        // A script may import torch only on the systems for which it requires it.
        let is_for_other_machines =
            requires_torch(&self.declared.requires) && !requires_torch(&self.requires);
        self.uses_torch =
            requires_torch(&self.requires) || self.declared.names_torch && !is_for_other_machines;
    }

    /// Adds what supplies a module that the build imports. Returns whether that changed anything.
    pub fn require_module(&mut self, module: &str) -> bool {
        if module == "torch" {
            return !std::mem::replace(&mut self.uses_torch, true);
        }
        let suppliers = setup_py::undeclared_requirements(&[module].into(), &self.requires);
        self.requires.extend_from_slice(&suppliers);
        !suppliers.is_empty()
    }

    pub fn is_at(dir: &Utf8Path) -> bool {
        dir.join("pyproject.toml").is_file() || dir.join("setup.py").is_file()
    }

    pub fn read(root: &Utf8Path) -> Result<Self> {
        if !Self::is_at(root) {
            let message = format!("{root} is not a Python project: it has no pyproject.toml or setup.py");
            bail!(Failure::new(
                Cause::BadInput,
                message,
                "Name a project's folder, an sdist, a git URL or a requirement."
            ));
        }
        let pyproject: PyProject = read_toml(&root.join("pyproject.toml"))?;
        let setup = read_text(&root.join("setup.py"))?;
        let cmake = read_text(&root.join("CMakeLists.txt"))?;
        let metadata = read_text(&root.join("PKG-INFO"))? + &read_text(&root.join("setup.cfg"))?;

        // PEP 517 and 518 give a project without these entries setuptools' legacy backend.
        let build_system = pyproject.build_system.unwrap_or_else(|| BuildSystem {
            requires: vec!["setuptools".to_owned()],
            ..BuildSystem::default()
        });
        let backend =
            build_system.build_backend.unwrap_or_else(|| "setuptools.build_meta:__legacy__".to_owned());
        let mut requires = build_system.requires;
        let imports = setup_py::imports(&setup);
        if backend.starts_with("setuptools") {
            requires.extend(setup_py::undeclared_requirements(&imports, &requires));
        }
        let sources = Sources::scan(root)?;
        let names_torch = imports.contains("torch") || cmake.contains("find_package(Torch");
        let name =
            pyproject.project.name.or_else(|| field(&metadata, "name")).or_else(|| setup_py::name(&setup));
        Ok(Self {
            root: root.to_owned(),
            build_root: match root.as_str().len() + sources.longest_path {
                ..=LONGEST_SOURCE_PATH => root.to_owned(),
                _ => plain_path(root),
            },
            name: text::normalize_name(name.as_deref().or(root.file_name()).unwrap_or_default()),
            lasting_name: name.as_deref().map_or_else(
                || format!("unnamed-{}", fingerprint(&(&setup, &cmake, &backend))),
                text::normalize_name,
            ),
            version: pyproject
                .project
                .version
                .or(read_text(&root.join("version.txt"))?.split_whitespace().next().map(str::to_owned)),
            declared: Declared {
                requires: requires.clone(),
                dependencies: pyproject.project.dependencies.clone(),
                names_torch,
            },
            dependencies: pyproject.project.dependencies,
            requires_python: pyproject
                .project
                .requires_python
                .or_else(|| field(&metadata, "requires-python")),
            uses_torch: requires_torch(&requires) || names_torch,
            uses_cmake: sources.has_cmake_lists() || backend.starts_with("scikit_build"),
            keeps_build_dir: pyproject
                .tool
                .get("scikit-build")
                .is_some_and(|table| table.get("build-dir").is_some()),
            compiles_serially: setup.replace(' ', "").contains("use_ninja=False"),
            switch_variables: switches::variables(&setup),
            possible_switches: switches::possible_variables(&setup),
            cmake_switches: [Vendor::Cuda, Vendor::Rocm, Vendor::Xpu, Vendor::Metal]
                .into_iter()
                .flat_map(|vendor| sources.cmake_switches(root, vendor))
                .collect(),
            asks_torch_for_gpus: ["torch.cuda.", "torch.xpu."].iter().any(|it| setup.contains(it)),
            is_sdist: root.join("PKG-INFO").is_file(),
            default_archs: [&setup, &cmake].into_iter().flat_map(|it| arch_lists::find(it)).collect(),
            cmake_caches: checkout::cmake_caches(root),
            backend,
            backend_path: build_system.backend_path,
            requires,
            sources,
        })
    }
}

fn requires_torch(requirements: &[String]) -> bool {
    requirements.iter().any(|requirement| text::split_requirement(requirement).0 == "torch")
}

/// The first `Name: x` or `name = x` line for `key`.
fn field(metadata: &str, key: &str) -> Option<String> {
    let mut fields = metadata.lines().filter_map(|line| line.split_once([':', '=']));
    fields
        .find(|(name, _)| name.trim_end().eq_ignore_ascii_case(key))
        .map(|(_, value)| value.trim().to_owned())
}

#[cfg(test)]
mod tests;
