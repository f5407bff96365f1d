//! The options, torch and tools for a wheel that is already built.

use anyhow::Result;
use camino::Utf8PathBuf;
use gpuwheel_host::{Stocked, Variables, project::Project, torch::Torch};
use gpuwheel_model::{LibraryNames, Os, text};
use gpuwheel_plan::{
    Need, Pin, Profile, RepairTool,
    config::{Config, torch_versions},
};
use gpuwheel_run::interrupt;
use gpuwheel_wheel::Inspection;

use super::{Session, current_dir, local_config};

/// The current folder's files count only if its project is the one named `name`.
pub(crate) fn config_for_wheel(flags: &[(&str, String)], name: Option<&str>) -> Result<Config> {
    match name.map(is_built_here).transpose()? {
        Some(true) => local_config(flags),
        _ => Ok(Config::resolve(flags, &Variables::of_process(), &[], &current_dir()?)?),
    }
}

/// Whether the current folder's project makes the wheels of this name.
pub(crate) fn is_built_here(name: &str) -> Result<bool> {
    let is_renamed_to =
        |config: Config| config.renaming.name.is_some_and(|it| text::normalize_name(&it) == name);
    Ok(Project::read(&current_dir()?)
        .is_ok_and(|it| it.name == name || local_config(&[]).is_ok_and(is_renamed_to)))
}

/// The libraries that the users of the project `name` provide.
pub(crate) fn excluded(config: &Config, name: &str) -> LibraryNames {
    LibraryNames([&config.publishing.exclude.0[..], &Profile::of(name).exclude].concat())
}

impl Session<'_> {
    /// The torch that the options name. Without one, it is the installed torch if the wheel allows
    /// that, or else the one that the wheel was `built_with`, if the cache still has it.
    pub(crate) fn torch_for(
        &mut self,
        wheel: &Inspection,
        built_with: Option<&str>,
    ) -> Result<Option<Torch>> {
        if wheel.os() != Some(Os::THIS) {
            return Ok(None);
        }
        while self.config.torch.is_some() {
            match self.with_inputs(|inputs| gpuwheel_plan::named_torch(inputs, wheel.cuda_major()))? {
                (torch, None) => return Ok(torch),
                (_, Some(need)) => {
                    interrupt::listen()?;
                    self.check_cache()?;
                    self.fetch(&need)?;
                }
            }
        }
        let range = wheel
            .requirement_on("torch")
            .and_then(|it| torch_versions(it.split(';').next()?.trim_matches([' ', '(', ')'])).ok());
        let is_allowed = |torch: &&Torch| {
            self.config.python.is_some()
                || range
                    .as_ref()
                    .zip(torch.version.parse().ok())
                    .is_none_or(|(range, own)| range.contains(&own))
        };
        let installed = self.host.python.as_ref().and_then(|python| python.torch.as_ref()).filter(is_allowed);
        let private = self.host.provisioned.values().find_map(|stocked| match stocked {
            Stocked::Torch(torch) if Some(torch.version.as_str()) == built_with => Some(torch),
            _ => None,
        });
        Ok(installed.or(private).cloned())
    }

    /// Returns its site folder.
    pub(crate) fn supply_tool(&mut self, tool: RepairTool) -> Result<Utf8PathBuf> {
        self.supply(tool.need(&self.cache, self.provisioner().python()?, self.lock()))
    }

    pub(crate) fn supply(&mut self, need: Need) -> Result<Utf8PathBuf> {
        if !self.host.provisioned.contains_key(need.dir.file_name().unwrap_or_default())
            || !self.provisioner().is_intact(&need.dir)
        {
            self.fetch(&need)?;
        }
        Ok(need.dir)
    }

    /// Notes it in the lock file without fetching it, since most wheels never need it.
    pub(crate) fn pin_tool(&mut self, tool: RepairTool) -> Result<()> {
        let need = tool.need(&self.cache, self.provisioner().python()?, self.lock());
        if let Pin::Lacking(part) = &need.pin { self.pin(part, &need) } else { Ok(()) }
    }
}
