//! Checks whether a wheel's own device code supports the required GPUs.

use std::collections::BTreeSet;

use gpuwheel_model::{Arch, Target, Vendor, Version, vendors};

use crate::{
    binary::Binary,
    gpu_requirements::{GpuRequirements, gpu_of_target},
    inspection::Inspection,
};

/// What is known in advance about the project's own kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelExpectation {
    /// The project has kernel sources, so the wheel must contain their code.
    Kernels,
    /// The project has no kernel sources that we know of, so linking a GPU library is enough.
    KernelsOrGpuLibrary,
    /// The project's profile or configuration says that it has no kernels.
    Nothing,
}

/// Why a wheel passes the check.
#[derive(Debug, PartialEq)]
pub enum GpuSupport {
    /// The wheel has its own device code for these architectures, which cover every required target.
    DeviceCode(BTreeSet<Arch>),
    /// The wheel has no kernels, but calls these GPU libraries.
    CallsLibraries(Vec<String>),
    /// The wheel's kernels are in these kernel packs, which its requirements install.
    ExternalPacks(BTreeSet<String>),
    /// The wheel is not expected to have device code.
    NothingExpected,
}

/// Why a wheel fails the check.
#[derive(Debug, PartialEq)]
pub enum DeviceCodeError {
    /// The wheel has no device code of its own.
    NoDeviceCode,
    /// The wheel's kernels are in these kernel packs, which it neither contains nor requires.
    PacksMissing(BTreeSet<String>),
    /// The wheel has code only for these architectures, which belong to a different vendor.
    OtherVendor(BTreeSet<Arch>),
    /// The wheel has code of the right vendor, but not for every target.
    MissingTargets {
        /// The required targets that it has no code for.
        requests: Vec<Target>,
        /// The architectures that it has code for.
        present: BTreeSet<Arch>,
    },
    /// The wheel has only PTX for a GPU, and that PTX is too new for this machine's driver.
    PtxTooNew {
        gpu: Target,
        /// The newest CUDA version whose PTX the driver can compile.
        driver: Version,
    },
}

/// Checks that the project's own binaries in `wheel` can run on every required target.
pub fn check_device_code(
    wheel: &Inspection,
    requirements: GpuRequirements,
    expectation: KernelExpectation,
) -> Result<GpuSupport, DeviceCodeError> {
    let own_binaries: Vec<&Binary> = wheel.own_binaries().collect();
    let (archs, other_vendor_archs): (BTreeSet<Arch>, BTreeSet<Arch>) = usable_archs(wheel, &own_binaries)
        .into_iter()
        .partition(|arch| requirements.accepts_vendor(arch.vendor()));
    let has_code_for = |target: &Target| archs.iter().any(|arch| target.is_satisfied_by(*arch));
    let missing_targets: Vec<Target> =
        requirements.targets.iter().copied().filter(|target| !has_code_for(target)).collect();

    if !archs.is_empty() && missing_targets.is_empty() {
        check_ptx_limit(&own_binaries, requirements)?;
        return Ok(GpuSupport::DeviceCode(archs));
    }
    if expectation == KernelExpectation::Nothing {
        return Ok(GpuSupport::NothingExpected);
    }
    if !archs.is_empty() {
        return Err(DeviceCodeError::MissingTargets { requests: missing_targets, present: archs });
    }

    let packs: BTreeSet<String> =
        own_binaries.iter().flat_map(|binary| &binary.kernel_packs).cloned().collect();
    if !packs.is_empty() && requirements.accepts_vendor(Vendor::Rocm) {
        return if requires_pack_packages(wheel, requirements.targets) {
            Ok(GpuSupport::ExternalPacks(packs))
        } else {
            Err(DeviceCodeError::PacksMissing(packs))
        };
    }

    let gpu_libraries = linked_gpu_libraries(&own_binaries, requirements);
    if expectation == KernelExpectation::KernelsOrGpuLibrary && !gpu_libraries.is_empty() {
        return Ok(GpuSupport::CallsLibraries(gpu_libraries.into_iter().collect()));
    }
    if !other_vendor_archs.is_empty() {
        return Err(DeviceCodeError::OtherVendor(other_vendor_archs));
    }
    Err(DeviceCodeError::NoDeviceCode)
}

/// The architectures for which `binaries` have code that can run where `wheel` is installed.
fn usable_archs(wheel: &Inspection, binaries: &[&Binary]) -> BTreeSet<Arch> {
    let mut archs: BTreeSet<Arch> =
        binaries.iter().flat_map(|binary| &binary.runnable_archs).copied().collect();

    // Metal shader sources get packed into Linux and Windows wheels too, where nothing can run them.
    let installs_on_apple = wheel.tags.is_empty() || wheel.tags.iter().any(|tag| tag_allows_apple(tag));
    if !installs_on_apple {
        archs.remove(&Arch::Metal);
    }
    archs
}

fn tag_allows_apple(tag: &str) -> bool {
    ["-any", "-macosx_", "-ios_"].iter().any(|platform| tag.contains(platform))
}

/// Fails if a required CUDA GPU can run no translation unit, once PTX that its driver rejects is left out.
fn check_ptx_limit(binaries: &[&Binary], requirements: GpuRequirements) -> Result<(), DeviceCodeError> {
    let Some(ptx_limit) = requirements.ptx_limit else { return Ok(()) };
    for target in requirements.targets {
        let gpu = gpu_of_target(*target);
        let mut units = binaries.iter().flat_map(|binary| &binary.units);
        if gpu.cuda().is_some() && !units.any(|unit| unit.runs_on(gpu, Some(ptx_limit))) {
            return Err(DeviceCodeError::PtxTooNew { gpu, driver: ptx_limit.cuda });
        }
    }
    Ok(())
}

/// Whether the wheel's requirements mention every target.
///
/// A split build of ROCm puts each target's kernel packs in a package that is named after the target.
fn requires_pack_packages(wheel: &Inspection, targets: &[Target]) -> bool {
    let words: BTreeSet<&str> = wheel
        .requires
        .iter()
        .flat_map(|requirement| requirement.as_str().split(|character: char| !character.is_alphanumeric()))
        .collect();
    let is_mentioned =
        |target: &Target| target.rocm().is_some_and(|gfx| words.contains(gfx.processor.to_string().as_str()));
    !wheel.requires.is_empty() && targets.iter().all(is_mentioned)
}

/// The names of the required vendor's GPU libraries that `binaries` need.
fn linked_gpu_libraries(binaries: &[&Binary], requirements: GpuRequirements) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for library in binaries.iter().flat_map(|binary| &binary.linking.needed_libraries) {
        if vendors::gpu_vendor_of_library(library).is_some_and(|vendor| requirements.accepts_vendor(vendor)) {
            // On macOS, shorten the path of a framework to its name, such as `Metal.framework`.
            let framework = library.split('/').find(|component| component.ends_with(".framework"));
            names.insert(framework.unwrap_or(library).to_owned());
        }
    }
    names
}

#[cfg(test)]
mod tests;
