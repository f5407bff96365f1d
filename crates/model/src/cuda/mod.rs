//! What gpuwheel knows about NVIDIA's CUDA: its architectures, libraries and Python packages.

mod catalog;
mod code;
mod gpus;
mod libraries;
mod packages;
mod ptx;
mod request;
mod variables;

pub(crate) use catalog::CudaCatalog;
pub use code::{Code, Sm, Suffix};
pub(crate) use gpus::{generations, unlisted_products};
pub use gpus::{is_generation_with_ptx, products};
pub use libraries::{Library, is_gpu_library, libraries, link_name};
pub use packages::Package;
pub use ptx::PtxLimit;
pub use request::ArchRequest;
pub(crate) use request::strip_ptx_suffix;
pub use variables::{is_versioned_variable, version_in_variable_name, versioned_variables};
