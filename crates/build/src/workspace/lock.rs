//! Holds a workspace to the tools in the lock file, or records its tools for that file.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_config::{Layer, Options, values::Accelerator};
use gpuwheel_host::read_toml_or_empty;
use gpuwheel_model::{AcceleratorRequest, Cause, Failure, Result, digest, text};
use gpuwheel_plan::{
    Download, PinStatus, Plan, RepairTool,
    lock::{LockFile, LockedBuild, LockedTool},
};
use serde::Deserialize;

use super::Workspace;
use crate::folders::current_dir;

const LOCK_AGAIN: &str = "Run `gpuwheel lock` with this build's options.";

pub(super) enum Lock {
    /// `--locked`: anything that this build lacks is refused.
    Enforced(LockedBuild),
    /// The `lock` task: anything that this build lacks is resolved and added to it.
    Recording(LockedBuild),
}

/// Returns `None` if there is no such file.
pub(crate) fn read_lock_file(path: &Utf8Path) -> Result<Option<LockFile>> {
    #[derive(Deserialize)]
    struct Header {
        schema: u32,
    }
    if !path.exists() {
        return Ok(None);
    }
    let Header { schema } = read_toml_or_empty(path)?;
    if schema != LockFile::SCHEMA {
        let message = format!("{path}: schema {schema} is not one that this version reads");
        return Err(Failure::new(Cause::BadConfig, message, "Upgrade gpuwheel."));
    }
    let file: LockFile = read_toml_or_empty(path)?;
    if let Err(problem) = file.check() {
        let remedy = "Restore the file, or remove it and run `gpuwheel lock`.";
        return Err(Failure::new(Cause::BadConfig, format!("{path}: {problem}"), remedy));
    }
    Ok(Some(file))
}

