//! Builds the view: links to one toolkit's parts, in the layout that build systems expect.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use fs_err::os::unix::fs::symlink;
use gpuwheel_host::{Shelf, children, cuda::Layer, stamp};
use gpuwheel_model::{
    cuda,
    launcher::{C_NAMES, CONFIG_FILE, CXX_NAMES, CudaLaunch, REAL_NVCC},
};
use gpuwheel_plan::{CudaView, View};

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

const NVCC_PROFILE: &str = r#"TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"#;
const CCCL_PROFILE: &str = "SYSTEM_INCLUDES += \"-isystem\" \"$(TOP)/include/cccl\" $(_SPACE_)\n";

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
            let caches = view.launcher.compiler_caches.keys().map(String::as_str);
            for name in
                C_NAMES.into_iter().chain(CXX_NAMES).chain(caches).chain(view.cuda.as_ref().map(|_| "nvcc"))
            {
                self.place_program(launcher, &bin.join(name))?;
            }
            match view.cuda.as_ref().zip(view.launcher.cuda.as_ref()) {
                Some((parts, launch)) => self.add_toolkit(view, parts, launch),
                None => Ok(()),
            }
        })
    }

    /// Both nvcc and the launcher find their files from their own path, which a symbolic
    /// link would not change. So each is copied into the cache once, and hard-linked from there.
    fn place_program(&self, program: &Utf8Path, destination: &Utf8Path) -> Result<()> {
        let program = program.to_owned();
        let dir =
            self.cache.entry(Shelf::Programs, &gpuwheel_model::fingerprint(&(&program, stamp([&program]))));
        let copy = dir.join("program");
        self.once(&dir, || Ok(fs_err::copy(&program, &copy)?))?;
        Ok(fs_err::hard_link(&copy, destination).or_else(|_| fs_err::copy(&copy, destination).map(drop))?)
    }

    fn add_toolkit(&self, view: &View, parts: &CudaView, launch: &CudaLaunch) -> Result<()> {
        let [bin, include, lib, stubs] =
            ["bin", "include", "lib64", "lib64/stubs"].map(|name| view.dir.join(name));
        [&include, &stubs, &view.dir.join(View::LINK_ONLY)]
            .into_iter()
            .try_for_each(fs_err::create_dir_all)?;
        symlink("lib64", view.dir.join("lib"))?;
        self.place_program(&launch.nvcc, &bin.join(REAL_NVCC))?;
        link_all(parts.bin_dirs.iter().flat_map(|dir| TOOLS.map(|name| dir.join(name))), &bin)?;

        let home = launch.nvcc.ancestors().nth(2).unwrap_or(&launch.nvcc);
        link_all(["nvvm", "extras", "version.json"].map(|name| home.join(name)), &view.dir)?;
        if !view.dir.join("nvvm").exists() {
            // Debian puts cicc beside nvcc, and libdevice beside their folder.
            fs_err::create_dir(view.dir.join("nvvm"))?;
            link_all(["bin", "libdevice"].map(|name| home.join(name)), &view.dir.join("nvvm"))?;
        }
        parts.layers.iter().try_for_each(|layer| add_layer(layer, &include, &lib))?;
        let cccl = if include.join("cccl").exists() { CCCL_PROFILE } else { "" };
        fs_err::write(bin.join("nvcc.profile"), [NVCC_PROFILE, cccl].concat())?;

        let stub = stubs.join("libcuda.so");
        if !stub.exists() {
            symlink(self.driver_stub(&include, &view.launcher.cc)?, &stub)?;
        }
        Ok(symlink(stub, view.dir.join(View::LINK_ONLY).join("libcuda.so.1"))?)
    }
}

fn add_layer(layer: &Layer, include: &Utf8Path, lib: &Utf8Path) -> Result<()> {
    let named = |dir: &Utf8Path, belongs: fn(&str) -> bool| {
        let mut paths = children(dir);
        paths.retain(|path| {
            path.file_name().is_some_and(|name| !name.starts_with("__") && (!layer.shared || belongs(name)))
        });
        paths
    };
    link_all(
        named(&layer.include, |name| HEADER_STARTS.split(' ').any(|start| name.starts_with(start))),
        include,
    )?;
    link_all(named(&layer.lib.join("stubs"), |_| true), &lib.join("stubs"))?;
    let mut libraries = named(&layer.lib, is_cuda_library);
    // The driver's library is the machine's own affair at run time.
    libraries.retain(|path| !path.file_name().unwrap_or_default().starts_with("libcuda.so"));
    link_all(libraries.clone(), lib)?;
    // pip's packages lack the unversioned names that `-l` looks for.
    for library in &libraries {
        if let Some((stem, _)) = library.file_name().and_then(|name| name.split_once(".so.")) {
            link(library, &lib.join(format!("{stem}.so")))?;
        }
    }
    Ok(())
}

fn is_cuda_library(name: &str) -> bool {
    let others = ["libcudadevrt", "libculibos", "libnvToolsExt", "libnvptxcompiler", "libnvvm"];
    cuda::is_gpu_library(&name.replace("_static", "")) || others.iter().any(|start| name.starts_with(start))
}

fn link_all(targets: impl IntoIterator<Item = Utf8PathBuf>, dir: &Utf8Path) -> Result<()> {
    targets
        .into_iter()
        .try_for_each(|target| link(&target, &dir.join(target.file_name().unwrap_or_default())))
}

/// The first to claim a name keeps it.
fn link(target: &Utf8Path, path: &Utf8Path) -> Result<()> {
    if target.exists() && !path.exists() {
        symlink(target, path)?;
    }
    Ok(())
}
