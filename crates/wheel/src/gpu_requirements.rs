//! Describes the GPUs that a wheel is required to support.

use std::collections::BTreeSet;

use gpuwheel_model::{
    Target, Vendor,
    cuda::{ArchRequest, PtxLimit, Sm},
};

/// The device code that a wheel must contain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuRequirements<'a> {
    /// The vendor whose code counts. With `None`, any vendor's code does.
    pub vendor: Option<Vendor>,
    /// The targets that the wheel must have code for.
    pub targets: &'a [Target],
    /// The newest PTX that this machine's driver can compile.
    /// It is set if the wheel must run on this machine.
    pub ptx_limit: Option<&'a PtxLimit>,
}

impl GpuRequirements<'_> {
    pub(crate) fn accepts_vendor(self, vendor: Vendor) -> bool {
        self.vendor.is_none_or(|required| required == vendor)
    }

    /// The distinct GPUs that the targets stand for, sorted.
    pub(crate) fn gpus(self) -> BTreeSet<Target> {
        self.targets.iter().copied().map(gpu_of_target).collect()
    }
}

/// The GPU that `target` stands for.
/// For example, `9.0a` and `9.0+PTX` ask for forms of code for the GPU `9.0`.
pub(crate) fn gpu_of_target(target: Target) -> Target {
    match target.cuda() {
        Some(request) => Target::Cuda(ArchRequest::cubin(Sm::plain(request.sm.number))),
        None => target,
    }
}
