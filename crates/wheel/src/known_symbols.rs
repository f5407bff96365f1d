//! Recognises from a symbol's name which library defines it.
//!
//! ELF does not record which library an import comes from, so the name is the only evidence.

/// The outermost namespaces and function names of torch's symbols. A trailing `*` stands for any text.
const TORCH_NAMES: [&str; 9] =
    ["c10", "at", "torch", "caffe2", "c10d", "pybind11", "aoti_torch_*", "torch_*", "THP*"];

/// The prefixes of the functions in GPU drivers. A capital letter follows the prefix, as in `cuInit`.
const DRIVER_PREFIXES: [&str; 7] = ["cu", "cuvid", "nvml", "NvEncode", "ze", "zes", "zet"];

/// `import torch` loads the GPU vendor's libraries, OpenMP and MKL so that every
/// module can use their symbols.
const LOADED_BY_TORCH_PREFIXES: [&str; 12] =
    ["cu", "__cuda", "nv", "nccl", "hip", "__hip", "roc", "omp_", "GOMP_", "__kmpc_", "mkl_", "cblas_"];

/// The prefixes of the symbols that the device link defines for relocatable device code.
const DEVICE_LINK_PREFIXES: [&str; 4] =
    ["__cudaRegisterLinkedBinary", "__fatbinwrap_", "__hip_fatbin", "__hip_gpubin_handle"];

const CPP_STANDARD_LIBRARY_PREFIXES: [&str; 6] =
    ["_ZSt", "_ZNSt", "__gxx_personality", "__cxa_", "_Znw", "_Zdl"];

/// Whether `symbol` belongs to torch, judging by its outermost namespace or its function name.
pub(crate) fn is_torch_symbol(symbol: &[u8]) -> bool {
    let name = outermost_name(symbol);
    TORCH_NAMES.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix.as_bytes()),
        None => name == pattern.as_bytes(),
    })
}

/// The first name in a mangled C++ symbol, such as `c10` in `_ZN3c105ErrorC1Ev`.
/// A C symbol is returned as it is.
fn outermost_name(symbol: &[u8]) -> &[u8] {
    let Some(mangled) = symbol.strip_prefix(b"_Z") else { return symbol };

    // Capital letters say what kind of symbol this is. Then comes the length of the name, and the name.
    let kind_length = mangled.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    let after_kind = &mangled[kind_length..];
    let digit_count = after_kind.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, after_digits) = after_kind.split_at(digit_count);
    let name_length = digits.iter().fold(0, |length, digit| length * 10 + usize::from(digit - b'0'));
    after_digits.get(..name_length).unwrap_or_default()
}

/// The name of the Python module that `symbol` initialises, if it is a module's entry point.
pub(crate) fn module_of_entry_point(symbol: &[u8]) -> Option<&[u8]> {
    symbol.strip_prefix(b"PyInit_").or(symbol.strip_prefix(b"PyModExport_"))
}

/// Whether `symbol` is part of Python's C API.
pub(crate) fn is_python_symbol(symbol: &str) -> bool {
    symbol.trim_start_matches('_').starts_with("Py")
}

/// Whether `symbol` is a function of a GPU driver.
pub(crate) fn is_driver_symbol(symbol: &str) -> bool {
    DRIVER_PREFIXES
        .iter()
        .filter_map(|prefix| symbol.strip_prefix(prefix))
        .any(|rest| rest.starts_with(char::is_uppercase))
}

/// Whether one of NVIDIA's libraries might define `symbol`.
/// NCCL and a few others do not version their symbols.
pub(crate) fn may_be_nvidia_symbol(symbol: &str) -> bool {
    has_any_prefix(symbol, &["cu", "nv", "nccl"])
}

/// Whether `symbol` belongs to one of the other libraries that `import torch` loads.
pub(crate) fn is_loaded_by_torch(symbol: &str) -> bool {
    has_any_prefix(symbol, &LOADED_BY_TORCH_PREFIXES)
}

/// Whether the device link defines `symbol`. If such a symbol is undefined, that link was never run.
pub(crate) fn is_device_link_symbol(symbol: &str) -> bool {
    has_any_prefix(symbol, &DEVICE_LINK_PREFIXES)
}

pub(crate) fn is_cuda_runtime_symbol(symbol: &str) -> bool {
    has_any_prefix(symbol, &["__cuda", "cuda"])
}

pub(crate) fn is_cpp_standard_library_symbol(symbol: &str) -> bool {
    has_any_prefix(symbol, &CPP_STANDARD_LIBRARY_PREFIXES)
}

fn has_any_prefix(symbol: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| symbol.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torch_symbol_is_recognised_by_its_outermost_name() {
        for (symbol, expected) in [
            ("_ZN3c105ErrorC2ENS_14SourceLocationESs", true),
            ("_ZNKR2at10TensorBase4nameEv", true),
            ("_ZTIN5torch8autograd4NodeE", true),
            ("_Z16THPVariable_WrapRKN2at10TensorBaseE", true),
            ("aoti_torch_get_dim", true),
            ("_ZN4demo3runERKN2at6TensorE", false),
            ("_ZN5atlas4gemmEv", false),
            ("_ZNSt6vectorIN3c106IValueEED1Ev", false),
            ("atexit", false),
            ("_Z999", false),
        ] {
            assert_eq!(is_torch_symbol(symbol.as_bytes()), expected, "{symbol}");
        }
    }
}
