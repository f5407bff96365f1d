//! Collects facts about a machine ([`Host`]) and a project ([`project::Project`]) as plain data.
//!
//! To *probe* is to read files and to run short commands such as `nvcc --version`. Probing changes
//! nothing on the machine and makes no choice: the planner chooses among what is found here.

// The only unsafe code is a Windows system call in `memory_limit`.
#![cfg_attr(not(windows), forbid(unsafe_code))]

pub mod apple;
mod batch_file;
mod cache;
mod cgroup;
pub mod compiler;
pub mod cuda;
mod env;
mod files;
mod found_by;
mod gpu;
mod host;
mod index_settings;
mod memory_limit;
mod probe;
pub mod project;
pub mod python;
pub mod report;
mod resources;
pub mod rocm;
pub mod sdk;
mod threads;
mod toolkit_search;
mod tools;
pub mod torch;
mod user_file;
pub mod visual_studio;
pub mod volumes;
pub mod xpu;

pub use cache::{Cache, CacheBucket, Installed};
pub use env::Env;
pub use files::{file_stamp, list_dir};
pub use found_by::{FoundBy, RejectedCandidate};
pub use gpu::VisibleGpu;
pub use host::{Host, ProbeOptions, visible_gpus};
pub use index_settings::{IndexSettings, uv_config_files};
pub use memory_limit::MemoryLimit;
pub use probe::{ProbeError, run_probe};
pub use resources::{Cpus, Memory, MemoryGauge};
pub use tools::{COMPILER_CACHES, Tool};
pub use user_file::{read_text, read_toml_or_empty};
