//! Lays out a CUDA toolkit in the view as NVIDIA's Windows installer would.
//!
//! Ordinary Windows users may not create symbolic links, so junctions and hard links are used.

use camino::Utf8Path;
use gpuwheel_host::{cuda::LibraryDirs, list_dir};
use gpuwheel_model::{Result, cuda, launcher::REAL_NVCC};
use gpuwheel_plan::{CudaView, View};

use super::{CUDA_ROOT_FILES, cuda_root, cuda_tool_paths, is_cuda_header, list_layer_dir};
use crate::Provisioner;

/// The content of `nvcc.profile`, which tells nvcc where the rest of the toolkit is.
///
/// The view's `bin` is not added to PATH, because nvcc would then use the launcher there as `cl`.
const NVCC_PROFILE: &str = r#"TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH);$(_HERE_);
INCLUDES += "-I$(TOP)/include" "-I$(TOP)/include/cccl" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "/LIBPATH:$(TOP)/lib/x64"
"#;

impl Provisioner<'_> {
    /// Adds the programs, headers and libraries of the toolkit whose compiler is `nvcc`.
    pub(super) fn add_cuda_toolkit(&self, view: &View, cuda: &CudaView, nvcc: &Utf8Path) -> Result<()> {
        fs_err::create_dir_all(view.path("include"))?;
        fs_err::create_dir_all(view.lib())?;
        self.add_cuda_programs(view, cuda, nvcc)?;

        for layer in &cuda.layers {
            self.add_layer(view, layer)?;
        }
        // This comes last, so that an import library is created only if no layer has one.
        for layer in &cuda.layers {
            if let Some(dll_dir) = &layer.dlls {
                self.add_dlls(view, dll_dir)?;
            }
        }
        Ok(())
    }

    fn add_cuda_programs(&self, view: &View, cuda: &CudaView, nvcc: &Utf8Path) -> Result<()> {
        let real_nvcc = view.path(REAL_NVCC);
        let real_nvcc_dir = real_nvcc.with_file_name("");
        fs_err::create_dir_all(&real_nvcc_dir)?;
        self.copy_program(nvcc, &real_nvcc)?;
        fs_err::write(real_nvcc_dir.join("nvcc.profile"), NVCC_PROFILE)?;

        // The names are also tried without `.exe`, because `crt` is a folder.
        let tools: Vec<_> =
            cuda_tool_paths(cuda).flat_map(|path| [path.with_extension("exe"), path]).collect();
        self.link_all_into(tools.clone(), &real_nvcc_dir)?;
        self.link_all_into(tools, &view.bin())?;

        let root = cuda_root(nvcc);
        self.link_all_into(CUDA_ROOT_FILES.map(|name| root.join(name)), &view.dir)
    }

    /// Links to the headers and `.lib` files of one layer, such as the toolkit itself or a Python package.
    fn add_layer(&self, view: &View, layer: &LibraryDirs) -> Result<()> {
        self.link_all_into(list_layer_dir(layer, &layer.include, is_cuda_header), &view.path("include"))?;

        let mut libraries = list_layer_dir(layer, &layer.lib, is_cuda_library);
        libraries.retain(|path| path.extension() == Some("lib"));
        self.link_all_into(libraries, &view.lib())
    }

    /// Links to CUDA's DLLs in `dll_dir`, and creates an import library for each that has none.
    fn add_dlls(&self, view: &View, dll_dir: &Utf8Path) -> Result<()> {
        let destination = view.path(if dll_dir.ends_with("bin") { "bin" } else { "bin/x64" });
        fs_err::create_dir_all(&destination)?;

        for dll in list_dir(dll_dir) {
            let Some(file_name) = dll.file_name().filter(|name| is_cuda_dll(name)) else { continue };
            let Some(link_name) = cuda::link_name(file_name) else { continue };

            // Some packages load these DLLs from CUDA_PATH. They are too large to copy if linking fails.
            let _ = std::fs::hard_link(&dll, destination.join(file_name));

            let import_library = view.lib().join(format!("{link_name}.lib"));
            if !import_library.exists() {
                let created = self.create_import_library(&dll, &view.launcher.cxx.path)?;
                self.link_if_absent(&created, &import_library)?;
            }
        }
        Ok(())
    }

    /// Creates a hard link to a file, or a junction to a folder, with fallbacks for both.
    pub(super) fn create_link(&self, target: &Utf8Path, link: &Utf8Path) -> Result<()> {
        if target.is_file() {
            // Only a user who may change a file may create a hard link to it.
            return std::fs::hard_link(target, link).or_else(|_| self.copy_program(target, link));
        }

        // Some volumes have no junctions. A junction that leads to a network share, or was created over
        // SSH, may exist but not be followed, so it is tested by listing it.
        if junction::create(target, link).is_ok() && link.read_dir().is_ok() {
            return Ok(());
        }
        let _ = std::fs::remove_dir(link);
        fs_err::create_dir_all(link)?;
        self.link_all_into(list_dir(target), link)
    }
}

fn is_cuda_library(name: &str) -> bool {
    ["cu", "nv", "npp"].iter().any(|prefix| name.starts_with(prefix))
}

fn is_cuda_dll(name: &str) -> bool {
    name.ends_with(".dll") && !name.ends_with(".alt.dll") && cuda::is_gpu_library(name)
}
