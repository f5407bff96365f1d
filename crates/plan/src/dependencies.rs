//! Adds the downloads for the headers, libraries and programs that fixes fetch.

use camino::Utf8PathBuf;
use gpuwheel_host::CacheBucket;
use gpuwheel_model::{Cause, Failure, Requirement, Result, dependencies::Dependency, fingerprint, text};

use crate::{Download, builder::PlanBuilder};

/// Where the fetched dependencies are.
#[derive(Default)]
pub(crate) struct DependencyDirs {
    /// The folder of the conda-forge packages, which has `bin`, `include` and `lib`.
    pub(crate) conda_root: Option<Utf8PathBuf>,
    /// The other folders of headers.
    pub(crate) include_dirs: Vec<Utf8PathBuf>,
    /// The other folders under which CMake finds a package's configuration.
    pub(crate) cmake_prefixes: Vec<Utf8PathBuf>,
}

/// `build_requires` decides the version of a Python package that is fetched for its headers.
pub(crate) fn require(builder: &mut PlanBuilder, build_requires: &[Requirement]) -> Result<DependencyDirs> {
    let os = builder.os();
    let dependencies = builder.fetched_dependencies();
    let mut dirs = DependencyDirs::default();

    let from_conda: Vec<_> = dependencies.iter().filter(|dependency| !dependency.conda.is_empty()).collect();
    if !from_conda.is_empty() {
        let mut packages: Vec<_> =
            from_conda.iter().flat_map(|dependency| dependency.conda.clone()).collect();
        packages.sort();
        let title = text::join(from_conda.iter().map(|dependency| &dependency.title), ", ");
        let root = os.conda_root(&add(
            builder,
            Download { title, ..Download::conda_packages(builder.cache, &packages) },
        )?);
        let include_dirs = from_conda.iter().flat_map(|dependency| &dependency.include_dirs);
        dirs.include_dirs.extend(include_dirs.map(|dir| os.join(&root, dir)));
        dirs.conda_root = Some(root);
    }

    for dependency in dependencies {
        if let Some(download) = python_headers(builder, dependency, build_requires) {
            let site_dir = add(builder, download)?;
            dirs.include_dirs.extend(dependency.include_dirs.iter().map(|dir| os.join(&site_dir, dir)));
            dirs.cmake_prefixes.extend(dependency.cmake_prefix.iter().map(|dir| os.join(&site_dir, dir)));
        }
    }
    Ok(dirs)
}

fn python_headers(
    builder: &PlanBuilder,
    dependency: &Dependency,
    build_requires: &[Requirement],
) -> Option<Download> {
    let package = dependency.pypi.as_ref().filter(|_| !dependency.include_dirs.is_empty())?;
    let same_package = build_requires.iter().filter(|requirement| requirement.name() == package.name());
    let requirements: Vec<_> = same_package.chain([package]).map(ToString::to_string).collect();

    let key = fingerprint(&(&requirements, builder.host.python.as_ref().map(|python| &python.abi)));
    let dir = builder.cache.entry_dir(CacheBucket::Packages, &format!("{}-{key}", dependency.name));
    Some(Download::from_pypi(&dependency.title, dir, requirements))
}

/// Adds `download` to the plan, and returns its folder.
fn add(builder: &mut PlanBuilder, download: Download) -> Result<Utf8PathBuf> {
    let (_, entry_name) = builder.os().split_file_name(&download.dir);
    let download = download.clone().with_pins(entry_name, builder.lock);
    if let Some(option) = builder.option_blocking(&download) {
        let message = format!("the project needs {}, and {option} forbids fetching", download.title);
        return Err(Failure::new(Cause::MissingLibrary, message, format!("Drop {option}.")));
    }
    let dir = download.dir.clone();
    builder.require(download);
    Ok(dir)
}
