//! The description of a GPU that all vendors share.

use gpuwheel_model::Target;
use serde::{Deserialize, Serialize};

/// A GPU of any vendor that programs on this machine can see.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VisibleGpu {
    /// The name to show to users, such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// What code must be compiled for to run on this GPU.
    pub target: Target,
}
