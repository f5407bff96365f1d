//! A project that is ready for one attempt.

use std::path::PathBuf;

use camino::Utf8Path;
use gpuwheel_config::Settings;
use gpuwheel_host::{Env, project::Project};
use gpuwheel_model::{
    Change, LibraryNames, Manylinux, Result, dependencies::Dependency, paths::tool_safe_temp_dir,
};
use gpuwheel_plan::Plan;
use gpuwheel_wheel::Inspection;

use crate::{context::Context, workspace::Workspace};

/// A plan whose tools are all fetched, with what it was made from. Nothing in it changes during an attempt.
pub(crate) struct PreparedBuild<'a> {
    pub(crate) context: &'a Context,
    pub(crate) workspace: &'a Workspace<'a>,
    pub(crate) settings: &'a Settings,
    pub(crate) project: &'a Project,
    pub(crate) plan: Plan,
}

impl<'a> PreparedBuild<'a> {
    pub(crate) fn new(workspace: &'a Workspace<'a>, plan: Plan) -> Self {
        Self {
            context: workspace.context(),
            workspace,
            settings: workspace.settings(),
            project: workspace.project(),
            plan,
        }
    }

    /// The user's environment with the plan applied.
    pub(crate) fn env(&self) -> Env {
        self.workspace.env_for(&self.plan)
    }

    /// Reads a wheel. Its binaries are unpacked where the plan found room for temporary files.
    pub(crate) fn inspect(&self, wheel: &Utf8Path) -> Result<Inspection> {
        gpuwheel_wheel::inspect_using(wheel, &self.temporary_dir())
    }

    pub(crate) fn temporary_dir(&self) -> PathBuf {
        self.plan.temporary_dir.as_ref().map_or_else(tool_safe_temp_dir, PathBuf::from)
    }

    /// The manylinux tag that the build is compiled for.
    pub(crate) fn manylinux(&self) -> Option<Manylinux> {
        self.settings.manylinux_for(&self.plan.python)
    }

    /// The libraries that the wheel's users install themselves.
    pub(crate) fn excluded_libraries(&self) -> LibraryNames {
        let mut libraries = self.settings.excluded_libraries(&self.project.name);
        libraries
            .0
            .extend(self.run_time_dependencies().flat_map(|dependency| dependency.run_time_links.clone()));
        libraries
    }

    /// The Python packages that fixes fetched, and whose libraries the wheel needs when it runs.
    pub(crate) fn run_time_dependencies(&self) -> impl Iterator<Item = &'static Dependency> {
        let fetched = self.workspace.fixes().iter().filter_map(|fix| match &fix.change {
            Change::Dependency(name) => Dependency::by_name(name),
            _ => None,
        });
        fetched.filter(|dependency| !dependency.run_time_links.is_empty())
    }
}
