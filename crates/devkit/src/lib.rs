//! Outside tools for this repository's tests, benchmarks and lints.
//!
//! gpuwheel's own provisioner fetches most of them, so a fresh machine needs no set-up and no root.

#![forbid(unsafe_code)]

mod cached_dir;
mod cuobjdump;
mod installers;
mod locations;
mod packages;
pub mod processes;
mod published;
pub mod workload;

pub use cached_dir::cached_dir;
pub use cuobjdump::{cuobjdump, cuobjdump_targets};
pub use installers::{INSTALLERS, install_with};
pub use locations::{cache_dir, repository};
pub use packages::{from_conda, from_conda_for, from_pypi};
pub use published::published;
