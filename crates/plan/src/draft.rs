//! What the planning steps gather as they go.

use std::{collections::BTreeMap, ops::Deref};

use gpuwheel_host::{Rejected, Stocked, Variables};
use gpuwheel_model::{Os, Version, text};

use crate::{Inputs, Need, Profile, config::Setting};

pub(crate) struct Draft<'a> {
    inputs: &'a Inputs<'a>,
    pub(crate) profile: &'static Profile,
    /// What `--env` and the compiler's own environment put over the user's variables.
    pub(crate) added: Variables,
    pub(crate) needs: Vec<Need>,
    pub(crate) already_fetched: Vec<Need>,
    /// The user's variables that would mislead the build.
    pub(crate) unset: Vec<String>,
    pub(crate) passed_over: Vec<Rejected>,
    pub(crate) origins: BTreeMap<&'static str, String>,
    pub(crate) warnings: Vec<String>,
}

impl<'a> Deref for Draft<'a> {
    type Target = Inputs<'a>;

    fn deref(&self) -> &Inputs<'a> {
        self.inputs
    }
}

impl<'a> Draft<'a> {
    pub(crate) fn new(inputs: &'a Inputs<'a>) -> Self {
        let profile = Profile::of(&inputs.project.name);
        let warnings = inputs.config.warnings.iter().chain(&profile.note).cloned().collect();
        Self {
            inputs,
            profile,
            added: Variables::on(inputs.host.os, &inputs.config.env),
            needs: Vec::new(),
            already_fetched: Vec::new(),
            unset: profile.unset.clone(),
            passed_over: Vec::new(),
            origins: BTreeMap::new(),
            warnings,
        }
    }

    pub(crate) fn os(&self) -> Os {
        self.host.os
    }

    /// The machine that the wheel is for.
    pub(crate) fn machine(&self) -> &'a str {
        self.config.target.as_ref().map_or(&self.inputs.host.machine, |it| it.value)
    }

    pub(crate) fn is_cross(&self) -> bool {
        self.machine() != self.host.machine
    }

    /// The version in `--accelerator`.
    pub(crate) fn stated_version(&self) -> Option<Setting<Version>> {
        let Setting { value, origin } = self.config.accelerator.as_ref()?;
        Some(Setting { value: value.version?, origin: origin.clone() })
    }

    /// Those of `--build-requires` whose markers hold.
    pub(crate) fn added_requirements(&self) -> Vec<String> {
        let mut requirements = self.config.pipeline.build_requires.clone();
        if let Some(python) = self.host.python.as_ref().filter(|_| !requirements.is_empty()) {
            let markers = python.markers(self.os());
            requirements.retain(|it| markers.admit(it));
        }
        requirements
    }

    pub(crate) fn uses_torch(&self) -> bool {
        let is_added = self.added_requirements().iter().any(|it| text::split_requirement(it).0 == "torch");
        self.profile.uses_torch.unwrap_or(self.project.uses_torch) || self.config.torch.is_some() || is_added
    }

    /// A variable as the build would see it: from `--env`, else from the environment.
    pub(crate) fn user_variable(&self, name: &str) -> Option<&str> {
        self.added.get(name).or_else(|| self.host.variables.get(name))
    }

    /// The option that forbids fetching toolkits, if one does.
    pub(crate) fn provisioning_ban(&self) -> Option<&'static str> {
        let offline = self.config.offline.then_some("--offline");
        self.config.no_provision.then_some("--no-provision").or(offline)
    }

    pub(crate) fn stocked(&self, need: &Need) -> Option<&'a Stocked> {
        self.inputs.host.provisioned.get(self.os().split(&need.dir).1)
    }

    /// What the cache holds for `need`; when it holds nothing, the need joins the plan.
    pub(crate) fn require(&mut self, need: Need) -> Option<&'a Stocked> {
        let stocked = self.stocked(&need);
        if stocked.is_none() {
            self.needs.push(need);
        } else {
            self.already_fetched.push(need);
        }
        stocked
    }

    pub(crate) fn came_from(&mut self, value: &'static str, origin: impl Into<String>) {
        self.origins.insert(value, origin.into());
    }
}
