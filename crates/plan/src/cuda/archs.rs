//! Chooses the CUDA architectures to build for, and checks that torch and the project support them.

use gpuwheel_config::Profile;
use gpuwheel_host::{cuda::Toolkit, torch::Torch};
use gpuwheel_model::{
    ArchList, Cause, Failure, Result, Target, Vendor,
    cuda::{self, ArchRequest, Code, Sm, Suffix},
    launcher::RewriteMode,
    text,
};

use super::catalog::CATALOG;
use crate::{builder::PlanBuilder, targets};

const TORCH_ARCH_VARIABLE: &str = "TORCH_CUDA_ARCH_LIST";
/// Where users list their architectures, from the strongest to the weakest. `-D` marks a CMake option.
const ARCH_VARIABLES: [&str; 3] = [TORCH_ARCH_VARIABLE, "-DCMAKE_CUDA_ARCHITECTURES", "CUDAARCHS"];

/// The GPUs that the user names or has. It is `None` if a default list applies.
pub(super) fn requested(builder: &mut PlanBuilder) -> Result<Option<Vec<ArchRequest>>> {
    let mut variables = targets::read_arch_variables(builder, &ARCH_VARIABLES);
    for variable in &mut variables {
        variable.value = add_implied_ptx(variable.name, &variable.value);
    }
    let requested = targets::requested_targets(builder, Vendor::Cuda, &variables)?;
    Ok(requested.map(|targets| targets.into_iter().filter_map(Target::cuda).collect()))
}

/// Adds `+PTX` wherever the tool that reads `variable` would add PTX unasked.
///
/// The plan overwrites these variables. This step makes the new value mean what the user's value meant.
fn add_implied_ptx(variable: &str, list: &str) -> String {
    if variable == TORCH_ARCH_VARIABLE {
        add_ptx_implied_by_torch(list)
    } else {
        add_ptx_implied_by_cmake(list)
    }
}

/// To CMake, a bare number such as `90` means both the cubin and PTX.
fn add_ptx_implied_by_cmake(list: &str) -> String {
    let entries = list
        .split(';')
        .map(|entry| if entry.parse::<Sm>().is_ok() { format!("{entry}+PTX") } else { entry.to_owned() });
    text::join(entries, ";")
}

/// To torch, the name of a generation such as `Ampere` includes PTX for its newest chip.
fn add_ptx_implied_by_torch(list: &str) -> String {
    let entries: Vec<_> = list.split([';', ' ']).map(|entry| entry.trim_matches(['"', '\''])).collect();
    let is_valid = entries.iter().all(|entry| entry.is_empty() || entry.parse::<ArchList>().is_ok());
    let names_a_generation = entries.iter().any(|entry| cuda::is_generation_with_ptx(entry));
    if !is_valid || !names_a_generation {
        return list.to_owned();
    }

    let entries = entries.into_iter().map(|entry| {
        if cuda::is_generation_with_ptx(entry) { format!("{entry}+PTX") } else { entry.to_owned() }
    });
    text::join(entries, ";")
}

/// Checks that both torch and the project support every architecture that the user asks for.
pub(super) fn check_supported(
    builder: &PlanBuilder,
    archs: &[ArchRequest],
    torch: Option<&Torch>,
) -> Result<()> {
    let refuse = |problem: String, remedy: &str| {
        let message = format!("{problem} (from {})", builder.origin("archs"));
        Err(Failure::new(Cause::UnsupportedArch, message, remedy))
    };

    for arch in archs {
        if let Some(torch) = torch
            && !is_known_to_torch(torch, arch)
        {
            let problem = format!("torch {} does not know {arch}", torch.version);
            return refuse(problem, "Choose another --arch, or a newer --torch.");
        }
        if !is_allowed_by_project(builder, arch) {
            let supported =
                text::join(supported_by_project(builder.profile).iter().map(|sm| sm.dotted()), ", ");
            let problem = format!("{} has no kernels that run on {arch}", builder.project.name);
            return refuse(
                problem,
                &format!("Choose among {supported}, or try it anyway with --replace-archs."),
            );
        }
    }
    Ok(())
}

