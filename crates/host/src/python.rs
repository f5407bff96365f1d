//! The Python that a wheel is built for.

use camino::Utf8PathBuf;
use gpuwheel_model::Version;
use serde::{Deserialize, Serialize};

use crate::{Variables, ask, torch::Torch};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Python {
    pub executable: Utf8PathBuf,
    pub version: String,
    /// As in `cpython-313t-x86_64-linux-gnu`.
    pub abi: String,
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

    /// Whether this is the `3.12`, `3.12.1` or `3.13t` that was asked for.
    fn is_version(&self, wanted: &str) -> bool {
        let free_threaded = self.abi.split('-').nth(1).is_some_and(|tag| tag.ends_with('t'));
        let number = wanted.trim_end_matches('t');
        format!("{}.", self.version).starts_with(&format!("{number}."))
            && free_threaded == wanted.ends_with('t')
    }
}

/// Whether the value of `--python` is a version, and so no path.
pub fn is_version_request(request: &str) -> bool {
    request.trim_end_matches('t').split('.').all(|part| part.parse::<u32>().is_ok())
}

pub(crate) fn find(request: Option<&str>, variables: &Variables) -> Option<Python> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(|name| Some(format!("{}/bin/python", variables.get(name)?)));
    let defaults = active.chain(["python3", "python"].map(str::to_owned));
    let probe_all =
        |name: String| variables.which_all(&name).into_iter().filter_map(|path| probe(&path, variables));
    match request {
        None => defaults.flat_map(probe_all).next(),
        Some(version) if is_version_request(version) => {
            let minor = version.split('.').take(2).collect::<Vec<_>>().join(".");
            let names = defaults.chain([format!("python{minor}")]).chain(managed(&minor, variables));
            names.flat_map(probe_all).find(|python| python.is_version(version))
        }
        Some(path) => [path.to_owned(), format!("{path}/bin/python")].into_iter().flat_map(probe_all).next(),
    }
}

/// Interpreters that pyenv, uv or a manylinux image keeps off PATH, whose names suggest `minor`.
fn managed(minor: &str, variables: &Variables) -> Vec<String> {
    let in_home = |variable, default: &str| {
        variables.get(variable).map(Utf8PathBuf::from).or_else(|| Some(variables.home()?.join(default)))
    };
    let pyenv = in_home("PYENV_ROOT", ".pyenv").map(|root| root.join("versions"));
    let uv = in_home("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python");
    let digits = minor.trim_end_matches('t').replace('.', "");
    let installs = [pyenv, uv, Some("/opt/python".into())]
        .into_iter()
        .flatten()
        .flat_map(|dir| ask::children(dir).into_iter().rev());
    let likely =
        installs.filter(|dir| dir.file_name().is_some_and(|name| name.replace('.', "").contains(&digits)));
    likely.map(|dir| format!("{dir}/bin/python3")).collect()
}

fn probe(executable: &Utf8PathBuf, variables: &Variables) -> Option<Python> {
    #[derive(Deserialize)]
    struct Answer {
        python: Python,
        torch_dir: Option<Utf8PathBuf>,
    }
    let answer = ask(executable, &["-B", "-c", include_str!("../python/probe.py")], variables).ok()?;
    // A start-up hook may print too.
    let Answer { python, torch_dir } =
        answer.lines().rev().find_map(|line| serde_json::from_str(line).ok())?;
    Some(Python { torch: torch_dir.and_then(|dir| Torch::read(&dir)), ..python })
}
