//! Builds and compares paths and variable names by the rules of a given operating system.
//!
//! The standard library knows only the rules of the system that it runs on, but a build plan may be for
//! another system.

use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

/// An operating system. The default is the one that gpuwheel runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    Windows,
    Macos,
}

impl Default for Os {
    fn default() -> Self {
        Self::CURRENT
    }
}

impl fmt::Display for Os {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Linux => "Linux",
            Self::Windows => "Windows",
            Self::Macos => "macOS",
        })
    }
}

impl Os {
    /// The system that gpuwheel runs on.
    pub const CURRENT: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::Macos
    } else {
        Self::Linux
    };

    /// Appends `relative`, which is written with forward slashes, to `base`.
    pub fn join(self, base: impl AsRef<Utf8Path>, relative: &str) -> Utf8PathBuf {
        let base = base.as_ref().as_str().trim_end_matches(self.path_separators());
        self.with_native_separators(&format!("{base}/{relative}"))
    }

    /// Returns the path of the program `relative` under `base`, with `.exe` added on Windows.
    pub fn program(self, base: impl AsRef<Utf8Path>, relative: &str) -> Utf8PathBuf {
        let extension = if self == Self::Windows { ".exe" } else { "" };
        self.join(base, &format!("{relative}{extension}"))
    }

    /// Returns `path` with this system's own separator between its components.
    pub fn with_native_separators(self, path: &str) -> Utf8PathBuf {
        if self == Self::Windows { path.replace('/', "\\").into() } else { path.into() }
    }

    /// Returns `path` with forward slashes, for programs that treat a backslash as an escape.
    pub fn with_forward_slashes(self, path: impl AsRef<Utf8Path>) -> String {
        path.as_ref().as_str().replace(self.path_separators(), "/")
    }

    /// Splits `path` into its parent folder and its file name.
    pub fn split_file_name(self, path: &Utf8Path) -> (&Utf8Path, &str) {
        let (dir, name) = path.as_str().rsplit_once(self.path_separators()).unwrap_or(("", path.as_str()));
        (dir.into(), name)
    }

    /// Whether `path` is `dir` or is under it. Only the text is compared, so links are not followed.
    pub fn is_within(self, path: impl AsRef<Utf8Path>, dir: impl AsRef<Utf8Path>) -> bool {
        self.comparison_key(path.as_ref()).starts_with(&self.comparison_key(dir.as_ref()))
    }

    /// Whether two paths are the same. Only the text is compared, so links are not followed.
    pub fn is_same_path(self, first: impl AsRef<Utf8Path>, second: impl AsRef<Utf8Path>) -> bool {
        self.comparison_key(first.as_ref()) == self.comparison_key(second.as_ref())
    }

    /// Returns the separator between the folders in a variable such as PATH.
    pub fn list_separator(self) -> &'static str {
        if self == Self::Windows { ";" } else { ":" }
    }

    /// Returns a variable's name in the form for comparing names. Windows ignores their letter case.
    pub fn normalize_variable_name(self, name: &str) -> String {
        if self == Self::Windows { name.to_ascii_uppercase() } else { name.to_owned() }
    }

    /// Returns the folder that holds a virtual environment's programs.
    pub fn venv_scripts_dir(self, venv: impl AsRef<Utf8Path>) -> Utf8PathBuf {
        self.join(venv, if self == Self::Windows { "Scripts" } else { "bin" })
    }

    /// Returns the folder that holds `bin`, `include` and `lib` in the conda environment at `prefix`.
    pub fn conda_root(self, prefix: impl AsRef<Utf8Path>) -> Utf8PathBuf {
        if self == Self::Windows { self.join(prefix, "Library") } else { prefix.as_ref().to_owned() }
    }

    fn path_separators(self) -> &'static [char] {
        if self == Self::Windows { &['/', '\\'] } else { &['/'] }
    }

    /// Normalises `path` for comparisons. The result ends in a slash, so `v12.1` is no prefix of `v12.10`.
    fn comparison_key(self, path: &Utf8Path) -> String {
        let key = self.with_forward_slashes(path).trim_end_matches('/').to_owned() + "/";
        if self == Self::Windows { key.to_lowercase() } else { key }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_paths_follow_windows_rules_on_every_system() {
        let os = Os::Windows;
        assert_eq!(os.program(r"C:\CUDA\", "bin/nvcc").as_str(), r"C:\CUDA\bin\nvcc.exe");
        assert_eq!(os.split_file_name(r"C:\a/b\c.exe".into()).1, "c.exe");
        assert!(os.is_within(r"c:/users/JÜRGEN/x", r"C:\Users\Jürgen\"));
        assert!(!os.is_within(r"C:\CUDA\v12.10", r"C:\CUDA\v12.1"));
    }

    #[test]
    fn linux_paths_are_case_sensitive_and_have_no_backslash_separator() {
        let os = Os::Linux;
        assert_eq!(os.program("/", "bin/nvcc").as_str(), "/bin/nvcc");
        assert_eq!(os.split_file_name(r"/a\b".into()).1, r"a\b");
        assert!(!os.is_same_path("/a", "/A") && os.normalize_variable_name("Path") == "Path");
    }
}