/// Returns the project's own default list, or else gpuwheel's, without the architectures that
/// cannot be built.
pub(super) fn choose_defaults(
    builder: &mut PlanBuilder,
    toolkit: &Toolkit,
    torch: Option<&Torch>,
) -> Result<Vec<ArchRequest>> {
    let can_be_built = |arch: &ArchRequest| {
        toolkit.archs.contains(&arch.sm.number)
            && torch.is_none_or(|torch| is_known_to_torch(torch, arch))
            && is_allowed_by_project(builder, arch)
    };

    let mut project_archs = project_defaults(builder);
    project_archs.retain(can_be_built);
    if !project_archs.is_empty() && !builder.is_cross() {
        builder.record_origin("archs", "the project's own list, as no GPU is visible");
        return Ok(project_archs);
    }

    let mut archs = CATALOG.default_archs(builder).to_vec();
    archs.retain(can_be_built);
    if archs.is_empty() {
        let message = format!("CUDA {} builds none of the default architectures", toolkit.version);
        return Err(Failure::new(Cause::NoArch, message, "Name one with --arch."));
    }
    Ok(archs)
}

/// The architectures that the project's build files use when no variable names any.
///
/// The plan always sets those variables, so the project would otherwise never get to use its list.
fn project_defaults(builder: &PlanBuilder) -> Vec<ArchRequest> {
    let mut archs = Vec::new();
    for (variable, list) in &builder.project.default_archs {
        if let Ok(list) = add_implied_ptx(variable, list).parse::<ArchList>() {
            archs.extend(list.targets.into_iter().filter_map(Target::cuda));
        }
    }
    ArchRequest::merge(archs)
}

/// If it is not known which architectures this torch accepts, it is assumed to accept all.
fn is_known_to_torch(torch: &Torch, arch: &ArchRequest) -> bool {
    torch.cuda_archs.is_empty() || torch.cuda_archs.contains(&without_family_suffix(arch.sm))
}

fn is_allowed_by_project(builder: &PlanBuilder, arch: &ArchRequest) -> bool {
    let supported = supported_by_project(builder.profile);
    supported.is_empty()
        || nearest_supported(&supported, *arch).is_some()
        || builder.settings.rewrite == RewriteMode::ReplaceArchs
}

/// The only architectures that the project can be built for. The list is empty if its profile sets no limit.
pub(super) fn supported_by_project(profile: &Profile) -> Vec<Sm> {
    profile.switches(Vendor::Cuda).archs.iter().filter_map(|target| Some(target.cuda()?.sm)).collect()
}

/// Turns `10.0f` into `10.0`, because torch does not know the `f` suffix.
pub(super) fn without_family_suffix(sm: Sm) -> Sm {
    if sm.suffix == Suffix::Family { Sm::plain(sm.number) } else { sm }
}

/// The newest of the `supported` architectures whose source code suits `arch`.
///
/// A Tegra chip can use that source code but cannot load the cubin. The launcher adds a cubin for it.
pub(super) fn nearest_supported(supported: &[Sm], arch: ArchRequest) -> Option<Sm> {
    let suits = |sm: &Sm| {
        let has_same_major = sm.number / 10 == arch.sm.number / 10;
        let is_earlier_in_family =
            sm.suffix == Suffix::Plain && has_same_major && sm.number <= arch.sm.number;
        is_earlier_in_family || arch.is_served_by(Code::Cubin(*sm))
    };
    supported.iter().copied().filter(suits).max()
}

/// The architectures that the launcher should make sure of.
///
/// If the project has a cubin that runs on a requested GPU, the launcher is asked for that cubin. It would
/// otherwise add a second one for the same GPU.
pub(super) fn for_launcher(builder: &PlanBuilder, archs: &[ArchRequest]) -> Vec<ArchRequest> {
    let supported = supported_by_project(builder.profile);
    let mut launcher_archs = archs.to_vec();
    for arch in &mut launcher_archs {
        if builder.settings.rewrite == RewriteMode::Narrow
            && let Some(sm) = nearest_supported(&supported, *arch)
            && sm.number != arch.sm.number
            && arch.is_served_by(Code::Cubin(sm))
        {
            arch.sm = sm;
        }
    }
    ArchRequest::merge(launcher_archs)
}
