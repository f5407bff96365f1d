//! CUDA's architectures and libraries.

mod code;
mod libraries;
mod packages;
mod ptx;
mod request;
mod variables;

pub use code::{Code, Sm, Suffix};
pub use libraries::{Library, is_gpu_library, libraries};
pub(crate) use libraries::{Nvidia, dll_link_name};
pub use packages::Package;
pub use ptx::PtxLimit;
pub use request::{ArchRequest, is_generation_with_ptx, products};
pub(crate) use request::{generations, other_products, split_ptx};
pub use variables::{is_versioned_variable, version_in_name, versioned_variables};

pub use crate::vendors::link_name;
