//! Compiles small HIP and SYCL libraries with AMD's and Intel's real compilers.

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use xshell::{Shell, cmd};

/// `answer` doubles a number in a kernel. That needs a GPU, so the checks call `version` instead.
const HIP_SOURCE: &str = r#"#include <hip/hip_runtime.h>
__global__ void twice(int* number) { *number *= 2; }
extern "C" void answer(int* number) { twice<<<1, 1>>>(number); }
extern "C" int version() {
    int version = 0;
    return hipRuntimeGetVersion(&version) == hipSuccess ? version : 0;
}
"#;

/// `answer` doubles a number in a kernel, which can run on a CPU.
const SYCL_SOURCE: &str = r#"#include <sycl/sycl.hpp>
extern "C" int answer(int input) {
    sycl::queue queue;
    int* number = sycl::malloc_shared<int>(1, queue);
    *number = input;
    queue.parallel_for(1, [=](sycl::id<1> index) { number[index] *= 2; }).wait();
    return *number;
}
"#;

/// AMD's hipcc and Intel's icpx.
pub(super) struct OffloadCompilers<'a> {
    shell: &'a Shell,
    icpx: Utf8PathBuf,
}

impl<'a> OffloadCompilers<'a> {
    /// Finds both compilers on PATH. If icpx is not there, it is fetched from conda-forge.
    pub(super) fn find(shell: &'a Shell) -> Result<Self> {
        which::which("hipcc").context("this check needs hipcc on PATH")?;
        let icpx = match which::which("icpx") {
            Ok(path) => path.try_into()?,
            Err(_) => gpuwheel_devkit::from_conda(&["dpcpp_linux-64=2025.3"])?.join("icpx"),
        };
        Ok(Self { shell, icpx })
    }

    /// Returns the path of one of the LLVM tools that come with Intel's compiler.
    pub(super) fn llvm_tool(&self, name: &str) -> Utf8PathBuf {
        self.icpx.with_file_name("compiler").join(name)
    }

    /// Compiles [`HIP_SOURCE`] for gfx90a. `options` choose the kind of output.
    pub(super) fn compile_hip(&self, options: &[&str], output: &Utf8Path) -> Result<()> {
        let source = output.with_extension("hip");
        fs_err::write(&source, HIP_SOURCE)?;
        cmd!(self.shell, "hipcc --offload-arch=gfx90a {options...} {source} -o {output}").quiet().run()?;
        Ok(())
    }

    /// Compiles [`SYCL_SOURCE`] into a shared library.
    pub(super) fn compile_sycl(&self, options: &[&str], output: &Utf8Path) -> Result<()> {
        let source = output.with_extension("cpp");
        fs_err::write(&source, SYCL_SOURCE)?;
        let icpx = &self.icpx;
        cmd!(self.shell, "{icpx} -fsycl -shared -fPIC {options...} {source} -o {output}").quiet().run()?;
        Ok(())
    }
}
