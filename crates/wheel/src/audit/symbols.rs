//! What a symbol's name tells of where it comes from.

use gpuwheel_model::{Cause, Failure};

use super::some_of;

/// How the functions of a GPU's driver begin. A capital letter follows.
const DRIVERS: [&str; 7] = ["cu", "cuvid", "nvml", "NvEncode", "ze", "zes", "zet"];
/// `import torch` loads the vendor's libraries, OpenMP and MKL so that every module can use them.
const WITH_TORCH: [&str; 12] =
    ["cu", "__cuda", "nv", "nccl", "hip", "__hip", "roc", "omp_", "GOMP_", "__kmpc_", "mkl_", "cblas_"];
const UNLINKED_DEVICE_CODE: [&str; 4] =
    ["__cudaRegisterLinkedBinary", "__fatbinwrap_", "__hip_fatbin", "__hip_gpubin_handle"];

pub(super) fn is_pythons(symbol: &str) -> bool {
    symbol.trim_start_matches('_').starts_with("Py")
}

pub(crate) fn is_a_drivers(symbol: &str) -> bool {
    DRIVERS
        .iter()
        .filter_map(|start| symbol.strip_prefix(start))
        .any(|rest| rest.starts_with(char::is_uppercase))
}

/// NCCL and a few other libraries of NVIDIA's give their symbols no versions.
pub(super) fn may_be_nvidias(symbol: &str) -> bool {
    ["cu", "nv", "nccl"].iter().any(|start| symbol.starts_with(start))
}

pub(super) fn comes_with_torch(symbol: &str) -> bool {
    WITH_TORCH.iter().any(|start| symbol.starts_with(start))
}

pub(super) fn is_unlinked_device_code(symbol: &str) -> bool {
    UNLINKED_DEVICE_CODE.iter().any(|start| symbol.starts_with(start))
}

/// The failure of the binary at `path`, which uses `symbols` that nothing defines.
pub fn undefined(path: &str, symbols: &[&str]) -> Failure {
    let any = |is_it: fn(&str) -> bool| symbols.iter().any(|symbol| is_it(symbol));
    let (cause, remedy) = if any(is_unlinked_device_code) {
        (
            ": its device code was compiled as relocatable and never linked",
            "Add the device link: CUDA_RESOLVE_DEVICE_SYMBOLS ON in CMake, `dlink=True` for torch's CUDAExtension, or `nvcc -dlink`. Otherwise compile without `-rdc`.",
        )
    } else if any(|it| it.starts_with("__cuda") || it.starts_with("cuda")) {
        (": it is not linked with CUDA's runtime", "Link it with `-lcudart_static` or `-lcudart`.")
    } else if any(is_a_drivers) {
        (": it is not linked with the GPU's driver", "Link it with the driver's library, as with `-lcuda`.")
    } else if any(|it| {
        ["_ZSt", "_ZNSt", "__gxx_personality", "__cxa_", "_Znw", "_Zdl"]
            .iter()
            .any(|start| it.starts_with(start))
    }) {
        (
            ": it is not linked with C++'s standard library",
            "Link it with the C++ compiler, or add `-lstdc++`.",
        )
    } else {
        (
            "",
            "Add the source file or the library that defines it to the project's build. `c++filt` turns a name that begins with `_Z` into C++.",
        )
    };
    let message = format!("{path} uses {}, which nothing defines{cause}", some_of(symbols, ", "));
    Failure::new(Cause::UndefinedSymbol, message, remedy)
}
