//! Environment variables as a value, so that each build can change its own copy.

use std::{collections::BTreeMap, env, ffi::OsString};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, secrets, text};
use serde::{Serialize, Serializer};

/// The variables that hold a list of folders on every operating system.
const SEARCH_PATHS: [&str; 5] =
    ["PATH", "CMAKE_PREFIX_PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "PYTHONPATH"];
/// The further variables that hold a list of folders on Windows.
const MSVC_SEARCH_PATHS: [&str; 4] = ["INCLUDE", "EXTERNAL_INCLUDE", "LIB", "LIBPATH"];

/// The variables that `cargo run` and rustup set for the program that they start.
/// They are removed, because a project whose build runs Cargo would take them for its own settings.
const CARGO_VARIABLES: [&str; 9] = [
    "CARGO",
    "CARGO_BIN_NAME",
    "CARGO_CRATE_NAME",
    "CARGO_PRIMARY_PACKAGE",
    "OUT_DIR",
    "RUSTUP_TOOLCHAIN",
    "RUSTUP_TOOLCHAIN_SOURCE",
    "RUST_RECURSION_COUNT",
    "CARGO_TARGET_TMPDIR",
];
/// The prefixes of further variables that `cargo run` sets.
const CARGO_VARIABLE_PREFIXES: [&str; 3] = ["CARGO_MANIFEST_", "CARGO_PKG_", "CARGO_BIN_EXE_"];

/// A variable with one of these names affects builds, and so is shown by `doctor` and in build records.
const BUILD_VARIABLE_NAMES: [&str; 10] = [
    "CC",
    "CXX",
    "CL",
    "_CL_",
    "MAX_JOBS",
    "BUILD_TARGET",
    "DIST_EXTRA_CONFIG",
    "DEVELOPER_DIR",
    "MACOSX_DEPLOYMENT_TARGET",
    "SDKROOT",
];
/// A variable whose name contains one of these, in upper or lower case, is shown in the same way.
const BUILD_VARIABLE_SUBSTRINGS: [&str; 15] = [
    "ALLOC_CONF",
    "CUDA",
    "NVCC",
    "ROCM",
    "HIP_",
    "GPU_TARGETS",
    "SYCL",
    "XPU",
    "TRITON_",
    "CMAKE_",
    "FLAGS",
    "FORCE_",
    "SKBUILD_",
    "DS_BUILD_",
    "VLLM_USE_",
];

/// A set of environment variables that follows the rules of one operating system.
///
/// Windows ignores the case of names, so there they are stored in upper case, as Python stores them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Env {
    os: Os,
    values: BTreeMap<String, String>,
}

impl Env {
    /// Makes an environment for `os` from pairs of a name and a value.
    pub fn new<N: ToString, V: ToString>(os: Os, variables: impl IntoIterator<Item = (N, V)>) -> Self {
        let mut values = BTreeMap::new();
        for (name, value) in variables {
            values.insert(os.normalize_variable_name(&name.to_string()), value.to_string());
        }
        Self { os, values }
    }

    /// Returns this process's environment, without what `cargo run` added to it.
    pub fn from_process() -> Self {
        let utf8_variables = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let mut process_env = Self::new(Os::CURRENT, utf8_variables);

        let executable = env::current_exe().ok().and_then(|path| Utf8PathBuf::try_from(path).ok());
        process_env.remove_cargo_additions(executable.as_deref().and_then(Utf8Path::parent));
        process_env
    }

    /// Returns the operating system whose rules this environment follows.
    pub fn os(&self) -> Os {
        self.os
    }

