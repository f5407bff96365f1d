//! An environment as a value, so that each build owns its own.

use std::{collections::BTreeMap, env, ffi::OsString};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::secrets;
use gpuwheel_model::{Os, text};
use serde::{Serialize, Serializer};

/// On Windows the names are kept in capitals, as Python keeps them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables {
    os: Os,
    values: BTreeMap<String, String>,
}

const SEARCH_PATHS: [&str; 5] =
    ["PATH", "CMAKE_PREFIX_PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "PYTHONPATH"];
const MSVC_SEARCH_PATHS: [&str; 4] = ["INCLUDE", "EXTERNAL_INCLUDE", "LIB", "LIBPATH"];

/// What `cargo run` and rustup add. A build that runs Cargo would take them for its own.
const FROM_CARGO: [&str; 9] = [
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

impl Variables {
    pub fn on<N: ToString, V: ToString>(os: Os, pairs: impl IntoIterator<Item = (N, V)>) -> Self {
        let pairs =
            pairs.into_iter().map(|(name, value)| (os.variable_key(&name.to_string()), value.to_string()));
        Self { os, values: pairs.collect() }
    }

    pub fn os(&self) -> Os {
        self.os
    }

    /// This process's environment, as it was before Cargo added to it.
    pub fn of_process() -> Self {
        let pairs = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let mut variables = Self::on(Os::THIS, pairs);
        let program = env::current_exe().ok().and_then(|path| Utf8PathBuf::try_from(path).ok());
        variables.undo_cargo(program.as_deref().and_then(Utf8Path::parent));
        variables
    }

    fn undo_cargo(&mut self, program_dir: Option<&Utf8Path>) {
        if self.get("CARGO_MANIFEST_DIR").is_none() {
            return;
        }
        let toolchain = self.get("CARGO").and_then(|cargo| Utf8Path::new(cargo).ancestors().nth(2));
        // Rustup adds its toolchain's `lib`; a distribution's Cargo shares `/usr/lib` with the user.
        let (loader_path, lib) = match self.os {
            Os::Linux => ("LD_LIBRARY_PATH", "lib"),
            Os::Macos => ("DYLD_FALLBACK_LIBRARY_PATH", "lib"),
            Os::Windows => ("PATH", "bin"),
        };
        let toolchain_lib = toolchain.filter(|_| self.get("RUSTUP_HOME").is_some()).map(|dir| dir.join(lib));
        let mut libraries = self.search_path(loader_path);
        libraries.retain(|entry| {
            let in_target = program_dir.is_some_and(|dir| entry.starts_with(dir));
            !(in_target
                || entry.iter().any(|part| part == "rustlib")
                || Some(entry) == toolchain_lib.as_ref())
        });
        self.set_search_path(loader_path, &libraries);
        for (name, default) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            if self.get(name).map(Utf8PathBuf::from) == self.home().map(|home| home.join(default)) {
                self.remove(name);
            }
        }
        let prefixes = ["CARGO_MANIFEST_", "CARGO_PKG_", "CARGO_BIN_EXE_"];
        self.values.retain(|name, _| {
            !FROM_CARGO.contains(&name.as_str()) && !prefixes.iter().any(|it| name.starts_with(it))
        });
    }

    /// The value, where an empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values
            .get(&self.os.variable_key(name))
            .map(String::as_str)
            .filter(|value| !value.trim().is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.values.insert(self.os.variable_key(name), value.to_string());
    }

    pub fn remove(&mut self, name: &str) {
        self.values.remove(&self.os.variable_key(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn home(&self) -> Option<&Utf8Path> {
        self.get(if self.os == Os::Windows { "USERPROFILE" } else { "HOME" }).map(Utf8Path::new)
    }

    pub fn search_path(&self, name: &str) -> Vec<Utf8PathBuf> {
        let entries = self.get(name).unwrap_or_default().split(self.os.list_separator());
        entries.filter(|entry| !entry.is_empty()).map(Utf8PathBuf::from).collect()
    }

    pub fn set_search_path(&mut self, name: &str, entries: &[Utf8PathBuf]) {
        match entries {
            [] => self.remove(name),
            _ => self.set(name, text::join(entries, self.os.list_separator())),
        }
    }

    pub fn prepend(&mut self, name: &str, entries: &[Utf8PathBuf]) {
        self.set_search_path(name, &[entries, &self.search_path(name)].concat());
    }

    pub fn drop_search_paths(&mut self, unwanted: impl Fn(&Utf8Path) -> bool) {
        for name in self.search_paths() {
            let (dropped, kept): (Vec<_>, Vec<_>) =
                self.search_path(name).into_iter().partition(|it| unwanted(it));
            if !dropped.is_empty() {
                self.set_search_path(name, &kept);
            }
        }
    }

    fn search_paths(&self) -> Vec<&'static str> {
        SEARCH_PATHS
            .into_iter()
            .chain(MSVC_SEARCH_PATHS.into_iter().filter(|_| self.os == Os::Windows))
            .collect()
    }

    /// Every executable called `name` on PATH, or the one at that path.
    pub fn which_all(&self, name: &str) -> Vec<Utf8PathBuf> {
        let here = env::current_dir().unwrap_or_default();
        let found = which::which_in_all(name, Some(self.get("PATH").unwrap_or_default()), &here)
            .into_iter()
            .flatten();
        found.filter_map(|path| here.join(path).try_into().ok()).collect()
    }

    pub fn which(&self, name: &str) -> Option<Utf8PathBuf> {
        self.which_all(name).into_iter().next()
    }

    /// The whole environment for a child, with this process's variables that are not UTF-8.
    pub fn for_child(&self) -> Vec<(OsString, OsString)> {
        let opaque =
            env::vars_os().filter(|(name, value)| name.to_str().is_none() || value.to_str().is_none());
        opaque.chain(self.iter().map(|(name, value)| (name.into(), value.into()))).collect()
    }

    /// The variables that steer builds, and so are safe and useful to show.
    pub fn steering(&self) -> BTreeMap<&str, &str> {
        const WHOLE: [&str; 10] = [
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
        const PARTS: [&str; 15] = [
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
        let has = |name: &str, parts: &[&str]| parts.iter().any(|part| name.to_uppercase().contains(part));
        let steers =
            |name: &str| WHOLE.contains(&name) || self.search_paths().contains(&name) || has(name, &PARTS);
        self.iter().filter(|(name, _)| steers(name) && !secrets::is_secret_name(name)).collect()
    }
}

/// People paste `doctor --json` into bug reports, so only the steering variables are written.
impl Serialize for Variables {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.steering().serialize(serializer)
    }
}

impl<N: ToString, V: ToString> FromIterator<(N, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self::on(Os::THIS, pairs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargos_additions_go_and_the_users_settings_stay() {
        let users = [("HOME", "/home/u"), ("CARGO_HOME", "/opt/cargo"), ("CARGO_BUILD_JOBS", "2")];
        let cargos = [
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
        let mut variables = Variables::on(Os::Linux, users.into_iter().chain(cargos));
        variables.undo_cargo(Some("/repo/target/debug".into()));
        assert_eq!(
            variables,
            Variables::on(Os::Linux, users.into_iter().chain([("LD_LIBRARY_PATH", "/mine")]))
        );
    }

    #[test]
    fn windows_names_are_one_variable_in_any_case() {
        let mut variables = Variables::on(Os::Windows, [("Path", r"C:\a;;C:\b"), ("cuda_path", "x")]);
        variables.prepend("PATH", &[r"D:\c".into()]);
        variables.remove("CUDA_Path");
        assert_eq!(Vec::from_iter(variables.iter()), [("PATH", r"D:\c;C:\a;C:\b")]);
    }

    #[test]
    fn secrets_are_never_written() {
        let variables: Variables =
            [("CUDA_HOME", "/c"), ("CUDA_REPO_TOKEN", "x"), ("PIP_INDEX_URL", "x")].into_iter().collect();
        assert_eq!(serde_json::to_string(&variables).unwrap(), r#"{"CUDA_HOME":"/c"}"#);
    }
}
