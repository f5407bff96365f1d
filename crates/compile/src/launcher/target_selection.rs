//! Chooses the CUDA targets to compile a file for, given the project's list and the requested GPUs.
//!
//! A project may list ten targets when the user asked for one GPU. The list is narrowed to the targets
//! that a requested GPU would really run. A requested GPU that the list does not cover gets a target
//! of its own, where that is safe.
//!
//! A *plain* target has no suffix. `sm_90` is plain, whereas `sm_90a` and `sm_100f` use features of one
//! chip or one family.

use gpuwheel_model::{
    cuda::{ArchRequest, Code, Sm, Suffix},
    launcher::CudaLauncherConfig,
};

use super::nvcc_targets::Target;

/// Returns exactly the targets that `requests` ask for, without regard to any list of the project's.
pub(super) fn requested_targets(requests: &[ArchRequest]) -> Vec<Target> {
    ArchRequest::requested_code(requests).into_iter().map(Target::from_code).collect()
}

/// Returns the requested GPUs that should get a target of their own, because `listed` has none for them.
pub(super) fn gpus_to_add(listed: &[Target], cuda: &CudaLauncherConfig) -> Vec<Sm> {
    let supported = supported_targets(listed, cuda);
    if cuda.requests_are_defaults && !supported.is_empty() {
        return Vec::new();
    }

    let portable_archs = portable_arch_numbers(listed);
    let mut gpus = Vec::new();
    for &request in &cuda.requests {
        // A GPU older than every portable target is never added. Code behind `#if __CUDA_ARCH__` would
        // silently be left out of its binary.
        let source_supports_gpu = portable_archs.iter().any(|&arch| arch <= request.sm.number);
        if !source_supports_gpu {
            continue;
        }

        let needs_own_target = if request.cubin {
            needs_own_cubin(request, &supported, &portable_archs)
        } else {
            targets_for_request(request, &supported, &cuda.requests).is_empty()
        };
        if needs_own_target {
            gpus.push(request.sm);
        }
    }
    gpus
}

/// Returns the `sm_` numbers of the listed targets which show that the source also works on later GPUs.
///
/// Those are the plain targets, except for plain PTX beside a target such as `sm_90a` or `sm_100f`.
/// Such PTX is only a fallback in a file that is written for one family.
fn portable_arch_numbers(listed: &[Target]) -> Vec<u16> {
    let has_suffixed_target =
        |number: u16| listed.iter().any(|target| target.virtual_arch.number == number && !is_plain(target));
    let is_fallback_ptx =
        |target: &Target| target.code.is_ptx() && has_suffixed_target(target.virtual_arch.number);
    listed
        .iter()
        .filter(|target| is_plain(target) && !is_fallback_ptx(target))
        .map(|target| target.code.sm().number)
        .collect()
}

/// Whether a GPU needs a cubin that the project does not list.
///
/// It does if no supported cubin runs on it. It also does if it is newer than every portable target
/// and only plain cubins of older GPUs run on it.
fn needs_own_cubin(request: ArchRequest, supported: &[Target], portable_archs: &[u16]) -> bool {
    let matching_cubins: Vec<_> = supported
        .iter()
        .filter(|target| !target.code.is_ptx() && request.is_served_by(target.code))
        .collect();
    if matching_cubins.is_empty() {
        return true;
    }
    let is_newer_than_the_list = portable_archs.iter().all(|&arch| arch < request.sm.number);
    is_newer_than_the_list && matching_cubins.into_iter().all(is_plain)
}

