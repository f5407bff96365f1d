//! Builds the view: a folder that looks to a build system like one complete toolkit.
//!
//! It holds links to the toolkit's files, which may be spread over many packages. Its compilers are
//! launchers: copies of gpuwheel that run the real compilers.

mod driver_stub;
#[cfg(windows)]
mod import_library;
mod stand_ins;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{CacheBucket, cuda::LibraryDirs, file_stamp, list_dir, run_probe};
use gpuwheel_model::{
    Cause, Failure, Os, Result, fingerprint,
    launcher::{CONFIG_FILE, MSVC_LINKER_NAME, REAL_NVCC, compiler_names},
    reproducing::{NVCC_PHASES, PHASES_DIR},
};
use gpuwheel_plan::{CudaView, View};

use crate::Provisioner;

/// The files in a CUDA toolkit's `bin` folder that the view links to.
const CUDA_TOOLS: [&str; 13] = [
    "__nvcc_device_query",
    "bin2c",
    "crt",
    "cu++filt",
    "cudafe++",
    "cuobjdump",
    "fatbinary",
    "nvdisasm",
    "nvlink",
    "nvprune",
    "ptxas",
    "tileiras",
    "compute-sanitizer",
];

/// The files in a CUDA toolkit's root folder that the view links to.
const CUDA_ROOT_FILES: [&str; 3] = ["nvvm", "extras", "version.json"];

/// How the names of CUDA's headers begin. This picks them out of a folder such as `/usr/include`.
const CUDA_HEADER_PREFIXES: [&str; 22] = [
    "builtin_types",
    "cccl",
    "channel_descriptor",
    "common_functions",
    "cooperative_groups",
    "crt",
    "cu",
    "device_",
    "driver_",
    "fatbinary",
    "host_",
    "library_types",
    "math_",
    "mma.h",
    "nccl",
    "npp",
    "nv",
    "sm_",
    "surface_",
    "texture_",
    "thrust",
    "vector_",
];

