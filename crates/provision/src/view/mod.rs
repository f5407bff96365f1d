//! Builds the view: links to one toolkit's parts, in the layout that build systems expect.

mod driver_stub;
#[cfg(windows)]
mod import_library;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Shelf, ask, children, cuda::Layer, stamp};
use gpuwheel_model::{
    Cause, Failure, Os,
    launcher::{CONFIG_FILE, MSVC_LINKER_NAME, REAL_NVCC, compiler_names},
    reproducing::{PHASES, PHASES_DIR},
};
use gpuwheel_plan::View;

use crate::Provisioner;

const TOOLS: [&str; 13] = [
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

/// How CUDA's headers begin, to pick them out of a folder like `/usr/include`.
const HEADER_STARTS: &str = "builtin_types cccl channel_descriptor common_functions cooperative_groups crt cu device_ driver_ \
    fatbinary host_ library_types math_ mma.h nccl npp nv sm_ surface_ texture_ thrust vector_";

impl Provisioner<'_> {
    /// `launcher` is this program, which the view must outlive.
    pub fn make_view(&self, view: &View, launcher: &Utf8Path) -> Result<()> {
        self.once(&view.dir, || {
            let bin = view.bin();
            fs_err::create_dir(&bin)?;
            fs_err::write(bin.join(CONFIG_FILE), serde_json::to_vec_pretty(&view.launcher)?)?;
            fs_err::write(
                view.dir.join(View::SETUPTOOLS_CONFIG),
                format!("[build]\nbuild_base = {}\n", view.build_dir()),
            )?;
            let mut names: BTreeSet<_> =
                compiler_names(Os::THIS).iter().flat_map(|(c, cxx)| [*c, *cxx]).collect();
            names.extend(view.launcher.compiler_caches.keys().map(String::as_str));
            names.extend(view.cuda.as_ref().map(|_| "nvcc"));
            names.extend(cfg!(windows).then_some(MSVC_LINKER_NAME));
            names
                .into_iter()
                .try_for_each(|name| self.place_copy(launcher, &Os::THIS.program(&bin, name)))?;
            self.add_parts(view, launcher)?;
            let Some((parts, launch)) = view.cuda.as_ref().zip(view.launcher.cuda.as_ref()) else {
                return Ok(());
            };
            self.add_toolkit(view, parts, launch)?;
            if view.is_reproducible && cfg!(unix) { self.add_phases(view, launcher) } else { Ok(()) }
        })
    }

    /// A clang toolkit's launchers, which keep their names from its own programs, and the plan's files and links.
    fn add_parts(&self, view: &View, launcher: &Utf8Path) -> Result<()> {
        for place in view.launcher.clang.iter().flat_map(|it| it.compilers.keys()) {
            let path = Os::THIS.program(&view.dir, place);
            fs_err::create_dir_all(path.with_file_name(""))?;
            self.link(&view.bin().join(CONFIG_FILE), &path.with_file_name(CONFIG_FILE))?;
            self.place_copy(launcher, &path)?;
        }
        for (place, content) in &view.files {
            gpuwheel_run::write_whole(&view.path(place), content.as_bytes())?;
        }
        view.parts.iter().try_for_each(|part| {
            let (dir, mut entries) = (view.path(&part.at), children(&part.from));
            let belongs =
                |name: &str| part.only.is_empty() || part.only.iter().any(|start| name.starts_with(start));
            entries.retain(|path| path.file_name().is_some_and(belongs));
            fs_err::create_dir_all(&dir)?;
            self.link_all(entries, &dir)
        })
    }

    fn add_phases(&self, view: &View, launcher: &Utf8Path) -> Result<()> {
        // nvcc documents no way to keep a source's path out of its symbols, but its phases have one.
        let rehearsal =
            ["--dryrun", "-ccbin", view.launcher.cxx.path.as_str(), "-x", "cu", "-c", "/dev/null"];
        if ask(&view.path(REAL_NVCC), &rehearsal, self.variables)
            .is_ok_and(|it| !it.contains("--gen_module_id_file"))
        {
            let message = "this nvcc names its modules in a way that gpuwheel does not know, so its code depends on the folder";
            bail!(Failure::new(
                Cause::ToolkitMismatch,
                message,
                "Use a CUDA that gpuwheel can fetch, as with `--accelerator cuda13.0`."
            ));
        }
        let dir = view.path(PHASES_DIR);
        fs_err::create_dir(&dir)?;
        fs_err::copy(view.bin().join(CONFIG_FILE), dir.join(CONFIG_FILE))?;
        PHASES.iter().try_for_each(|(name, _)| self.place_copy(launcher, &dir.join(name)))
    }

    /// Both nvcc and the launcher find their files from their own path, which a symbolic
    /// link would not change. So each is copied into the cache once, and hard-linked from there.
    fn place_copy(&self, program: &Utf8Path, destination: &Utf8Path) -> Result<()> {
        let program = program.to_owned();
        let dir =
            self.cache.entry(Shelf::Programs, &gpuwheel_model::fingerprint(&(&program, stamp([&program]))));
        let copy = dir.join("program");
        self.once(&dir, || Ok(fs_err::copy(&program, &copy)?))?;
        // macOS now and then kills a program that is run through a new hard link, and its copies take no room.
        if cfg!(target_os = "macos") || std::fs::hard_link(&copy, destination).is_err() {
            fs_err::copy(&copy, destination)?;
        }
        Ok(())
    }

    fn link_all(&self, targets: impl IntoIterator<Item = Utf8PathBuf>, dir: &Utf8Path) -> Result<()> {
        targets
            .into_iter()
            .try_for_each(|target| self.link(&target, &dir.join(target.file_name().unwrap_or_default())))
    }

    /// The first to claim a name keeps it.
    fn link(&self, target: &Utf8Path, path: &Utf8Path) -> Result<()> {
        if target.exists() && !path.exists() { self.make_link(target, path) } else { Ok(()) }
    }
}

/// What is in a layer's folder `dir`. Where other software lives there too, only what `belongs`.
fn entries(layer: &Layer, dir: &Utf8Path, belongs: fn(&str) -> bool) -> Vec<Utf8PathBuf> {
    let mut paths = children(dir);
    paths.retain(|path| {
        path.file_name().is_some_and(|name| !name.starts_with("__") && (!layer.shared || belongs(name)))
    });
    paths
}

fn is_cuda_header(name: &str) -> bool {
    HEADER_STARTS.split(' ').any(|start| name.starts_with(start))
}
