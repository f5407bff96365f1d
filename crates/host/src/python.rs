//! The Python that a wheel is built for.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Markers, Os, Version};
use serde::{Deserialize, Serialize};

use crate::{Variables, ask, torch::Torch};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Python {
    pub executable: Utf8PathBuf,
    pub version: String,
    /// As in `cpython-313t-x86_64-linux-gnu` or `cp313t-win_amd64`.
    pub abi: String,
    /// What it runs as, which under emulation is not the hardware.
    #[serde(default)]
    pub machine: String,
    /// The deployment target that it was built for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_macos: Option<String>,
    #[serde(default)]
    pub stdlib: Utf8PathBuf,
    /// Where it imports packages from.
    #[serde(default)]
    pub site_dirs: Vec<Utf8PathBuf>,
    pub has_headers: bool,
    #[serde(default)]
    pub has_pip: bool,
    pub torch: Option<Torch>,
}

impl Python {
    pub fn minor_version(&self) -> Option<Version> {
        Version::find_in(&self.version)
    }

    pub fn markers(&self, os: Os) -> Markers {
        Markers::new(os, &self.machine, &self.version, &self.abi)
    }

    /// The folder of its environment or installation.
    pub(crate) fn prefix(&self) -> Option<&Utf8Path> {
        let dir = self.executable.parent()?;
        if dir.ends_with("bin") || dir.ends_with("Scripts") { dir.parent() } else { Some(dir) }
    }

    /// Whether this is the `3.12`, `3.12.1` or `3.13t` that was asked for.
    pub fn is_version(&self, wanted: &str) -> bool {
        let free_threaded = self.abi.split('-').take(2).any(|tag| tag.ends_with('t'));
        let number = wanted.trim_end_matches('t');
        format!("{}.", self.version).starts_with(&format!("{number}."))
            && free_threaded == wanted.ends_with('t')
    }
}

/// Where the active conda environment, and the one that `python` is in, keep toolkits.
pub(crate) fn conda_roots(python: Option<&Python>, variables: &Variables) -> Vec<Utf8PathBuf> {
    let own = python.and_then(Python::prefix).filter(|dir| dir.join("conda-meta").exists());
    variables
        .get("CONDA_PREFIX")
        .map(Utf8Path::new)
        .into_iter()
        .chain(own)
        .map(|it| Os::THIS.conda_root(it))
        .collect()
}

/// Whether the value of `--python` is a version, and so no path.
pub fn is_version_request(request: &str) -> bool {
    request.trim_end_matches('t').split('.').all(|part| part.parse::<u32>().is_ok())
}

pub(crate) fn find(request: Option<&str>, variables: &Variables) -> Option<Python> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(|name| variables.get(name))
        .flat_map(in_prefix);
    // On Windows only the Store's Python is `python3`, and where it is missing that name opens the Store.
    let names = if cfg!(windows) { ["python", "py"] } else { ["python3", "python"] };
    let defaults = active.chain(names.map(str::to_owned));
    let probe_all =
        |name: String| variables.which_all(&name).into_iter().filter_map(|path| probe(&path, variables));
    match request {
        None => defaults.flat_map(probe_all).next(),
        Some(version) if is_version_request(version) => {
            let minor = version.split('.').take(2).collect::<Vec<_>>().join(".");
            let names = defaults.chain([format!("python{minor}")]);
            let names = names.chain(registered(&minor, variables)).chain(managed(&minor, variables));
            names.flat_map(probe_all).find(|python| python.is_version(version))
        }
        Some(path) => [path.to_owned()].into_iter().chain(in_prefix(path)).flat_map(probe_all).next(),
    }
}

/// Where an environment or installation may have its interpreter.
fn in_prefix(prefix: &str) -> Vec<String> {
    let places = if cfg!(windows) { ["Scripts/python", "python"] } else { ["bin/python", "bin/python3"] };
    places.map(|place| Os::THIS.program(prefix, place).into_string()).into()
}

/// The interpreter that Windows' launcher has for `minor`.
fn registered(minor: &str, variables: &Variables) -> Option<String> {
    let launcher = variables.which("py").filter(|_| cfg!(windows))?;
    let script = "import json, sys; print(json.dumps(sys.executable))";
    serde_json::from_str(&ask(&launcher, &[&format!("-{minor}"), "-c", script], variables).ok()?).ok()
}

/// Interpreters that pyenv, uv, an installer or a manylinux image keeps off PATH, whose names suggest `minor`.
fn managed(minor: &str, variables: &Variables) -> Vec<String> {
    let named = |variable| variables.get(variable).map(Utf8PathBuf::from);
    let in_home = |relative: &str| Some(Os::THIS.join(variables.home()?, relative));
    let (pyenv, uv, others) = match Os::THIS {
        Os::Windows => {
            (".pyenv/pyenv-win", "AppData/Roaming/uv/python", in_home("AppData/Local/Programs/Python"))
        }
        Os::Macos => {
            (".pyenv", ".local/share/uv/python", Some("/Library/Frameworks/Python.framework/Versions".into()))
        }
        Os::Linux => (".pyenv", ".local/share/uv/python", Some("/opt/python".into())),
    };
    let pyenv = named("PYENV_ROOT").or_else(|| in_home(pyenv)).map(|root| root.join("versions"));
    let uv = named("UV_PYTHON_INSTALL_DIR").or_else(|| in_home(uv));
    let digits = minor.trim_end_matches('t').replace('.', "");
    let installs =
        [pyenv, uv, others].into_iter().flatten().flat_map(|dir| ask::children(dir).into_iter().rev());
    let likely =
        installs.filter(|dir| dir.file_name().is_some_and(|name| name.replace('.', "").contains(&digits)));
    likely.flat_map(|dir| in_prefix(dir.as_str())).collect()
}

fn probe(executable: &Utf8PathBuf, variables: &Variables) -> Option<Python> {
    #[derive(Deserialize)]
    struct Answer {
        python: Python,
        torch_dir: Option<Utf8PathBuf>,
    }
    // A shim that is a batch file cannot pass on an argument with several lines.
    let answer =
        ask::ask_with(executable, &["-B", "-"], include_str!("../python/probe.py"), variables).ok()?;
    // A start-up hook may print too.
    let Answer { python, torch_dir } =
        answer.lines().rev().find_map(|line| serde_json::from_str(line).ok())?;
    Some(Python { torch: torch_dir.and_then(|dir| Torch::read(&dir)), ..python })
}