/// Returns the targets to compile. `added_gpus` are those of [`gpus_to_add`] that really get their
/// own target.
pub(super) fn select_targets(listed: &[Target], cuda: &CudaLauncherConfig, added_gpus: &[Sm]) -> Vec<Target> {
    if listed.is_empty() {
        return requested_targets(&cuda.requests);
    }
    let supported = supported_targets(listed, cuda);
    if cuda.requests_are_defaults && !supported.is_empty() {
        return supported;
    }

    let uses_lto = supported.iter().any(|target| target.is_lto);
    let mut selected = Vec::new();
    for &request in &cuda.requests {
        if added_gpus.contains(&request.sm) {
            for target in requested_targets(&[request]) {
                selected.push(Target { is_lto: uses_lto && !target.code.is_ptx(), ..target });
            }
        } else {
            selected.extend(targets_for_request(request, &supported, &cuda.requests));
        }
    }
    selected.sort();
    selected.dedup();
    if !selected.is_empty() {
        return selected;
    }

    // The file serves none of the requested GPUs. It keeps its own targets, because other files link
    // against its host code.
    if supported.is_empty() { listed.to_vec() } else { supported }
}

/// Returns the listed targets that the toolkit can compile.
fn supported_targets(listed: &[Target], cuda: &CudaLauncherConfig) -> Vec<Target> {
    let is_supported = |sm: Sm| cuda.supported.contains(&sm.number);
    listed
        .iter()
        .copied()
        .filter(|target| is_supported(target.virtual_arch) && is_supported(target.code.sm()))
        .collect()
}

fn is_plain(target: &Target) -> bool {
    target.virtual_arch.suffix == Suffix::Plain && target.code.sm().suffix == Suffix::Plain
}

/// Returns the targets that one requested GPU needs, derived from the project's `supported` ones.
fn targets_for_request(
    request: ArchRequest,
    supported: &[Target],
    all_requests: &[ArchRequest],
) -> Vec<Target> {
    let mut targets = Vec::new();
    if request.cubin
        && let Some(best) = best_match(request, supported, all_requests)
    {
        let best_sm = best.code.sm();
        let only_lacks_the_suffix =
            !best.code.is_ptx() && best_sm.number == request.sm.number && best_sm.suffix < request.sm.suffix;
        if only_lacks_the_suffix {
            // A suffix only enables more features of the same chip, so the requested one is safe to use.
            targets.push(Target {
                code: Code::Cubin(request.sm),
                virtual_arch: request.sm,
                is_lto: best.is_lto,
            });
        } else {
            // The project may list the same cubin both with and without link-time optimisation.
            let is_same_code =
                |target: &&Target| target.code == best.code && target.virtual_arch == best.virtual_arch;
            targets.extend(supported.iter().filter(is_same_code));
        }
    }

    if request.ptx
        && let Some(arch) = best_ptx_arch(request, supported.iter().chain(&targets))
    {
        targets.push(Target::from_code(Code::Ptx(arch)));
    }
    targets
}

/// Returns the supported target that suits the requested GPU best.
fn best_match(request: ArchRequest, supported: &[Target], all_requests: &[ArchRequest]) -> Option<Target> {
    // A request for `9.0` prefers the project's `sm_90a` to its `sm_90`, unless `9.0a` is requested too.
    let is_chip_requested_twice =
        all_requests.iter().any(|other| other.sm.number == request.sm.number && other.sm != request.sm);
    let prefers_exact_match = is_chip_requested_twice || request.sm.suffix != Suffix::Plain;

    // The criteria are in order of importance.
    let preference = |target: &Target| {
        let sm = target.code.sm();
        let is_cubin = !target.code.is_ptx();
        let is_preferred_exact_match = prefers_exact_match && sm == request.sm;
        (is_cubin, sm.number, is_preferred_exact_match, sm.suffix, target.virtual_arch)
    };
    supported.iter().copied().filter(|target| request.is_served_by(target.code)).max_by_key(preference)
}

/// Returns the virtual architecture, among those of `candidates`, whose PTX suits a `+PTX` request best.
fn best_ptx_arch<'a>(request: ArchRequest, candidates: impl Iterator<Item = &'a Target>) -> Option<Sm> {
    // After an exact match comes plain PTX. Only that runs on later GPUs, which is what `+PTX` is for.
    let preference = |arch: &Sm| (*arch == request.sm, arch.suffix == Suffix::Plain, *arch);
    candidates
        .map(|target| target.virtual_arch)
        .filter(|arch| Code::Ptx(*arch).runs_on(request.sm.number))
        .max_by_key(preference)
}
