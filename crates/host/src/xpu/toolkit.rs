//! Probes one oneAPI compiler, whether Intel's installer, conda or pip laid it out.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{
    Os, Target, Version,
    launcher::Program,
    paths::real_path,
    xpu::{self, Image},
};

use super::{
    COMPILER_FILE_NAME,
    environment::{ScriptSettings, run_vars_scripts},
    has_compiler,
};
use crate::{
    Env, FoundBy, ProbeError, file_stamp, run_probe,
    sdk::{Clang, LinkedDir, Sdk, is_shared_prefix},
    threads::parallel_map,
};

/// The name prefixes that pick oneAPI's headers out of an environment that holds other software too.
const HEADER_PREFIXES: [&str; 8] = ["CL", "level_zero", "mkl", "oneapi", "std", "sycl", "ur_", "xpti"];
/// The name prefixes that pick oneAPI's libraries out of an environment that holds other software too.
const LIBRARY_PREFIXES: [&str; 10] =
    ["cmake", "libOpenCL", "libi", "libmkl", "libsvml", "libsycl", "libur_", "mkl", "sycl", "OpenCL"];

/// Returns the paths, in a view, of the C compiler and of the C++ compiler.
pub fn compiler_view_paths(os: Os) -> [&'static str; 2] {
    // On Windows, CMake and torch need icx for C++ too, because it takes the same options as `cl`.
    let cxx = if os == Os::Windows { "bin/icx" } else { "bin/icpx" };
    ["bin/icx", cxx]
}

/// Probes the toolkit whose compilers are in `root/bin`.
pub fn probe(root: &Utf8Path, found_by: &FoundBy, user_env: &Env) -> Result<Sdk, ProbeError> {
    if !has_compiler(root) {
        return Err(ProbeError::missing_compiler(root, COMPILER_FILE_NAME));
    }

    let settings = run_vars_scripts(root, user_env)?;
    let mut env = user_env.clone();
    for (name, dirs) in &settings.search_paths {
        env.prepend_search_path(name, dirs);
    }

    let icpx = Os::CURRENT.program(root, "bin/icpx");
    let version = probe_version(&icpx, &env)?;
    if !root.join("include/sycl/sycl.hpp").is_file() {
        return Err(ProbeError::new(format!("oneAPI {version} has no SYCL headers here")));
    }

    let real_compiler =
        real_path(Os::CURRENT.program(root, "bin/compiler/clang")).unwrap_or_else(|_| icpx.clone());
    let mut clang = Clang::probe(&icpx, real_compiler, &env)?;
    clang.inputs = vec![icpx.clone(), root.join("bin/icpx.cfg"), root.join("bin/icx.cfg")];
    clang.inputs.retain(|path| path.exists());

    let mut archs = vec![Target::Xpu(Image::Spirv)];
    if !settings.search_paths.is_empty() {
        // The scripts may have put the toolkit's own ocloc on PATH.
        archs.extend(probe_ahead_of_time_targets(&env));
    }

    Ok(Sdk {
        version,
        root: root.to_owned(),
        found_by: found_by.clone(),
        compilers: find_compilers(root),
        archs,
        linked_dirs: linked_dirs(root),
        run_time_dirs: run_time_dirs(root, &settings),
        search_paths: settings.search_paths,
        variables: settings.variables,
        libraries: BTreeSet::new(),
        stamp: file_stamp([&icpx, &clang.path]),
        clang,
    })
}

/// Returns the GPUs that code can be compiled for ahead of time.
///
/// That needs `ocloc`, which comes with the GPU's driver and knows no GPU that is newer than itself.
pub(super) fn probe_ahead_of_time_targets(env: &Env) -> Vec<Target> {
    let Some(ocloc) = env.which("ocloc") else {
        return Vec::new();
    };
    let devices = Vec::from_iter(xpu::devices());
    let targets = parallel_map(&devices, |&device| {
        let is_known = run_probe(&ocloc, &["ids", device], env).is_ok();
        if is_known { Some(Target::Xpu(Image::Device(device))) } else { None }
    });
    targets.into_iter().flatten().collect()
}

fn probe_version(icpx: &Utf8Path, env: &Env) -> Result<Version, ProbeError> {
    let banner = run_probe(icpx, &["--version"], env).map_err(|error| error.context("icpx does not work"))?;
    Version::find_in(&banner).ok_or_else(|| ProbeError::new("its icpx does not report a version"))
}

/// Returns the compilers that exist, by their paths in a view, which are the same as in the toolkit.
fn find_compilers(root: &Utf8Path) -> BTreeMap<String, Program> {
    let mut compilers = BTreeMap::new();
    for view_path in ["bin/icx", "bin/icpx", "bin/icx-cl", "bin/icx-cc"] {
        let path = Os::CURRENT.program(root, view_path);
        if path.is_file() {
            compilers.insert(view_path.to_owned(), Program::from(path));
        }
    }
    compilers
}

/// Returns the folders from which the toolkit's shared libraries are loaded.
fn run_time_dirs(root: &Utf8Path, settings: &ScriptSettings) -> Vec<Utf8PathBuf> {
    let loader_variable = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };
    match settings.search_paths.get(loader_variable) {
        Some(dirs) => dirs.clone(),
        None => vec![root.join(if cfg!(windows) { "bin" } else { "lib" })],
    }
}

/// Returns the toolkit's folders that a view links to.
fn linked_dirs(root: &Utf8Path) -> Vec<LinkedDir> {
    if !is_shared_prefix(root) {
        return vec![LinkedDir::all_entries("", root.to_owned())];
    }
    vec![
        LinkedDir::new("include", root.join("include"), &HEADER_PREFIXES),
        LinkedDir::new("lib", root.join("lib"), &LIBRARY_PREFIXES),
    ]
}
