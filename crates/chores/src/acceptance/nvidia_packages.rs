//! The `nvidia-packages` check: compares gpuwheel's table of NVIDIA's Python packages with the real ones.
//!
//! `gpuwheel repair` can add such a package as a requirement, and points the wheel at a folder in it.
//! The library must really be in that folder.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpuwheel_devkit::{cache_dir, from_pypi};
use gpuwheel_model::{Os, cuda::Package, vendors::RuntimePackage};
use xshell::{Shell, cmd};

use crate::gpuwheel_command::Gpuwheel;

const CUDA_MAJOR_VERSIONS: [u32; 2] = [12, 13];

pub(super) fn check(gpuwheel: &Gpuwheel) -> Result<String> {
    let shell = gpuwheel.shell;
    let uv = from_pypi(&["uv"])?.join("bin/uv");
    let _uv_cache = shell.push_env("UV_CACHE_DIR", cache_dir()?.join("downloads/uv"));

    let mut summary = Vec::new();
    for package in Package::all() {
        for cuda_major in CUDA_MAJOR_VERSIONS {
            let requirement = package.requirement(cuda_major, None);
            let temp_dir = shell.create_temp_dir()?;
            let site_dir = temp_dir.path();
            let install = cmd!(shell, "{uv} pip install --quiet --system-certs --no-deps --python python3");
            if install.arg("--target").arg(site_dir).arg(requirement.as_str()).quiet().run().is_err() {
                summary.push(format!("{requirement} is not on this index"));
                continue;
            }

            let prefix = format!("lib{}.so.", package.links[0]);
            let library_dirs = package.library_dirs(cuda_major, Os::Linux);
            let library = library_dirs
                .iter()
                .find_map(|dir| find_file_name(shell, &site_dir.join(dir), &prefix))
                .with_context(|| format!("{requirement} has no {prefix}*"))?;
            ensure!(
                package.majors_with_library(&library).contains(&cuda_major),
                "{requirement} has {library}"
            );
            summary.push(format!("{requirement} has {library}"));
        }
    }
    Ok(summary.join("\n"))
}

/// Returns the first name in `dir` that begins with `prefix`.
fn find_file_name(shell: &Shell, dir: &Path, prefix: &str) -> Option<String> {
    let paths = shell.read_dir(dir).ok()?;
    let mut names = paths.iter().filter_map(|path| path.file_name()?.to_str());
    names.find(|name| name.starts_with(prefix)).map(str::to_owned)
}