impl Workspace<'_> {
    /// The lock file's entry that this workspace obeys or is recording.
    pub(crate) fn locked_build(&self) -> Option<&LockedBuild> {
        let (Lock::Enforced(build) | Lock::Recording(build)) = self.lock.as_ref()?;
        Some(build)
    }

    pub(crate) fn lock_file_path(&self) -> Result<Utf8PathBuf> {
        if let Some(path) = &self.settings.lock_file {
            return Ok(path.clone());
        }
        // A downloaded project's folder is temporary.
        let dir = self.users_root.clone().map_or_else(current_dir, Ok)?;
        Ok(dir.join(LockFile::NAME))
    }

    pub(super) fn obey_lock_file(&mut self) -> Result<()> {
        let path = self.lock_file_path()?;
        let Some(file) = read_lock_file(&path)? else {
            let message = format!("--locked needs {path}, and there is none");
            return Err(Failure::new(Cause::BadConfig, message, LOCK_AGAIN));
        };
        // Planning reports a missing Python.
        let Some(python) = &self.host.python else { return Ok(()) };
        let Some(build) = file.find_build(&self.project.stable_id, python, &self.settings) else {
            let titles = text::join(file.builds.iter().map(|build| format!("\n  {}", build.title())), "");
            let message = format!("{path} has nothing for these options and {}; it has:{titles}", python.abi);
            return Err(Failure::new(Cause::LockMismatch, message, LOCK_AGAIN));
        };

        if !self.patches.iter().map(|patch| &patch.sha256).eq(&build.patches) {
            let message = format!("{path} was written with other patches than --patch names now");
            return Err(Failure::new(Cause::LockMismatch, message, LOCK_AGAIN));
        }

        let options = Options {
            accelerator: Some(Accelerator(build.accelerator.parse().unwrap_or_default())),
            torch: build.torch.as_ref().and_then(|version| version.parse().ok()),
            ..Options::default()
        };
        self.override_settings(Layer::derived(LockFile::NAME, options))?;
        self.use_locked_fixes(build.all_fixes());
        self.lock = Some(Lock::Enforced(build.clone()));
        Ok(())
    }

    /// Starts to record a lock. Plans then ignore the installed toolkit and torch, so that every machine
    /// fetches the same ones, but they keep the versions that an unlocked build would have used here.
    pub(crate) fn start_recording_lock(&mut self) -> Result<()> {
        const SOURCE: &str = "this machine";
        let plan = self.probe_and_plan()?;
        let is_installed = |path: &Utf8Path| !self.cache.contains(path);

        let mut version = self.settings.accelerator.as_ref().and_then(|setting| setting.value.version);
        let can_fetch_installed_version = plan.accelerator.can_be_provisioned()
            && plan.accelerator.root.as_deref().is_some_and(is_installed);
        if version.is_none() && can_fetch_installed_version {
            version = plan.accelerator.version;
        }
        let accelerator = Accelerator(AcceleratorRequest { vendor: Some(plan.accelerator.vendor), version });
        let installed_torch = plan.torch.filter(|torch| is_installed(&torch.site_dir));
        let torch = installed_torch.and_then(|torch| torch.version.parse().ok());

        self.override_settings(Layer::derived(
            SOURCE,
            Options { accelerator: Some(accelerator), ..Options::default() },
        ))?;
        self.add_default_settings(Layer::derived(SOURCE, Options { torch, ..Options::default() }))?;
        self.lock = Some(Lock::Recording(LockedBuild::default()));
        Ok(())
    }

    /// Adds a repair tool to the lock without fetching it, because most wheels never need it.
    pub(crate) fn pin_repair_tool(&mut self, tool: RepairTool) -> Result<()> {
        let download = self.download_of(tool)?;
        match &download.pin {
            PinStatus::Missing(part) => self.pin(part, &download),
            _ => Ok(()),
        }
    }

    /// Resolves `download` to exact packages, and records them as the lock's `part`.
    pub(super) fn pin(&mut self, part: &str, download: &Download) -> Result<()> {
        if !matches!(self.lock, Some(Lock::Recording(_))) {
            return Err(self.missing_from_lock(part, download));
        }
        let pins = self
            .context
            .step(&format!("Lock {}", download.title), || self.provisioner().resolve_pins(download))?;
        if let Some(Lock::Recording(build)) = &mut self.lock {
            build.pins.insert(part.to_owned(), pins);
        }
        Ok(())
    }

    pub(super) fn missing_from_lock(&self, part: &str, download: &Download) -> Failure {
        let is_toolkit = part.starts_with("cuda") || part.starts_with("oneapi");
        let used_installed_toolkit =
            self.locked_build().is_some_and(|build| build.installed_tools.contains_key("toolkit"));
        let remedy = if is_toolkit && used_installed_toolkit {
            "It was locked with an installed toolkit: name that with --toolkit."
        } else {
            LOCK_AGAIN
        };
        let message = format!("the build needs {}, which the lock file lacks", download.title);
        Failure::new(Cause::LockMismatch, message, remedy)
    }

    /// The version and digest of the plan's toolkit and compiler, if gpuwheel did not fetch them.
    pub(crate) fn installed_tools(&self, plan: &Plan) -> Result<BTreeMap<String, LockedTool>> {
        let mut tools = BTreeMap::new();

        let launcher = &plan.view.launcher;
        let nvcc = launcher.cuda.as_ref().map(|cuda| &cuda.nvcc);
        if let Some(toolkit_path) = nvcc.or(launcher.clang.as_ref().map(|clang| &clang.root))
            && let Some(version) = plan.accelerator.version
            && !self.cache.contains(toolkit_path)
        {
            let digest = self.provisioner().device_compiler_digest(&plan.view)?;
            tools.insert("toolkit".to_owned(), LockedTool { version: version.to_string(), digest });
        }

        if let Some(compiler) = &plan.compiler
            && !self.cache.contains(&compiler.cxx.path)
        {
            let (digests, _) = self.provisioner().host_compiler_digest(&plan.view, self.env_for(plan))?;
            let digest = digest::of_bytes(digests.as_bytes());
            tools.insert("compiler".to_owned(), LockedTool { version: compiler.version.to_string(), digest });
        }
        Ok(tools)
    }

    /// Under `--locked`, refuses an installed toolkit or compiler that is not the locked one.
    pub(super) fn check_installed_tools(&self, plan: &Plan) -> Result<()> {
        let Some(Lock::Enforced(build)) = &self.lock else { return Ok(()) };
        for (name, found) in self.installed_tools(plan)? {
            let locked = match build.installed_tools.get(&name) {
                Some(locked) if *locked == found => continue,
                Some(locked) if locked.version == found.version => "another build of that version",
                Some(locked) => &locked.version,
                None => "one that gpuwheel fetches",
            };
            return Err(Failure::new(
                Cause::LockMismatch,
                format!("the installed {name} is version {}, and the lock file has {locked}", found.version),
                "Use the locked one, or run `gpuwheel lock` again.",
            ));
        }
        Ok(())
    }
}
