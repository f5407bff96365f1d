//! Generates CUDA files and projects that make the real nvcc use a chosen amount of memory.
//!
//! The memory is used by `cicc`, the part of nvcc that compiles device code.

use anyhow::Result;
use camino::Utf8Path;

/// `cicc` uses about this much memory on an empty file.
const CICC_BASE_MIB: u64 = 90;
/// `cicc` uses one more MiB for this many leaves of the tree of templates.
const LEAVES_PER_MIB: u64 = 49;

/// Returns the source of a kernel called `name`, for which `cicc` needs about `mib` MiB.
pub fn kernel(name: &str, mib: u64) -> String {
    format!("{}__global__ void {name}(int* x) {{ *x = 1; }}\n", ballast(mib))
}

/// Returns C++ code whose only effect is to make `cicc` use about `mib` MiB.
///
/// The code instantiates a large binary tree of templates. It also works in the device pass of hipcc and
/// icpx, though clang needs less memory for it.
pub fn ballast(mib: u64) -> String {
    let leaves = mib.saturating_sub(CICC_BASE_MIB) * LEAVES_PER_MIB + 1;
    format!(
        "#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__) || defined(__SYCL_DEVICE_ONLY__)
template <int First, int Count> struct Tree {{
  static constexpr int leaves = Tree<First, Count / 2>::leaves + Tree<First + Count / 2, Count - Count / 2>::leaves;
}};
template <int First> struct Tree<First, 1> {{ static constexpr int leaves = 1; }};
static_assert(Tree<0, {leaves}>::leaves == {leaves}, \"\");
#endif
"
    )
}

/// Writes a project that Ninja builds. `kernels` gives the name of each `.cu` file and the MiB that it needs.
pub fn write_project(dir: &Utf8Path, project_name: &str, kernels: &[(String, u64)]) -> Result<()> {
    let pyproject = format!(
        "[build-system]\n\
         requires = ['ninja']\n\
         build-backend = 'backend'\n\
         backend-path = ['.']\n\
         [project]\n\
         name = '{project_name}'\n"
    );
    fs_err::create_dir_all(dir)?;
    fs_err::write(dir.join("pyproject.toml"), pyproject)?;
    fs_err::write(dir.join("backend.py"), include_str!("../python/ninja_backend.py"))?;

    for (name, mib) in kernels {
        fs_err::write(dir.join(format!("{name}.cu")), kernel(name, *mib))?;
    }
    Ok(())
}