    /// Returns a variable's value. A blank value counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_even_if_blank(name).filter(|value| !value.trim().is_empty())
    }

    /// Returns a variable's value, for the few variables where a blank value differs from none.
    pub(crate) fn get_even_if_blank(&self, name: &str) -> Option<&str> {
        self.values.get(&self.os.normalize_variable_name(name)).map(String::as_str)
    }

    /// Sets a variable, replacing any value that it had.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.values.insert(self.os.normalize_variable_name(name), value.to_string());
    }

    /// Unsets a variable.
    pub fn remove(&mut self, name: &str) {
        self.values.remove(&self.os.normalize_variable_name(name));
    }

    /// Iterates over all names and values, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Returns the user's home folder.
    pub fn home(&self) -> Option<&Utf8Path> {
        let name = if self.os == Os::Windows { "USERPROFILE" } else { "HOME" };
        self.get(name).map(Utf8Path::new)
    }

    /// Splits a variable such as PATH into its folders.
    pub fn search_path(&self, name: &str) -> Vec<Utf8PathBuf> {
        let entries = self.get(name).unwrap_or_default().split(self.os.list_separator());
        entries.filter(|entry| !entry.is_empty()).map(Utf8PathBuf::from).collect()
    }

    /// Sets a variable such as PATH to a list of folders. An empty list unsets the variable.
    pub fn set_search_path(&mut self, name: &str, entries: &[Utf8PathBuf]) {
        if entries.is_empty() {
            self.remove(name);
        } else {
            self.set(name, text::join(entries, self.os.list_separator()));
        }
    }

    /// Puts `entries` in front of the folders that a variable such as PATH already has.
    pub fn prepend_search_path(&mut self, name: &str, entries: &[Utf8PathBuf]) {
        self.set_search_path(name, &[entries, &self.search_path(name)].concat());
    }

    /// Removes the unwanted folders from PATH and from the other well-known search paths.
    pub fn remove_search_path_entries(&mut self, is_unwanted: impl Fn(&Utf8Path) -> bool) {
        for name in self.search_path_names() {
            self.remove_entries_from(name, &is_unwanted);
        }
    }

    /// Removes the unwanted folders from the variable `name`. If no folder is unwanted, the value is
    /// left exactly as it was.
    pub(crate) fn remove_entries_from(&mut self, name: &str, is_unwanted: impl Fn(&Utf8Path) -> bool) {
        let mut entries = self.search_path(name);
        let original_count = entries.len();
        entries.retain(|entry| !is_unwanted(entry));
        if entries.len() < original_count {
            self.set_search_path(name, &entries);
        }
    }

    /// Returns every executable called `name` on PATH. If `name` is a path, only that path is checked.
    pub fn which_all(&self, name: &str) -> Vec<Utf8PathBuf> {
        let current_dir = env::current_dir().unwrap_or_default();
        let path_variable = self.get("PATH").unwrap_or_default();
        let Ok(executables) = which::which_in_all(name, Some(path_variable), &current_dir) else {
            return Vec::new();
        };
        executables.filter_map(|path| current_dir.join(path).try_into().ok()).collect()
    }

    /// Returns the first result of [`Self::which_all`].
    pub fn which(&self, name: &str) -> Option<Utf8PathBuf> {
        self.which_all(name).into_iter().next()
    }

    /// Returns the complete environment for a child process.
    ///
    /// An `Env` holds only UTF-8, so this process's variables that are not UTF-8 are added back here.
    pub fn for_child_process(&self) -> Vec<(OsString, OsString)> {
        let non_utf8 =
            env::vars_os().filter(|(name, value)| name.to_str().is_none() || value.to_str().is_none());
        non_utf8.chain(self.iter().map(|(name, value)| (name.into(), value.into()))).collect()
    }

    /// Returns the variables that affect builds and are not secret, which are useful and safe to show.
    pub fn build_variables(&self) -> BTreeMap<&str, &str> {
        self.iter().filter(|(name, _)| self.affects_builds(name) && !secrets::is_secret_name(name)).collect()
    }

    fn affects_builds(&self, name: &str) -> bool {
        let upper_case_name = name.to_uppercase();
        BUILD_VARIABLE_NAMES.contains(&name)
            || self.search_path_names().contains(&name)
            || BUILD_VARIABLE_SUBSTRINGS.iter().any(|substring| upper_case_name.contains(substring))
    }

    fn search_path_names(&self) -> Vec<&'static str> {
        let mut names = SEARCH_PATHS.to_vec();
        if self.os == Os::Windows {
            names.extend(MSVC_SEARCH_PATHS);
        }
        names
    }

    /// Undoes the changes of `cargo run` and rustup, if they started this process from `executable_dir`.
    fn remove_cargo_additions(&mut self, executable_dir: Option<&Utf8Path>) {
        if self.get("CARGO_MANIFEST_DIR").is_none() {
            return;
        }
        self.remove_cargo_library_dirs(executable_dir);

        // Rustup always sets these two. A value other than the default is the user's own, and stays.
        for (name, default_in_home) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            let default = self.home().map(|home| home.join(default_in_home));
            if self.get(name).map(Utf8PathBuf::from) == default {
                self.remove(name);
            }
        }

        self.values.retain(|name, _| !is_set_by_cargo(name));
    }

    /// Removes the folders that Cargo and rustup put on the search path for shared libraries.
    fn remove_cargo_library_dirs(&mut self, executable_dir: Option<&Utf8Path>) {
        let (loader_variable, library_dir_name) = match self.os {
            Os::Linux => ("LD_LIBRARY_PATH", "lib"),
            Os::Macos => ("DYLD_FALLBACK_LIBRARY_PATH", "lib"),
            Os::Windows => ("PATH", "bin"),
        };
        let toolchain_libraries = self.rustup_toolchain_dir().map(|dir| dir.join(library_dir_name));

        let mut entries = self.search_path(loader_variable);
        entries.retain(|entry| {
            let is_in_target_dir = executable_dir.is_some_and(|dir| entry.starts_with(dir));
            let is_in_rustlib = entry.iter().any(|component| component == "rustlib");
            let is_toolchain_dir = Some(entry) == toolchain_libraries.as_ref();
            !(is_in_target_dir || is_in_rustlib || is_toolchain_dir)
        });
        self.set_search_path(loader_variable, &entries);
    }

    /// Returns the Rust toolchain's folder if rustup manages it. A distribution's Cargo does not count,
    /// because its library folder is `/usr/lib`, which the user may have listed.
    fn rustup_toolchain_dir(&self) -> Option<&Utf8Path> {
        // This must be called before `remove_cargo_additions` removes these two variables.
        let (Some(_), Some(cargo)) = (self.get("RUSTUP_HOME"), self.get("CARGO")) else { return None };
        Utf8Path::new(cargo).parent()?.parent()
    }
}

