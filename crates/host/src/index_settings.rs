//! Reads the settings that decide where pip and uv get packages.
//!
//! A hash of them is a part of the names of cache entries, so that an entry is not reused when its
//! packages would now come from somewhere else.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Secrets, fingerprint, paths::path_from_file_url};

use crate::{Env, file_stamp, list_dir, python::Python};

/// The variables that affect which packages pip and uv choose.
const INDEX_VARIABLES: [&str; 15] = [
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

/// The settings of pip and uv that decide where packages come from.
#[derive(Clone, Debug, Default)]
pub struct IndexSettings {
    /// The variables and the lines of configuration files. Credentials are hidden, because they may change
    /// while the index stays the same.
    settings: Vec<String>,
    /// The name and the stamp of each file in the local folders that the settings name.
    /// These pairs are hashed as they are, so changing their type would rename users' cache entries.
    local_files: Vec<(String, String)>,
}

impl IndexSettings {
    /// Reads the settings from `env` and from the configuration files of pip and uv.
    pub fn read(env: &Env, python: Option<&Python>) -> Self {
        let mut settings = Vec::new();
        for name in INDEX_VARIABLES {
            if let Some(value) = env.get(name) {
                settings.push(format!("{name}={value}"));
            }
        }
        for file in [pip_config_files(env, python), uv_config_files(env)].concat() {
            let content = std::fs::read_to_string(file).unwrap_or_default();
            let index_lines = content.lines().map(str::trim).filter(|line| is_index_setting(line));
            settings.extend(index_lines.map(str::to_owned));
        }

        let mut local_files = Vec::new();
        for file in settings.iter().flat_map(|setting| local_files_named_by(setting)) {
            let name = file.file_name().unwrap_or_default().to_owned();
            local_files.push((name, file_stamp([&file])));
        }

        let secrets = Secrets::default();
        let settings = settings.iter().map(|setting| secrets.redact(setting).into_owned()).collect();
        Self { settings, local_files }
    }

    /// Returns the suffix for the name of a cache entry that is filled from these indexes.
    ///
    /// The suffix is empty if there are no settings. A file in a local index affects it only if the
    /// file's name starts with `file_name_prefix`.
    pub fn cache_name_suffix(&self, file_name_prefix: &str) -> String {
        if self.settings.is_empty() {
            return String::new();
        }
        let files: Vec<_> =
            self.local_files.iter().filter(|(name, _)| name.starts_with(file_name_prefix)).collect();
        format!("-{}", fingerprint(&(&self.settings, files)))
    }
}

/// Whether a line of a configuration file says where packages come from.
fn is_index_setting(line: &str) -> bool {
    if line.starts_with(['#', ';']) {
        return false;
    }
    let has_keyword = ["index", "find", "url", "://"].iter().any(|keyword| line.contains(keyword));
    // A list can continue on further lines, which hold only a path or URL.
    let is_list_continuation = line.contains(['/', '\\']) && !line.contains('=');
    has_keyword || is_list_continuation
}

/// Returns the files that a setting points at. A word that is not a local path contributes none.
fn local_files_named_by(setting: &str) -> Vec<Utf8PathBuf> {
    let mut words = setting.split([' ', ',', '=', '"', '\'', '[', ']']);
    if setting.contains('=') {
        // The first word is the setting's name.
        words.next();
    }

    let mut files = Vec::new();
    for word in words.filter(|word| !word.is_empty()) {
        let path = path_from_file_url(word).unwrap_or_else(|| word.into());
        // An index has a folder for each project, so the search goes two levels deep.
        for entry in file_or_dir_entries(path) {
            files.extend(file_or_dir_entries(entry));
        }
    }
    files
}

fn file_or_dir_entries(path: Utf8PathBuf) -> Vec<Utf8PathBuf> {
    if path.is_file() { vec![path] } else { list_dir(path) }
}

/// Returns the paths where uv looks for the user's and the system's configuration. They may not exist.
pub fn uv_config_files(env: &Env) -> Vec<Utf8PathBuf> {
    let mut files = Vec::new();
    if let Some(file) = env.get("UV_CONFIG_FILE") {
        files.push(Utf8PathBuf::from(file));
    }
    if let Some(dir) = user_config_dir(env) {
        files.push(dir.join("uv/uv.toml"));
    }
    files.push(system_config_dir(env).join("uv/uv.toml"));
    files
}

/// Returns the paths where pip looks for its configuration, on any operating system.
///
/// `pip config list` would print their content, but it takes longer than making the whole plan.
fn pip_config_files(env: &Env, python: Option<&Python>) -> Vec<Utf8PathBuf> {
    let system_dir = system_config_dir(env);
    let mut dirs =
        vec![system_dir.to_owned(), system_dir.join("pip"), "/Library/Application Support/pip".into()];
    for xdg_dir in env.get("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg").split(':') {
        dirs.push(Utf8Path::new(xdg_dir).join("pip"));
    }
    if let Some(user_dir) = user_config_dir(env) {
        dirs.push(user_dir.join("pip"));
    }
    if let Some(home) = env.home() {
        dirs.extend([".pip", "pip", "Library/Application Support/pip"].map(|dir| home.join(dir)));
    }
    if let Some(prefix) = python.and_then(Python::prefix) {
        dirs.push(prefix.to_owned());
    }

    let file_name = if cfg!(windows) { "pip.ini" } else { "pip.conf" };
    let mut files: Vec<_> = dirs.iter().map(|dir| dir.join(file_name)).collect();
    if let Some(file) = env.get("PIP_CONFIG_FILE") {
        files.push(Utf8PathBuf::from(file));
    }
    files
}

fn user_config_dir(env: &Env) -> Option<Utf8PathBuf> {
    let variable = if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" };
    match env.get(variable) {
        Some(dir) => Some(Utf8PathBuf::from(dir)),
        None => Some(env.home()?.join(".config")),
    }
}

fn system_config_dir(env: &Env) -> &Utf8Path {
    env.get("ProgramData").unwrap_or("/etc").into()
}
