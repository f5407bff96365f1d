//! Gathers the facts that help in a bug report but that the planner does not use.

use std::collections::BTreeMap;

use gpuwheel_model::parse_embedded_toml;
use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

use crate::{
    Env, Host,
    python::{Python, parse_last_json_line, run_python_script},
    run_probe,
};

/// The commands that list a distribution's packages, each as its name, a space and its version on one line.
const PACKAGE_LIST_COMMANDS: [(&str, [&str; 3]); 2] = [
    ("dpkg-query", ["-W", "-f", "${Package} ${Version}\n"]),
    ("rpm", ["-qa", "--qf", "%{NAME} %{VERSION}\n"]),
];

/// Details of a machine for a bug report.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SystemReport {
    /// The operating system's name, its kernel and its C library.
    pub system: Vec<String>,
    /// The CPU's model name.
    pub cpu: String,
    /// What torch reports about itself and the GPUs, or why it cannot be imported.
    pub torch: BTreeMap<String, String>,
    /// The pip and conda packages that are related to torch or to GPUs.
    pub packages: Vec<String>,
    /// The distribution's packages of GPU drivers and runtimes.
    pub system_packages: Vec<String>,
}

/// The content of `data/report.toml`, which says which packages belong in a report.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct PackageFilters {
    python_package_substrings: Vec<String>,
    system_package_prefixes: Vec<String>,
}

impl SystemReport {
    /// Gathers the report. Unlike [`Host::probe`], this imports torch, which takes seconds.
    pub fn gather(host: &Host) -> Self {
        let filters: PackageFilters = parse_embedded_toml(include_str!("../data/report.toml"));
        let mut report = match &host.python {
            Some(python) => Self::from_python(python, &host.env),
            None => Self::default(),
        };

        report.packages.retain(|package| {
            let package = package.to_lowercase();
            filters.python_package_substrings.iter().any(|substring| package.contains(substring))
        });
        report.system_packages = list_system_packages(&filters.system_package_prefixes, &host.env);
        report.system = [describe_operating_system(), report.system].concat();
        report.cpu = cpu_model().unwrap_or_default();
        report
    }

    /// Runs `python/report.py`, which reports torch, all Python packages and the C library.
    fn from_python(python: &Python, env: &Env) -> Self {
        match run_python_script(&python.executable, include_str!("../python/report.py"), env) {
            Ok(output) => parse_last_json_line(&output).unwrap_or_default(),
            Err(error) => {
                let torch = BTreeMap::from([("import".to_owned(), error.to_string())]);
                Self { torch, ..Self::default() }
            }
        }
    }
}

/// Returns the distribution's installed packages whose names start with one of `name_prefixes`.
fn list_system_packages(name_prefixes: &[String], env: &Env) -> Vec<String> {
    let package_list = PACKAGE_LIST_COMMANDS
        .iter()
        .find_map(|(program, args)| run_probe(&env.which(program)?, args, env).ok())
        .unwrap_or_default();

    let mut packages = Vec::new();
    for line in package_list.lines() {
        // A package that is known but not installed has no version after the space.
        let is_installed = !line.ends_with(' ');
        if is_installed && name_prefixes.iter().any(|prefix| line.starts_with(prefix)) {
            packages.push(line.to_owned());
        }
    }
    packages
}

fn describe_operating_system() -> Vec<String> {
    let mut descriptions = Vec::new();
    if let Ok(name) = System::long_os_version() {
        descriptions.push(name);
    }
    if let Ok(version) = System::kernel_version() {
        descriptions.push(format!("kernel {version}"));
    }
    descriptions
}

fn cpu_model() -> Option<String> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing())).ok()?;
    Some(system.cpus().first()?.brand().trim().to_owned())
}
