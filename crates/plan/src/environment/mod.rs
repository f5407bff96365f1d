//! The environment variables and backend `config_settings` of a build.
//!
//! Each build system reads its own variables, so one decision is usually written to several of them.

mod fixes;
mod job_counts;
mod switches;
mod view_variables;

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
pub(crate) use fixes::cmake_presets;
use gpuwheel_model::{Os, fingerprint, text};
pub use job_counts::JOB_VARIABLES;

use crate::{
    builder::PlanBuilder,
    env_changes::{EnvChange, EnvChanges},
    windows,
};

const CMAKE_LAUNCHER_VARIABLES: [&str; 3] =
    ["CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CUDA_COMPILER_LAUNCHER"];

/// What the plan has set so far.
pub(crate) struct Environment {
    os: Os,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) config_settings: BTreeMap<String, Vec<String>>,
}

impl Environment {
    /// Starts with the user's `--env`, `--config-setting` and compiler flag variables.
    pub(crate) fn from_user_settings(builder: &PlanBuilder) -> Self {
        let mut environment = Self {
            os: builder.os(),
            variables: BTreeMap::new(),
            config_settings: builder.settings.config_settings.clone(),
        };
        environment.set_all(builder.settings.env.clone());

        // The build would inherit these anyway. They are copied so that they count in the fingerprint.
        for (name, value) in builder.compiler_flag_variables() {
            if let Some(value) = value {
                environment.set(name, value);
            }
        }
        environment
    }

    /// Lets every build system find the packages that are installed under `root`.
    pub(crate) fn add_install_prefix(&mut self, builder: &mut PlanBuilder, root: &Utf8Path) {
        let is_windows = self.os == Os::Windows;
        let search_paths = [
            ("CMAKE_PREFIX_PATH", root.to_owned()),
            ("PKG_CONFIG_PATH", self.os.join(root, "lib/pkgconfig")),
            (if is_windows { "INCLUDE" } else { "CPATH" }, self.os.join(root, "include")),
            (if is_windows { "LIB" } else { "LIBRARY_PATH" }, self.os.join(root, "lib")),
            ("PATH", self.os.join(root, "bin")),
        ];
        for (name, dir) in search_paths {
            self.prepend(builder, name, vec![dir]);
            // Treat the result as the user's value, so that later steps add to it and do not replace it.
            builder.variable_overrides.set(name, &self.variables[name]);
        }

        // PATH holds the user's own folders, which must not force a rebuild by changing the fingerprint.
        // `use_view` sets it again.
        self.variables.remove("PATH");
    }

    /// A hash of everything that is set so far, except the job count, which does not affect the objects.
    pub(crate) fn fingerprint(&self) -> String {
        let variables: Vec<_> = self.variables.iter().filter(|(name, _)| *name != "MAX_JOBS").collect();
        fingerprint(&(variables, &self.config_settings))
    }

    /// The user's variables that would make the build bypass the view or download prebuilt binaries.
    pub(crate) fn variables_to_unset(&self, builder: &PlanBuilder) -> Vec<String> {
        let mut names = CMAKE_LAUNCHER_VARIABLES.to_vec();
        names.extend(builder.variables_to_unset.iter().map(String::as_str));
        names.extend(["NVCC_CCBIN", "NVCC"]);
        if self.os == Os::Windows {
            names.extend(windows::VARIABLES_TO_UNSET);
        }

        names.retain(|name| builder.host.env.get(name).is_some() && !self.variables.contains_key(*name));
        names.into_iter().map(str::to_owned).collect()
    }

    /// Applies `changes` in their order.
    pub(crate) fn apply(&mut self, builder: &PlanBuilder, changes: EnvChanges) {
        for change in changes.in_order {
            match change {
                EnvChange::Set { name, value } => self.set(&name, value),
                EnvChange::Prepend { name, dirs } => self.prepend(builder, &name, dirs),
                EnvChange::InsertBeforeUserEntries { name, dirs } => {
                    self.insert_before_user_entries(builder, &name, dirs);
                }
            }
        }
    }

    pub(crate) fn set_all(&mut self, variables: BTreeMap<String, String>) {
        for (name, value) in variables {
            self.set(&name, value);
        }
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        // Windows ignores letter case in names, so remove any other spelling of this one.
        let key = self.os.normalize_variable_name(name);
        self.variables.retain(|existing, _| self.os.normalize_variable_name(existing) != key);
        self.variables.insert(name.to_owned(), value.to_string());
    }

    /// Sets the search path `name` to `dirs`, followed by those of the user's entries that are not in `dirs`.
    fn prepend(&mut self, builder: &PlanBuilder, name: &str, dirs: Vec<Utf8PathBuf>) {
        let mut entries = dirs.clone();
        for user_entry in self.split_search_path(builder.user_variable(name)) {
            if !dirs.iter().any(|dir| self.os.is_same_path(dir, &user_entry)) {
                entries.push(user_entry);
            }
        }
        self.set(name, text::join(entries, self.os.list_separator()));
    }

    /// Adds `dirs` to the search path `name`, after the entries that the plan added and before the user's.
    fn insert_before_user_entries(&mut self, builder: &PlanBuilder, name: &str, dirs: Vec<Utf8PathBuf>) {
        let user_entries = self.split_search_path(builder.user_variable(name));
        let mut added_entries = self.split_search_path(self.variables.get(name).map(String::as_str));
        added_entries.retain(|entry| !user_entries.contains(entry));

        for dir in dirs {
            if !added_entries.contains(&dir) {
                added_entries.push(dir);
            }
        }
        self.prepend(builder, name, added_entries);
    }

    fn split_search_path(&self, value: Option<&str>) -> Vec<Utf8PathBuf> {
        match value {
            Some(value) => value.split(self.os.list_separator()).map(Utf8PathBuf::from).collect(),
            None => Vec::new(),
        }
    }
}
