//! Which GPUs to build for.

use gpuwheel_host::{cuda::Toolkit, torch::Torch};
use gpuwheel_model::{
    ArchList, Cause, Failure, Target, Vendor,
    cuda::{self, ArchRequest, Code, Sm, Suffix},
    launcher::Rewrite,
    text,
};

use super::catalog::CATALOG;
use crate::{Profile, draft::Draft, targets};

/// The GPUs that the user named or has. With none, the default list applies.
pub(super) fn wanted(draft: &mut Draft) -> Result<Option<Vec<ArchRequest>>, Failure> {
    let mut lists =
        targets::conventional(draft, &["TORCH_CUDA_ARCH_LIST", "-DCMAKE_CUDA_ARCHITECTURES", "CUDAARCHS"]);
    // A bare `90` for CMake, or `Ampere` for torch, also means PTX, so ours is written back as it was read.
    for (name, list) in &mut lists {
        *list = with_implied_ptx(name, list);
    }
    let wanted = targets::wanted(draft, Vendor::Cuda, lists)?;
    Ok(wanted.map(|targets| targets.into_iter().filter_map(Target::cuda).collect()))
}

/// `list` with the PTX spelt out that the tool which reads `variable` would add.
fn with_implied_ptx(variable: &str, list: &str) -> String {
    if variable == "TORCH_CUDA_ARCH_LIST" { with_torchs_ptx(list) } else { with_cmakes_ptx(list) }
}

fn with_cmakes_ptx(list: &str) -> String {
    let spelt = |it: &str| if it.parse::<Sm>().is_ok() { format!("{it}+PTX") } else { it.to_owned() };
    text::join(list.split(';').map(spelt), ";")
}

/// To torch, the name of a generation includes the PTX of its newest chip.
fn with_torchs_ptx(list: &str) -> String {
    let words = list.split([';', ' ']).map(|it| it.trim_matches(['"', '\'']));
    if !words.clone().all(|it| it.is_empty() || it.parse::<ArchList>().is_ok())
        || !words.clone().any(cuda::is_generation_with_ptx)
    {
        return list.to_owned();
    }
    text::join(
        words.map(|it| if cuda::is_generation_with_ptx(it) { format!("{it}+PTX") } else { it.to_owned() }),
        ";",
    )
}

/// The list that the project's build files fall back on. Our own default, passed in the same variable, would hide it.
fn projects_own(draft: &Draft) -> Vec<ArchRequest> {
    let lists = draft.project.default_archs.iter().map(|(variable, list)| with_implied_ptx(variable, list));
    let targets = lists.filter_map(|list| list.parse::<ArchList>().ok()).flat_map(|list| list.targets);
    ArchRequest::merge(targets.filter_map(Target::cuda).collect())
}

/// The final list: what was wanted if torch and the project take it, or the default.
pub(super) fn settle(
    draft: &mut Draft,
    wanted: Option<Vec<ArchRequest>>,
    toolkit: &Toolkit,
    torch: Option<&Torch>,
) -> Result<Vec<ArchRequest>, Failure> {
    let offered = &offered(draft.profile);
    let objection = |request: &ArchRequest| {
        if let Some(torch) = torch.filter(|torch| {
            !torch.cuda_archs.is_empty() && !torch.cuda_archs.contains(&for_torch(request.sm))
        }) {
            return Some((
                format!("torch {} does not know {request}", torch.version),
                "Choose another --arch, or a newer --torch.".to_owned(),
            ));
        }
        let is_beyond = !offered.is_empty()
            && nearest(offered, *request).is_none()
            && draft.config.rewrite != Rewrite::ReplaceArchs;
        is_beyond.then(|| {
            let offered = text::join(offered.iter().map(|sm| sm.dotted()), ", ");
            (
                format!("{} has no kernels that run on {request}", draft.project.name),
                format!("Choose among {offered}, or try it anyway with --replace-archs."),
            )
        })
    };
    let Some(wanted) = wanted else {
        let can_be_built =
            |it: &ArchRequest| toolkit.archs.contains(&it.sm.number) && objection(it).is_none();
        let own: Vec<_> = projects_own(draft).into_iter().filter(can_be_built).collect();
        if !own.is_empty() && !draft.is_cross() {
            draft.came_from("archs", "the project's own list, as no GPU is visible");
            return Ok(own);
        }
        let defaults: Vec<_> = CATALOG.default_archs(draft).iter().copied().filter(can_be_built).collect();
        let none = || {
            Failure::new(
                Cause::NoArch,
                format!("CUDA {} builds none of the default architectures", toolkit.version),
                "Name one with --arch.",
            )
        };
        return if defaults.is_empty() { Err(none()) } else { Ok(defaults) };
    };
    match wanted.iter().find_map(objection) {
        Some((problem, remedy)) => Err(Failure::new(
            Cause::UnsupportedArch,
            format!("{problem} (from {})", draft.origins["archs"]),
            remedy,
        )),
        None => Ok(wanted),
    }
}

/// The only architectures that the project can be built for, if its profile lists any.
pub(super) fn offered(profile: &Profile) -> Vec<Sm> {
    profile.switches(Vendor::Cuda).archs.iter().filter_map(|it| Some(it.cuda()?.sm)).collect()
}

pub(super) fn for_torch(sm: Sm) -> Sm {
    if sm.suffix == Suffix::Family { Sm::plain(sm.number) } else { sm }
}

/// The offered architecture whose sources suit `request`. A Tegra chip cannot load its cubin, and gets its own from the launcher.
pub(super) fn nearest(offered: &[Sm], request: ArchRequest) -> Option<Sm> {
    let number = request.sm.number;
    let is_same_family =
        |sm: &Sm| sm.suffix == Suffix::Plain && sm.number / 10 == number / 10 && sm.number <= number;
    offered.iter().copied().filter(|sm| is_same_family(sm) || request.is_served_by(Code::Cubin(*sm))).max()
}

/// Where a profile offers a cubin that a GPU runs, the launcher is asked for that, and adds no second one.
pub(super) fn for_launcher(draft: &Draft, requests: &[ArchRequest]) -> Vec<ArchRequest> {
    let offered = offered(draft.profile);
    let as_offered = |request: &ArchRequest| match nearest(&offered, *request) {
        Some(sm)
            if sm.number != request.sm.number
                && request.is_served_by(Code::Cubin(sm))
                && draft.config.rewrite == Rewrite::Narrow =>
        {
            ArchRequest { sm, ..*request }
        }
        _ => *request,
    };
    ArchRequest::merge(requests.iter().map(as_offered).collect())
}
