//! Replaces this machine's folders with fixed names, so that a build gives the same bytes anywhere.

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::{Os, text};

/// The environment variable that passes a [`PathPrefixMap`] to the launcher, as JSON.
pub const PREFIX_MAP_VARIABLE: &str = "GPUWHEEL_LAUNCHER_REPRODUCING";
/// The folder in a view that holds the launchers for [`NVCC_PHASES`].
pub const PHASES_DIR: &str = "phases";
/// The programs that nvcc runs and that write paths or the time into their output. Each pair is a
/// program's name and the path of the real program in the view.
pub const NVCC_PHASES: [(&str, &str); 3] =
    [("cicc", "nvvm/bin/cicc"), ("cudafe++", "bin/cudafe++"), ("fatbinary", "bin/fatbinary")];

/// The fixed names that stand for this machine's folders in a reproducible build.
#[derive(Debug, Serialize, Deserialize)]
pub struct PathPrefixMap {
    /// Each folder with the name that replaces it. A folder comes before the folders inside it.
    pub folders: Vec<(Utf8PathBuf, String)>,
    /// The response file with the host compiler's options. They are not on the command line, because
    /// nvcc would pass them through a shell.
    pub options_file: Utf8PathBuf,
}

impl PathPrefixMap {
    /// Reads the map from this process's environment. Returns `None` unless the build is reproducible.
    pub fn from_env() -> Option<Self> {
        let json = std::env::var(PREFIX_MAP_VARIABLE).ok()?;
        serde_json::from_str(&json).ok()
    }

    /// Returns the text to write to [`Self::options_file`].
    pub fn options_file_content(&self, os: Os, is_gcc: bool) -> String {
        let mappings = self.folders.iter().map(|(folder, fixed_name)| format!("{folder}={fixed_name}"));
        if os == Os::Windows {
            let path_maps = text::join(mappings.map(|mapping| format!("\"/pathmap:{mapping}\"")), " ");
            // Without the byte-order mark, cl would read the file in the system's code page.
            return format!("\u{feff}/Brepro /experimental:deterministic {path_maps}");
        }

        let mut options = vec!["-gno-record-gcc-switches".to_owned()];
        if is_gcc {
            // The object cache adds this option too, and the output must be the same with and without it.
            options.push("-fno-canonical-system-headers".to_owned());
        }
        for mapping in mappings {
            options.push(escape_for_response_file(&format!("-ffile-prefix-map={mapping}")));
        }
        options.join("\n")
    }

    /// Returns `path` with its innermost mapped folder replaced, so that it is the same on every machine.
    pub fn map_path(&self, path: &str) -> String {
        let innermost = self.folders.iter().rfind(|(folder, _)| Os::CURRENT.is_within(path, folder));
        if let Some((folder, fixed_name)) = innermost
            && let Some(rest) = path.get(folder.as_str().len()..)
        {
            return format!("{fixed_name}{rest}");
        }
        path.to_owned()
    }
}

/// Puts a backslash before each character that gcc and clang treat specially in a response file.
fn escape_for_response_file(option: &str) -> String {
    let mut escaped = String::new();
    for c in option.chars() {
        if c.is_whitespace() || matches!(c, '\\' | '"' | '\'') {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
