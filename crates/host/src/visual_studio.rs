//! A C++ toolset of Visual Studio, and the environment variables that its compiler needs.
//!
//! A *developer prompt* is a shell in which Visual Studio's `vcvarsall.bat` has already run.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use gpuwheel_model::{Os, Version};
use serde::{Deserialize, Serialize};

use crate::{Env, ProbeError, batch_file::run_batch_file, probe::last_line};

/// The prefixes of the variables in which a developer prompt records its toolset.
const DEVELOPER_PROMPT_PREFIXES: [&str; 9] = [
    "VSCMD_",
    "__VSCMD_",
    "VCTOOLS",
    "VCINSTALLDIR",
    "VSINSTALLDIR",
    "VISUALSTUDIOVERSION",
    "WINDOWSSDK",
    "UCRT",
    "DEVENVDIR",
];

/// One version of the MSVC tools in an installation of Visual Studio or of its Build Tools.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toolset {
    /// The product's name, such as `Visual Studio Build Tools 2022`.
    pub product: String,
    /// The batch file that sets up the toolset's environment.
    pub vcvarsall: Utf8PathBuf,
    /// The toolset's version, such as `14.44.35207`.
    pub version: String,
    /// The argument that tells vcvarsall the host and the target, such as `x64` or `x64_arm64`.
    pub architecture: String,
    /// The oldest CUDA that the toolset's C++ standard library accepts.
    #[serde(default)]
    pub oldest_cuda: Option<Version>,
    /// The variables that vcvarsall changes, or `None` if it has not been run yet.
    /// The map is empty if the user's developer prompt has already set up this toolset.
    #[serde(default)]
    pub environment: Option<BTreeMap<String, String>>,
}

impl Toolset {
    /// Runs vcvarsall, which takes seconds, and returns the variables that it changes in `env`.
    pub fn load(&self, env: &Env) -> Result<BTreeMap<String, String>, ProbeError> {
        // The version goes on cmd's command line, so it must not hold anything that cmd interprets.
        if !self.version.chars().all(|c| c.is_ascii_digit() || c == '.') {
            return Err(ProbeError::new(format!("`{}` is not a toolset's version", self.version)));
        }

        let mut clean_env = without_developer_prompt(env);
        clean_env.set("VSCMD_SKIP_SENDTELEMETRY", "1");
        let version_arg = format!("-vcvars_ver={}", self.version);
        let output = run_batch_file(&self.vcvarsall, &[&self.architecture, &version_arg], &clean_env)?;

        if output.env.get("VCToolsVersion") != Some(&self.version) {
            let first_error = output.messages.lines().find(|line| line.contains("[ERROR"));
            let reason = first_error.or(last_line(&output.messages)).unwrap_or("it gave no reason");
            return Err(ProbeError::new(reason.trim()));
        }
        if output.env.get("WindowsSdkDir").is_none() {
            return Err(ProbeError::new("it found no Windows SDK"));
        }
        Ok(changed_variables(env, &clean_env, &output.env))
    }
}

/// Returns the variables of `loaded_env` that differ from `user_env`. vcvarsall was started with `clean_env`.
fn changed_variables(user_env: &Env, clean_env: &Env, loaded_env: &Env) -> BTreeMap<String, String> {
    // The loaded variables were read line by line from cmd's `set`. A value with several lines therefore
    // seems to be cut short, and its later lines may look like variables. Neither is a real change.
    let multi_line_values: String =
        clean_env.iter().map(|(_, value)| value).filter(|value| value.contains('\n')).collect();
    let multi_line_values = multi_line_values.to_ascii_uppercase();

    let mut changes = BTreeMap::new();
    for (name, value) in loaded_env.iter() {
        let user_value = user_env.get(name);
        let is_unchanged = user_value == Some(value);
        let is_internal = ["", "PROMPT"].contains(&name) || name.starts_with("__VSCMD_");
        let is_cut_short = user_value.is_some_and(|user_value| user_value.contains('\n'));
        let is_line_of_another_value = multi_line_values.contains(&format!("\n{name}="));
        if !(is_unchanged || is_internal || is_cut_short || is_line_of_another_value) {
            changes.insert(name.to_owned(), value.to_owned());
        }
    }
    changes
}

/// Removes the folders and variables of the user's developer prompt, which may be for another toolset.
/// vcvarsall only adds to the environment, so it would leave them in place.
fn without_developer_prompt(env: &Env) -> Env {
    let mut clean_env = env.clone();
    let Some(visual_studio_dir) = env.get("VSINSTALLDIR") else {
        return clean_env;
    };

    let windows_sdk_dir = env.get("WindowsSdkDir");
    clean_env.remove_search_path_entries(|entry| {
        Os::Windows.is_within(entry, visual_studio_dir)
            || windows_sdk_dir.is_some_and(|dir| Os::Windows.is_within(entry, dir))
    });

    for (name, _) in env.iter() {
        if DEVELOPER_PROMPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            clean_env.remove(name);
        }
    }
    clean_env
}
