//! Runs the `vars` scripts of a oneAPI installation to learn which variables they set.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, paths::real_path};

use crate::{Env, ProbeError, batch_file::run_batch_file, probe::last_line, run_probe};

/// The oneAPI components, other than the compiler, that torch and its extensions build with.
const COMPONENTS: [&str; 9] = ["umf", "tcm", "tbb", "pti", "mkl", "dnnl", "mpi", "ccl", "ocloc"];

/// The variables that bash sets by itself. They may point into oneAPI without a script having set them.
const SHELL_VARIABLES: [&str; 3] = ["_", "PWD", "OLDPWD"];

/// What the `vars` scripts add to the environment.
#[derive(Default)]
pub(super) struct ScriptSettings {
    /// The folders that go in front of each search path, by variable.
    pub(super) search_paths: BTreeMap<String, Vec<Utf8PathBuf>>,
    /// The other variables that point into oneAPI.
    pub(super) variables: BTreeMap<String, String>,
}

/// Runs the scripts for the compiler in `compiler_root`, such as `/opt/intel/oneapi/compiler/2025.3`.
///
/// A toolkit from conda or pip has no scripts and needs none, so its settings are empty.
pub(super) fn run_vars_scripts(
    compiler_root: &Utf8Path,
    user_env: &Env,
) -> Result<ScriptSettings, ProbeError> {
    let Some(compiler_script) = find_vars_script(compiler_root) else {
        return Ok(ScriptSettings::default());
    };
    let Some(oneapi_root) = compiler_root.parent().and_then(Utf8Path::parent) else {
        return Ok(ScriptSettings::default());
    };

    // The scripts only add to the environment, so first remove what an earlier run of them left in it.
    let mut env = user_env.clone();
    for (name, _) in user_env.iter() {
        env.remove_entries_from(name, |entry| is_inside_oneapi(entry, oneapi_root));
    }

    let component_scripts =
        COMPONENTS.iter().filter_map(|name| find_vars_script(&oneapi_root.join(name).join("latest")));
    for script in component_scripts.chain([compiler_script]) {
        env = env_after_script(&script, &env)
            .map_err(|error| error.context(&format!("{script} does not work")))?;
    }
    Ok(extract_settings(&env, oneapi_root))
}

fn find_vars_script(component_dir: &Utf8Path) -> Option<Utf8PathBuf> {
    let script = Os::CURRENT.join(component_dir, if cfg!(windows) { "env/vars.bat" } else { "env/vars.sh" });
    if script.is_file() { Some(script) } else { None }
}

fn is_inside_oneapi(path: &Utf8Path, oneapi_root: &Utf8Path) -> bool {
    path.is_absolute() && Os::CURRENT.is_within(real_path(path).as_deref().unwrap_or(path), oneapi_root)
}

/// Picks the variables that point into oneAPI out of a complete environment.
fn extract_settings(env: &Env, oneapi_root: &Utf8Path) -> ScriptSettings {
    let mut settings = ScriptSettings::default();
    for (name, value) in env.iter() {
        if SHELL_VARIABLES.contains(&name) {
            continue;
        }
        let mut oneapi_dirs = env.search_path(name);
        oneapi_dirs.retain(|dir| is_inside_oneapi(dir, oneapi_root));
        if oneapi_dirs.is_empty() {
            continue;
        }

        let is_search_path = name.ends_with("PATH") || ["INCLUDE", "LIB"].contains(&name);
        if is_search_path {
            settings.search_paths.insert(name.to_owned(), oneapi_dirs);
        } else {
            settings.variables.insert(name.to_owned(), value.to_owned());
        }
    }
    settings
}

/// Runs `script` in a shell, and returns that shell's complete environment afterwards.
fn env_after_script(script: &Utf8Path, env: &Env) -> Result<Env, ProbeError> {
    if cfg!(windows) {
        let output = run_batch_file(script, &[], env)?;
        if output.env.get("PATH").is_none() {
            return Err(ProbeError::new(last_line(&output.messages).unwrap_or("it gave no reason")));
        }
        return Ok(output.env);
    }

    let bash = env.which("bash").unwrap_or_else(|| "/bin/bash".into());
    let source_and_list = r#"source "$0" >/dev/null 2>&1; command -p env -0"#;
    let variable_list = run_probe(&bash, &["-c", source_and_list, script.as_str()], env)?;
    Ok(variable_list.split('\0').filter_map(|assignment| assignment.split_once('=')).collect())
}
