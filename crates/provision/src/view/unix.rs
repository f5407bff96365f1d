//! Lays out a CUDA toolkit in the view as NVIDIA's Linux installer would.

use camino::Utf8Path;
use fs_err::os::unix::fs::symlink;
use gpuwheel_host::{cuda::LibraryDirs, list_dir};
use gpuwheel_model::{Result, cuda, launcher::REAL_NVCC};
use gpuwheel_plan::{CudaView, View};

use super::{CUDA_ROOT_FILES, cuda_root, cuda_tool_paths, is_cuda_header, list_layer_dir};
use crate::Provisioner;

/// The content of `nvcc.profile`, which tells nvcc where the rest of the toolkit is.
const NVCC_PROFILE: &str = r#"TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"#;
/// An addition to the profile, for a toolkit that keeps Thrust, CUB and libcu++ in `include/cccl`.
const CCCL_PROFILE: &str = "SYSTEM_INCLUDES += \"-isystem\" \"$(TOP)/include/cccl\" $(_SPACE_)\n";
/// An addition to the profile, which makes nvcc run its phases through launchers.
const PHASES_PROFILE: &str = "CICC_PATH = $(TOP)/phases\nPATH += $(CICC_PATH):\n";

impl Provisioner<'_> {
    /// Adds the programs, headers and libraries of the toolkit whose compiler is `nvcc`.
    pub(super) fn add_cuda_toolkit(&self, view: &View, cuda: &CudaView, nvcc: &Utf8Path) -> Result<()> {
        let include_dir = view.dir.join("include");
        let lib_dir = view.dir.join("lib64");
        let stubs_dir = lib_dir.join("stubs");
        let link_only_dir = view.dir.join(View::LINK_ONLY_DIR);
        for dir in [&include_dir, &stubs_dir, &link_only_dir] {
            fs_err::create_dir_all(dir)?;
        }
        symlink("lib64", view.dir.join("lib"))?;

        self.add_cuda_programs(view, cuda, nvcc)?;
        for layer in &cuda.layers {
            self.add_layer(layer, &include_dir, &lib_dir)?;
        }
        write_nvcc_profile(view)?;
        // NVIDIA's installer really puts the files here, and Meson and many scripts look nowhere else.
        link_headers_and_libraries(view, &format!("targets/{}", cuda.target_name))?;
        if include_dir.join("cupti.h").exists() && !view.dir.join("extras").exists() {
            link_headers_and_libraries(view, "extras/CUPTI")?;
        }

        let driver_stub = stubs_dir.join("libcuda.so");
        if !driver_stub.exists() {
            symlink(self.compile_driver_stub_named("libcuda.so.1", view)?, &driver_stub)?;
        }
        symlink(driver_stub, link_only_dir.join("libcuda.so.1"))?;
        Ok(())
    }

    fn add_cuda_programs(&self, view: &View, cuda: &CudaView, nvcc: &Utf8Path) -> Result<()> {
        self.copy_program(nvcc, &view.path(REAL_NVCC))?;
        self.link_all_into(cuda_tool_paths(cuda), &view.dir.join("bin"))?;

        let root = cuda_root(nvcc);
        let nvvm_dir = view.dir.join("nvvm");
        fs_err::create_dir(&nvvm_dir)?;
        self.link_all_into(list_dir(root.join("nvvm")), &nvvm_dir)?;
        // Debian has no `nvvm` folder. It puts cicc beside nvcc, and `libdevice` beside `bin`.
        self.link_all_into([root.join("bin"), root.join("libdevice")], &nvvm_dir)?;
        // For link-time optimisation nvlink loads `nvvm/lib64/libnvvm.so`, which Python packages keep with the other libraries.
        self.link_if_absent(&view.lib(), &nvvm_dir.join("lib64"))?;

        self.link_all_into(CUDA_ROOT_FILES.map(|name| root.join(name)), &view.dir)
    }

    /// Links to the headers and libraries of one layer, such as the toolkit itself or a Python package.
    fn add_layer(&self, layer: &LibraryDirs, include_dir: &Utf8Path, lib_dir: &Utf8Path) -> Result<()> {
        self.link_all_into(list_layer_dir(layer, &layer.include, is_cuda_header), include_dir)?;

        let stubs = list_layer_dir(layer, &layer.lib.join("stubs"), |_| true);
        self.link_all_into(stubs, &lib_dir.join("stubs"))?;

        let mut libraries = list_layer_dir(layer, &layer.lib, is_cuda_library);
        // The real driver library must come from the machine that runs the code.
        libraries.retain(|path| !path.file_name().unwrap_or_default().starts_with("libcuda.so"));
        self.link_all_into(libraries.clone(), lib_dir)?;

        // Python packages have `libcublas.so.13`, but not the `libcublas.so` that `-lcublas` looks for.
        for library in &libraries {
            if let Some((stem, _version)) = library.file_name().and_then(|name| name.split_once(".so.")) {
                self.link_if_absent(library, &lib_dir.join(format!("{stem}.so")))?;
            }
        }
        Ok(())
    }

    pub(super) fn create_link(&self, target: &Utf8Path, link: &Utf8Path) -> Result<()> {
        Ok(symlink(target, link)?)
    }
}

/// Makes the view's headers and libraries appear in its folder `relative` too, which is two levels down.
fn link_headers_and_libraries(view: &View, relative: &str) -> Result<()> {
    let dir = view.path(relative);
    fs_err::create_dir_all(&dir)?;
    for (name, target) in [("include", "../../include"), ("lib", "../../lib64"), ("lib64", "../../lib64")] {
        symlink(target, dir.join(name))?;
    }
    Ok(())
}

/// Writes `nvcc.profile`. The view's headers must be in place by now.
fn write_nvcc_profile(view: &View) -> Result<()> {
    let mut profile = NVCC_PROFILE.to_owned();
    if view.dir.join("include/cccl").exists() {
        profile += CCCL_PROFILE;
    }
    if view.is_reproducible {
        profile += PHASES_PROFILE;
    }
    Ok(fs_err::write(view.dir.join("bin/nvcc.profile"), profile)?)
}

fn is_cuda_library(name: &str) -> bool {
    let support_libraries = ["libcudadevrt", "libculibos", "libnvToolsExt", "libnvptxcompiler", "libnvvm"];
    cuda::is_gpu_library(&name.replace("_static", ""))
        || support_libraries.iter().any(|prefix| name.starts_with(prefix))
}
