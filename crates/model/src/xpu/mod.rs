//! What gpuwheel knows about Intel's GPUs (XPUs): their compile targets and their shared libraries.

mod hardware;
mod image;
mod libraries;
mod library_data;
mod packages;

pub use image::{Image, devices, products};
pub(crate) use libraries::XpuCatalog;
