//! Installs a fake CUDA toolkit in the layout of NVIDIA's installer. Its nvcc compiles nothing.

use anyhow::Result;
use camino::Utf8PathBuf;

use crate::{
    fake_tool::FakeTool,
    files::{join_native, write_creating_folders},
    program_files::ProgramFiles,
    test_kit::TestKit,
};

const NVCC_PROFILE: &str = r#"TOP              = $(_HERE_)/..
CICC_PATH        = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH            += $(CICC_PATH);$(_HERE_);$(TOP)/lib;
INCLUDES        += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES        =+ $(_SPACE_) "/LIBPATH:$(TOP)/lib/$(_WIN_PLATFORM_)"
"#;

/// The version of a fake CUDA toolkit.
#[derive(Clone, Copy, Debug)]
pub struct CudaToolkit {
    pub major: u32,
    pub minor: u32,
}

impl CudaToolkit {
    /// Installs the toolkit and returns its root folder.
    ///
    /// Each library file contains only the name of its architecture's folder, so that a test can tell
    /// which one was chosen.
    pub fn install(self, kit: &TestKit, program_files: &ProgramFiles) -> Result<Utf8PathBuf> {
        let Self { major, minor } = self;
        let root = join_native(
            &program_files.native,
            &format!("NVIDIA GPU Computing Toolkit/CUDA/v{major}.{minor}"),
        );
        let write = |path: &str, text: &str| write_creating_folders(&join_native(&root, path), text);

        let nvcc = FakeTool::Nvcc { version: (major, minor), gpu_codes: self.gpu_codes() };
        nvcc.install(kit, &join_native(&root, "bin/nvcc.exe"))?;
        write("bin/nvcc.profile", NVCC_PROFILE)?;

        let runtime_version = major * 1000 + minor * 10;
        write("include/cuda_runtime_api.h", &format!("#define CUDART_VERSION  {runtime_version}\n"))?;
        write("include/cuda_runtime.h", "#include \"crt/host_config.h\"\n#include \"cuda_runtime_api.h\"\n")?;
        write("include/crt/host_config.h", &self.host_config_header())?;

        for architecture in ["x64", "Win32"] {
            for library in ["cuda", "cudadevrt", "cudart", "cudart_static"] {
                write(&format!("lib/{architecture}/{library}.lib"), architecture)?;
            }
        }
        Ok(root)
    }

    /// Returns the GPU architectures that the real toolkit of this version supports.
    fn gpu_codes(self) -> Vec<u32> {
        let in_every_cuda_12: &[u32] = &[50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90];
        match (self.major, self.minor) {
            (..=11, _) => [&[35, 37], in_every_cuda_12].concat(),
            (12, ..=7) => in_every_cuda_12.to_vec(),
            (12, 8) => [in_every_cuda_12, &[100, 101, 120]].concat(),
            (12, _) => [in_every_cuda_12, &[100, 101, 103, 120, 121]].concat(),
            _ => vec![75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121],
        }
    }

    /// Returns a `host_config.h` that rejects the same versions of MSVC as the real toolkit's.
    fn host_config_header(self) -> String {
        let oldest_supported = if self.major < 13 { 1910 } else { 1920 };
        let first_too_new = match (self.major, self.minor) {
            version if version < (12, 4) => 1940,
            version if version < (13, 2) => 1950,
            _ => 1960,
        };
        format!(
            "#if defined(_WIN32)\n#if _MSC_VER < {oldest_supported} || _MSC_VER >= {first_too_new}\n\
             #error -- unsupported Microsoft Visual Studio version!\n#endif\n#endif\n"
        )
    }
}
