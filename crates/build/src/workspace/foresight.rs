//! Finds the fixes that a project will need by reading its files, before any attempt has failed.

use gpuwheel_host::project::{RemovedApi, vendor_of_switch};
use gpuwheel_model::{Change, Fix, Os, Vendor, Version};
use gpuwheel_plan::Plan;

use super::Workspace;

impl Workspace<'_> {
    /// `plan` is the plan without any fix. The caller drops the fixes that would not change it.
    pub(super) fn foresee_fixes(&self, plan: &Plan) -> Vec<Fix> {
        let mut fixes = self.foresee_modules(plan);
        fixes.extend(self.foresee_version());
        if plan.accelerator.vendor == Vendor::Cpu {
            return fixes;
        }
        fixes.extend(self.foresee_older_tools(plan));
        fixes.extend(self.foresee_switches(plan.accelerator.vendor));

        fixes.extend(self.foresee_other_compiler(plan.accelerator.vendor));

        let hints = &self.project.sources.hints;
        for name in &hints.required_cuda_libraries {
            fixes.push(Fix::new(
                "the project's CMakeLists.txt requires it",
                Change::CudaLibrary(name.clone()),
            ));
        }
        for query in &hints.gpu_queries {
            fixes.push(Fix::new(
                "the project's build asks which GPU this machine has",
                Change::AnswerGpuQuery(*query),
            ));
        }
        for path in &hints.assigned_toolkit_paths {
            fixes.push(Fix::new(
                "a Makefile names that folder, which does not exist",
                Change::ToolkitPath(path.clone()),
            ));
        }
        fixes
    }

    /// A script for several vendors may take the presence of hipcc to mean that the build is for ROCm.
    fn foresee_other_compiler(&self, vendor: Vendor) -> Option<Fix> {
        let code = self.project.scripts.code.replace('\'', "\"");
        let would_switch = code.contains("which(\"hipcc\")") && self.host.env.which("hipcc").is_some();
        let cause = "the build script would take it as a request to build for ROCm";
        (vendor == Vendor::Cuda && would_switch)
            .then(|| Fix::new(cause, Change::HideProgram("hipcc".to_owned())))
    }

    fn foresee_modules(&self, plan: &Plan) -> Vec<Fix> {
        // Some projects list a backport of a module that Python now has itself.
        let stdlib = &plan.python.stdlib;
        let is_in_python =
            |module: &str| stdlib.join(module).exists() || stdlib.join(format!("{module}.py")).exists();

        let mut fixes = Vec::new();
        for module in self.project.scripts.certain_imports.iter().filter(|module| !is_in_python(module)) {
            if let Some(provider) = self.project.undeclared_provider_of(module) {
                let cause = format!("the build script imports {module} without declaring it");
                fixes.push(Fix::new(cause, Change::BuildRequirement(provider)));
            }
        }
        fixes
    }

    /// setuptools-scm takes the version from git, so sources without a `.git` must get it in another way.
    fn foresee_version(&self) -> Option<Fix> {
        let project = &self.project;
        let asks_git = project
            .requires
            .iter()
            .any(|requirement| ["setuptools-scm", "hatch-vcs"].contains(&requirement.name()));
        // A repository that holds the cache has nothing to do with the sources that were unpacked there.
        let is_in_cache = self.cache.contains(&project.root);
        let mut own_dirs =
            project.root.ancestors().take_while(|dir| !is_in_cache || self.cache.contains(dir));
        let has_repository = own_dirs.any(|dir| dir.join(".git").exists() || dir.join(".hg").exists());
        let pyproject = gpuwheel_host::read_text(&project.root.join("pyproject.toml")).unwrap_or_default();
        let has_fallback = [&pyproject, &project.scripts.code]
            .iter()
            .any(|text| text.contains("fallback_version") || text.contains("fallback-version"));
        let is_told =
            self.configured_env().iter().any(|(name, _)| name.starts_with("SETUPTOOLS_SCM_PRETEND_VERSION"));
        let has_version = has_repository || has_fallback || is_told || project.is_sdist;
        if !asks_git || has_version || project.has_archived_version() {
            return None;
        }

        let (version, origin) = match &self.settings.renaming.version {
            Some(version) => (version.to_string(), "--version"),
            None => self.version_from_surroundings()?,
        };
        Some(Fix::new(
            format!("the sources have no .git folder, and {origin} gives their version"),
            Change::Variable { name: "SETUPTOOLS_SCM_PRETEND_VERSION".to_owned(), value: version },
        ))
    }

    /// An archive of a tag unpacks into a folder such as `demo-1.2.0` or `demo-v1.2.0`.
    fn version_from_surroundings(&self) -> Option<(String, &'static str)> {
        let in_folder_name =
            self.project.root.file_name()?.rsplit_once('-').map(|(_, last)| last.trim_start_matches('v'));
        let is_version =
            |text: &&str| Version::find_in(text).is_some() && text.parse::<pep440_rs::Version>().is_ok();
        match self.project.version.as_deref().filter(is_version) {
            Some(version) => Some((version.to_owned(), "one of their files")),
            None => Some((in_folder_name.filter(is_version)?.to_owned(), "their folder's name")),
        }
    }

    fn foresee_older_tools(&self, plan: &Plan) -> Vec<Fix> {
        let hints = &self.project.sources.hints;
        let removal = |api: &RemovedApi, tool: &str| {
            let file = Os::CURRENT.with_forward_slashes(api.file.to_string_lossy().as_ref());
            format!("{file} {}, which {tool} {} no longer allows", api.usage, api.removed_in)
        };
        // The toolkit follows torch, and an older torch is too large a change to make on the date alone.
        if plan.origins.contains_key("torch") {
            let fix_for =
                |api: &RemovedApi| Fix::new(removal(api, "torch"), Change::TorchBelow(api.removed_in));
            return hints.removed_torch_api.iter().map(fix_for).collect();
        }

        let mut fixes = Vec::new();
        // A toolkit has to be fetched anyway, so it may as well be the one that the release was made for.
        let is_fetched = plan.accelerator.root.as_ref().is_some_and(|root| self.cache.contains(root));
        if is_fetched
            && self.is_published()
            && let Some(month) = self.release_month()
        {
            fixes.extend(
                self.cuda_of(month).map(|change| Fix::new(format!("the sources date from {month}"), change)),
            );
        }
        fixes.extend(
            hints
                .removed_cuda_api
                .iter()
                .map(|api| Fix::new(removal(api, "CUDA"), Change::CudaBelow(api.removed_in))),
        );
        fixes
    }

    fn foresee_switches(&self, vendor: Vendor) -> Vec<Fix> {
        const CAUSE: &str = "the project's GPU build is off by default";
        let project = &self.project;
        if gpuwheel_config::Profile::of(&project.name).is_known() {
            return Vec::new();
        }

        // A vague name, such as `USE_GPU`, counts only if no switch names the vendor.
        let mut switches: Vec<_> =
            project.backend_switches.iter().filter(|switch| switch.vendor() == Some(vendor)).collect();
        let has_cmake_switch =
            project.cmake_switches.iter().any(|name| vendor_of_switch(name) == Some(vendor));
        if switches.is_empty() && !has_cmake_switch && vendor == Vendor::Cuda {
            switches = project.backend_switches.iter().filter(|switch| switch.vendor().is_none()).collect();
        }
        let mut changes: Vec<_> = switches
            .iter()
            .map(|switch| Change::ConfigSetting { key: switch.key.clone(), value: switch.value.clone() })
            .collect();

        // The plan passes CMake's switches in CMAKE_ARGS, which only some build scripts read.
        let code = &project.scripts.code;
        let reads_cmake_args = project.backend.starts_with("scikit_build")
            || code.contains("CMAKE_ARGS")
            || code.contains("skbuild");
        let has_any_switch = has_cmake_switch
            || project.switch_variables.keys().any(|name| vendor_of_switch(name) == Some(vendor));
        for name in project.sources.cmake_gpu_options_off(&project.root, vendor) {
            let is_needed = match vendor_of_switch(name) {
                Some(named) => named == vendor && project.cmake_switches.contains(name) && !reads_cmake_args,
                None => vendor == Vendor::Cuda && !has_any_switch,
            };
            if is_needed && switches.is_empty() {
                changes.push(Change::CmakeOption(name.to_owned()));
            }
        }
        if !has_any_switch && vendor == Vendor::Cuda {
            let variables = project.sources.hints.cmake_switch_variables.iter();
            changes.extend(
                variables.map(|(name, value)| Change::Variable { name: name.clone(), value: value.clone() }),
            );
        }
        changes.into_iter().map(|change| Fix::new(CAUSE, change)).collect()
    }
}