fn is_set_by_cargo(name: &str) -> bool {
    CARGO_VARIABLES.contains(&name) || CARGO_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Writes only [`Env::build_variables`], because people paste `doctor --json` into bug reports.
impl Serialize for Env {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.build_variables().serialize(serializer)
    }
}

/// Collects pairs of a name and a value into an environment for this machine's operating system.
impl<N: ToString, V: ToString> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self::new(Os::CURRENT, variables)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_what_cargo_added_and_keeps_what_the_user_set() {
        let set_by_user = [("HOME", "/home/u"), ("CARGO_HOME", "/opt/cargo"), ("CARGO_BUILD_JOBS", "2")];
        let set_by_cargo = [
            ("CARGO", "/home/u/.rustup/toolchains/t/bin/cargo"),
            ("CARGO_MANIFEST_DIR", "/repo/xtask"),
            ("CARGO_PKG_NAME", "xtask"),
            ("RUSTUP_HOME", "/home/u/.rustup"),
            ("RUSTUP_TOOLCHAIN", "1.95.0"),
            (
                "LD_LIBRARY_PATH",
                "/repo/target/debug/deps:/home/u/.rustup/toolchains/t/lib/rustlib/x/lib:/home/u/.rustup/toolchains/t/lib:/mine",
            ),
        ];
        let mut env = Env::new(Os::Linux, set_by_user.into_iter().chain(set_by_cargo));

        env.remove_cargo_additions(Some("/repo/target/debug".into()));

        let mut expected = Env::new(Os::Linux, set_by_user);
        expected.set("LD_LIBRARY_PATH", "/mine");
        assert_eq!(env, expected);
    }

    #[test]
    fn names_ignore_case_on_windows() {
        let mut env = Env::new(Os::Windows, [("Path", r"C:\a;;C:\b"), ("cuda_path", "x")]);
        env.prepend_search_path("PATH", &[r"D:\c".into()]);
        env.remove("CUDA_Path");
        assert_eq!(Vec::from_iter(env.iter()), [("PATH", r"D:\c;C:\a;C:\b")]);
    }

    #[test]
    fn secrets_are_not_serialized() {
        let env = Env::from_iter([("CUDA_HOME", "/c"), ("CUDA_REPO_TOKEN", "x"), ("PIP_INDEX_URL", "x")]);
        assert_eq!(serde_json::to_string(&env).unwrap(), r#"{"CUDA_HOME":"/c"}"#);
    }
}
