//! Notices when packages would come from somewhere else than they did last time.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Secrets, fingerprint, paths::path_of_url};

use crate::{Variables, children, python::Python, stamp};

const VARIABLES: [&str; 15] = [
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_FIND_LINKS",
    "PIP_NO_INDEX",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_INDEX_STRATEGY",
    "UV_EXCLUDE_NEWER",
    "UV_CONSTRAINT",
    "UV_OVERRIDE",
    "UV_PRERELEASE",
    "UV_RESOLUTION",
];

/// pip's and uv's settings that decide where packages come from.
#[derive(Clone, Debug, Default)]
pub struct Indexes {
    /// Without credentials, which change while the index stays the same.
    settings: Vec<String>,
    /// The name and stamp of each file in the local folders among them.
    local_files: Vec<(String, String)>,
}

impl Indexes {
    pub fn read(variables: &Variables, python: Option<&Python>) -> Self {
        let mut settings = Vec::new();
        for name in VARIABLES {
            settings.extend(variables.get(name).map(|value| format!("{name}={value}")));
        }
        for file in pip_config_files(variables, python).into_iter().chain(uv_config_files(variables)) {
            let content = std::fs::read_to_string(file).unwrap_or_default();
            let lines = content.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
            // A list goes on over lines that hold only addresses.
            let names_a_source = |line: &&str| {
                ["index", "find", "url", "://"].iter().any(|it| line.contains(it))
                    || line.contains(['/', '\\']) && !line.contains('=')
            };
            settings.extend(lines.filter(names_a_source).map(str::to_owned));
        }
        let words = settings.iter().flat_map(|line| {
            line.split([' ', ',', '=', '"', '\'', '[', ']']).skip(usize::from(line.contains('=')))
        });
        let places =
            words.filter(|it| !it.is_empty()).map(|word| path_of_url(word).unwrap_or_else(|| word.into()));
        // An index has a folder for each project.
        let files = places.flat_map(files_at).flat_map(files_at);
        let local_files =
            files.map(|path| (path.file_name().unwrap_or_default().to_owned(), stamp([&path]))).collect();
        let secrets = Secrets::default();
        Self { settings: settings.iter().map(|it| secrets.hide(it).into_owned()).collect(), local_files }
    }

    /// What to add to the name of a cache entry that was filled from these indexes. Of the files in local folders,
    /// only those count whose names begin with `start`.
    pub fn suffix(&self, start: &str) -> String {
        if self.settings.is_empty() {
            return String::new();
        }
        let files: Vec<_> = self.local_files.iter().filter(|(name, _)| name.starts_with(start)).collect();
        format!("-{}", fingerprint(&(&self.settings, files)))
    }
}

fn files_at(path: Utf8PathBuf) -> Vec<Utf8PathBuf> {
    if path.is_file() { vec![path] } else { children(path) }
}

fn user_config_dir(variables: &Variables) -> Option<Utf8PathBuf> {
    let stated = variables.get(if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" });
    stated.map(Utf8PathBuf::from).or_else(|| Some(variables.home()?.join(".config")))
}

fn system_config_dir(variables: &Variables) -> &Utf8Path {
    variables.get("ProgramData").unwrap_or("/etc").into()
}

pub fn uv_config_files(variables: &Variables) -> Vec<Utf8PathBuf> {
    let files = [
        variables.get("UV_CONFIG_FILE").map(Utf8PathBuf::from),
        user_config_dir(variables).map(|dir| dir.join("uv/uv.toml")),
        Some(system_config_dir(variables).join("uv/uv.toml")),
    ];
    files.into_iter().flatten().collect()
}

/// `pip config list` would tell their content, but takes longer than the whole plan.
fn pip_config_files(variables: &Variables, python: Option<&Python>) -> Vec<Utf8PathBuf> {
    let system = system_config_dir(variables);
    let mut dirs = vec![system.to_owned(), system.join("pip"), "/Library/Application Support/pip".into()];
    dirs.extend(
        variables
            .get("XDG_CONFIG_DIRS")
            .unwrap_or("/etc/xdg")
            .split(':')
            .map(|it| Utf8Path::new(it).join("pip")),
    );
    dirs.extend(user_config_dir(variables).map(|dir| dir.join("pip")));
    for place in [".pip", "pip", "Library/Application Support/pip"] {
        dirs.extend(variables.home().map(|home| home.join(place)));
    }
    dirs.extend(python.and_then(Python::prefix).map(Utf8Path::to_owned));
    let files = dirs.into_iter().map(|dir| dir.join(if cfg!(windows) { "pip.ini" } else { "pip.conf" }));
    files.chain(variables.get("PIP_CONFIG_FILE").map(Utf8PathBuf::from)).collect()
}
