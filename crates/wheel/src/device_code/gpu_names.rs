//! Lists the GPU products that can run a binary's device code.

use std::collections::BTreeSet;

use gpuwheel_model::{Arch, Target, xpu::Image};

/// The names of the known GPUs that can run code for at least one of `archs`.
pub(crate) fn gpus_that_run(archs: &BTreeSet<Arch>) -> Vec<&'static str> {
    // An Intel image that names no device does not show which GPUs can run it.
    let names_a_device = |arch: &Arch| *arch != Arch::Xpu(Image::Unnamed);

    let mut names = Vec::new();
    for (name, gpu) in Target::products() {
        if archs.iter().any(|arch| names_a_device(arch) && gpu.is_satisfied_by(*arch)) {
            names.push(name);
        }
    }
    if archs.contains(&Arch::Metal) {
        names.push("any Mac's");
    }
    names
}