impl Provisioner<'_> {
    /// Creates `view` in the cache, unless it is there already.
    ///
    /// `launcher` is the path of the running gpuwheel. It is copied, because the view must keep working
    /// after that file is gone.
    pub fn make_view(&self, view: &View, launcher: &Utf8Path) -> Result<()> {
        self.get_or_create_entry(&view.dir, || {
            write_config_files(view)?;
            self.add_launchers(view, launcher)?;
            self.add_clang_launchers(view, launcher)?;
            self.add_planned_files(view)?;

            if let Some(cuda) = &view.cuda
                && let Some(cuda_launch) = &view.launcher.cuda
            {
                self.add_cuda_toolkit(view, cuda, &cuda_launch.nvcc)?;
                self.add_stand_ins(view, cuda, launcher)?;
                if view.is_reproducible && cfg!(unix) {
                    self.add_nvcc_phase_launchers(view, launcher)?;
                }
            }
            Ok(())
        })
    }

    /// Puts a launcher in `bin` under the name of each compiler, linker and compiler cache that it wraps.
    fn add_launchers(&self, view: &View, launcher: &Utf8Path) -> Result<()> {
        let mut names: BTreeSet<_> =
            compiler_names(Os::CURRENT).iter().flat_map(|(c, cxx)| [*c, *cxx]).collect();
        names.extend(view.launcher.compiler_caches.keys().map(String::as_str));
        if view.cuda.is_some() {
            names.insert("nvcc");
        }
        if cfg!(windows) {
            names.insert(MSVC_LINKER_NAME);
        }

        for name in names {
            self.copy_program(launcher, &Os::CURRENT.program(view.bin(), name))?;
        }
        Ok(())
    }

    /// Adds the launchers for a toolkit that is built on clang, such as ROCm.
    ///
    /// This must come before the toolkit is linked in, so that its own programs do not take these names.
    fn add_clang_launchers(&self, view: &View, launcher: &Utf8Path) -> Result<()> {
        let Some(clang) = &view.launcher.clang else { return Ok(()) };
        for relative_path in clang.compilers.keys() {
            let path = Os::CURRENT.program(&view.dir, relative_path);
            fs_err::create_dir_all(path.with_file_name(""))?;
            self.link_if_absent(&view.bin().join(CONFIG_FILE), &path.with_file_name(CONFIG_FILE))?;
            self.copy_program(launcher, &path)?;
        }
        Ok(())
    }

    /// Writes the text files that the plan lists, and links to the contents of the folders that it lists.
    fn add_planned_files(&self, view: &View) -> Result<()> {
        for (relative_path, content) in &view.files {
            gpuwheel_process::write_atomically(&view.path(relative_path), content.as_bytes())?;
        }

        for linked_dir in &view.linked_dirs {
            let name_prefixes = &linked_dir.name_prefixes;
            let is_wanted = |name: &str| {
                name_prefixes.is_empty() || name_prefixes.iter().any(|prefix| name.starts_with(prefix))
            };
            let mut targets = list_dir(&linked_dir.source_dir);
            targets.retain(|path| path.file_name().is_some_and(is_wanted));

            let destination = view.path(&linked_dir.view_path);
            fs_err::create_dir_all(&destination)?;
            self.link_all_into(targets, &destination)?;
        }
        Ok(())
    }

    /// Adds launchers for the programs that nvcc runs, for a reproducible build.
    ///
    /// nvcc documents no way to keep a source file's path out of its symbols, but those programs have one.
    fn add_nvcc_phase_launchers(&self, view: &View, launcher: &Utf8Path) -> Result<()> {
        let dry_run_args =
            ["--dryrun", "-ccbin", view.launcher.cxx.path.as_str(), "-x", "cu", "-c", "/dev/null"];
        if let Ok(commands) = run_probe(&view.path(REAL_NVCC), &dry_run_args, self.env)
            && !commands.contains("--gen_module_id_file")
        {
            let message = "this nvcc names its modules in a way that gpuwheel does not know, so its code depends on the folder";
            let remedy = "Use a CUDA that gpuwheel can fetch, as with `--accelerator cuda13.0`.";
            return Err(Failure::new(Cause::ToolkitMismatch, message, remedy));
        }

        let phases_dir = view.path(PHASES_DIR);
        fs_err::create_dir(&phases_dir)?;
        fs_err::copy(view.bin().join(CONFIG_FILE), phases_dir.join(CONFIG_FILE))?;
        for (name, _) in NVCC_PHASES {
            self.copy_program(launcher, &phases_dir.join(name))?;
        }
        Ok(())
    }

    /// Puts a copy of `program` at `destination`.
    ///
    /// nvcc and the launcher find their files from their own real path, so a symbolic link would not do.
    /// To save space, each program is copied into the cache once, and hard-linked from there.
    fn copy_program(&self, program: &Utf8Path, destination: &Utf8Path) -> Result<()> {
        let program = program.to_owned();
        let dir =
            self.cache.entry_dir(CacheBucket::Programs, &fingerprint(&(&program, file_stamp([&program]))));
        let cached_copy = dir.join("program");
        self.get_or_create_entry(&dir, || Ok(fs_err::copy(&program, &cached_copy)?))?;

        // macOS sometimes kills a program that is run through a new hard link. Copies take no space there.
        if cfg!(target_os = "macos") || std::fs::hard_link(&cached_copy, destination).is_err() {
            fs_err::copy(&cached_copy, destination)?;
        }
        Ok(())
    }

    /// Links to each of `targets` from `dir`, under the target's own file name.
    fn link_all_into(&self, targets: impl IntoIterator<Item = Utf8PathBuf>, dir: &Utf8Path) -> Result<()> {
        for target in targets {
            self.link_if_absent(&target, &dir.join(target.file_name().unwrap_or_default()))?;
        }
        Ok(())
    }

    /// Creates `link` if `target` exists and the name is still free, so the first link of a name wins.
    fn link_if_absent(&self, target: &Utf8Path, link: &Utf8Path) -> Result<()> {
        if target.exists() && !link.exists() {
            self.create_link(target, link)?;
        }
        Ok(())
    }
}

/// Creates the view's `bin` folder, and writes the configuration of the launchers and of setuptools.
fn write_config_files(view: &View) -> Result<()> {
    fs_err::create_dir(view.bin())?;
    fs_err::write(view.bin().join(CONFIG_FILE), serde_json::to_vec_pretty(&view.launcher)?)?;

    let setuptools_config = format!("[build]\nbuild_base = {}\n", view.build_dir());
    fs_err::write(view.dir.join(View::SETUPTOOLS_CONFIG), setuptools_config)?;
    Ok(())
}

/// Returns every path at which one of the toolkit's tools may be. Not all of them exist.
fn cuda_tool_paths(cuda: &CudaView) -> impl Iterator<Item = Utf8PathBuf> {
    cuda.bin_dirs.iter().flat_map(|dir| CUDA_TOOLS.map(|name| dir.join(name)))
}

/// Returns the root of the toolkit whose compiler is `ROOT/bin/nvcc`.
fn cuda_root(nvcc: &Utf8Path) -> &Utf8Path {
    nvcc.ancestors().nth(2).unwrap_or(nvcc)
}

/// Lists `dir`, which is one of the folders of `layer`.
///
/// If the layer shares its folders with other software, only names that pass `is_cuda_file` are listed.
fn list_layer_dir(layer: &LibraryDirs, dir: &Utf8Path, is_cuda_file: fn(&str) -> bool) -> Vec<Utf8PathBuf> {
    // A Python package's `__init__.py` and `__pycache__` are not part of the toolkit.
    let is_wanted = |name: &str| !name.starts_with("__") && (!layer.is_shared || is_cuda_file(name));
    let mut paths = list_dir(dir);
    paths.retain(|path| path.file_name().is_some_and(is_wanted));
    paths
}

fn is_cuda_header(name: &str) -> bool {
    CUDA_HEADER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
