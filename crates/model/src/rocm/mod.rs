//! What gpuwheel knows about AMD's ROCm: its compile targets and its shared libraries.

mod code_object;
mod gfx;
mod libraries;

pub use gfx::{GfxTarget, Processor, products};
pub(crate) use libraries::RocmCatalog;
