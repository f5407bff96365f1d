//! Outside tools for this repository's tests, benchmark and linting. gpuwheel's own
//! provisioner fetches them, so a fresh machine needs no set-up and no root.

mod installers;
mod prepared;
pub mod processes;
mod published;
pub mod workload;

use std::{collections::BTreeSet, fs::File};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Host, Query, Shelf, Variables};
use gpuwheel_model::{Secrets, fingerprint};
use gpuwheel_plan::{Need, config::Config};
use gpuwheel_provision::{Found, OnWait, Provisioner};
use gpuwheel_run::Log;
pub use installers::{INSTALLERS, install_with};
pub use prepared::{from_conda_for, prepared};
pub use published::published;

pub fn repository() -> Utf8PathBuf {
    Utf8Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap_or(".".into()).to_owned()
}

/// A cache beside the user's own, which outlasts checkouts and which tests may fill freely.
pub fn cache_dir() -> Result<Utf8PathBuf> {
    let users = Config::resolve(&[], &Variables::of_process(), &[], &repository())?.cache_dir;
    Ok(format!("{users}-dev").into())
}

/// Installs conda-forge packages, and returns the folder of their programs.
pub fn from_conda(packages: &[&str]) -> Result<Utf8PathBuf> {
    Ok(supply(packages, Need::from_conda)?.join(if cfg!(windows) { r"Library\bin" } else { "bin" }))
}

/// Installs Python packages, and returns their site folder.
pub fn from_pypi(packages: &[&str]) -> Result<Utf8PathBuf> {
    supply(packages, Need::from_pypi)
}

struct Quietly;

impl OnWait for Quietly {
    fn waiting_for(&self, _what: &str) {}

    fn damaged(&self, _file: &Utf8Path) {}
}

fn supply(packages: &[&str], need: fn(String, Utf8PathBuf, Vec<String>) -> Need) -> Result<Utf8PathBuf> {
    let cache = Cache::new(cache_dir()?);
    let host = Host::probe(Variables::of_process(), &Query { cache: &cache, python: None, toolkit: None })?;
    let python = host.python.as_ref();
    let dir = cache.entry(
        Shelf::Environments,
        &format!("dev-{}", fingerprint(&(packages, python.map(|it| &it.executable)))),
    );
    let provisioner = Provisioner {
        cache: &cache,
        log: &Log::new(&cache.shelf(Shelf::Logs), Secrets::default()),
        python,
        variables: &host.variables,
        offline: false,
        conda_channel: host.variables.get("GPUWHEEL_CONDA_CHANNEL"),
        build_pins: None,
        siblings: &[],
        on_wait: &Quietly,
        found: &Found::default(),
    };
    provisioner.supply(&need(
        packages.join(" "),
        dir.clone(),
        packages.iter().map(|it| (*it).to_owned()).collect(),
    ))?;
    Ok(dir)
}

pub fn cuobjdump() -> Result<Utf8PathBuf> {
    Ok(from_conda(&["cuda-cuobjdump=13.2"])?.join("cuobjdump"))
}

/// The targets that NVIDIA's `cuobjdump` lists in a wheel's libraries: an independent judge.
pub fn cuobjdump_targets(wheel: &Utf8Path) -> Result<BTreeSet<String>> {
    let cuobjdump = cuobjdump()?;
    let dir = tempfile::tempdir()?;
    let mut archive = zip::ZipArchive::new(File::open(wheel)?)?;
    let mut targets = BTreeSet::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        if !entry.name()?.contains(".so") {
            continue;
        }
        let library = dir.path().join("library.so");
        std::io::copy(&mut entry, &mut File::create(&library)?)?;
        // It fails on a library that has no device code.
        let listing =
            duct::cmd!(cuobjdump.as_std_path(), "-all", &library).stderr_null().unchecked().read()?;
        for entry in listing.split("Fatbin ").skip(1) {
            let sm = entry
                .lines()
                .find_map(|line| line.strip_prefix("arch = sm_"))
                .context("unexpected listing")?;
            targets.insert(format!("{}_{sm}", if entry.starts_with("ptx") { "compute" } else { "sm" }));
        }
    }
    Ok(targets)
}
