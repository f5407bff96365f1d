//! Which GPUs to build for.

use std::collections::BTreeSet;

use gpuwheel_host::{
    cuda::{Gpu, Toolkit},
    torch::Torch,
};
use gpuwheel_model::{
    Cause, Failure,
    cuda::{ArchList, ArchRequest, Code, Sm, Suffix},
    launcher::Rewrite,
    text,
};

use super::catalog::CATALOG;
use crate::{config::Setting, draft::Draft, environment::cmake_definition};

/// The GPUs that the user named or has. With none, the default list applies.
pub(super) fn wanted(draft: &mut Draft) -> Result<Option<Vec<ArchRequest>>, Failure> {
    let conventional = conventional(draft);
    let stated = match (&draft.config.arch, conventional.first()) {
        (Some(given), _) => Some(given.clone()),
        (None, Some((name, value))) => {
            let refuse = |problem| {
                Failure::new(
                    Cause::BadConfig,
                    format!("{name}: {problem}"),
                    "Correct it, or override it with --arch.",
                )
            };
            Some(Setting { value: value.parse().map_err(refuse)?, origin: (*name).to_owned() })
        }
        (None, None) => None,
    };
    let gpus = draft.host.cuda.driver.as_ref().map_or(&[][..], |driver| &driver.gpus);
    let Some(stated) = stated else {
        let (visible, names) = (visible(gpus), gpus.iter().map(|gpu| &gpu.name).collect::<BTreeSet<_>>());
        draft.came_from(
            "archs",
            if visible.is_empty() {
                "the default list, as no GPU is visible".to_owned()
            } else {
                format!("the visible {}", text::join(names, " and "))
            },
        );
        return Ok(Some(visible).filter(|visible| !visible.is_empty()));
    };
    for (name, value) in conventional {
        if name != stated.origin && value.parse::<ArchList>().ok().as_ref() != Some(&stated.value) {
            draft.warnings.push(format!("{name}={value} is overridden by {}", stated.origin));
        }
    }
    draft.came_from("archs", stated.origin.as_str());
    cuda_requests(&stated, gpus).map(Some)
}

fn visible(gpus: &[Gpu]) -> Vec<ArchRequest> {
    ArchRequest::merge(gpus.iter().map(|gpu| ArchRequest::cubin(gpu.sm)).collect())
}

/// The CUDA architectures in a list, with `native` standing for `gpus`.
pub fn cuda_requests(
    Setting { value: list, origin }: &Setting<ArchList>,
    gpus: &[Gpu],
) -> Result<Vec<ArchRequest>, Failure> {
    if let Some((vendor, name)) = list.other.first() {
        return Err(Failure::new(
            Cause::BadConfig,
            format!("{origin}: `{name}` is a {vendor} target"),
            "Give CUDA architectures to --arch.",
        ));
    }
    let mut requests = list.cuda.clone();
    if list.native {
        let mut visible = visible(gpus);
        let Some(newest) = visible.last_mut() else {
            return Err(Failure::new(
                Cause::NoArch,
                format!("{origin} says `native`, but no GPU is visible"),
                "Name the GPUs instead, as in `--arch 9.0` or `--arch h100`.",
            ));
        };
        newest.ptx = list.native_ptx;
        requests.extend(visible);
    }
    Ok(ArchRequest::merge(requests))
}

/// The lists that other tools taught people to export, strongest first.
fn conventional(draft: &Draft) -> Vec<(&'static str, String)> {
    let from_cmake = shlex::split(draft.user_variable("CMAKE_ARGS").unwrap_or_default()).unwrap_or_default();
    let from_cmake = from_cmake
        .iter()
        .filter_map(|word| cmake_definition(word))
        .rfind(|(name, _)| *name == "CMAKE_CUDA_ARCHITECTURES");
    let variable = |name| (name, draft.user_variable(name));
    let lists = [
        variable("TORCH_CUDA_ARCH_LIST"),
        ("CMAKE_CUDA_ARCHITECTURES", from_cmake.map(|(_, value)| value)),
        variable("CUDAARCHS"),
    ];
    // To CMake a bare `90` also means PTX, so ours is written back as it was read.
    let spelt = |name: &str, value: &str| match name {
        "TORCH_CUDA_ARCH_LIST" => value.to_owned(),
        _ => text::join(
            value
                .split(';')
                .map(|it| if it.parse::<Sm>().is_ok() { format!("{it}+PTX") } else { it.to_owned() }),
            ";",
        ),
    };
    lists.into_iter().filter_map(|(name, value)| Some((name, spelt(name, value?)))).collect()
}

/// The final list: what was wanted if torch and the project take it, or the default.
pub(super) fn settle(
    draft: &Draft,
    wanted: Option<Vec<ArchRequest>>,
    toolkit: &Toolkit,
    torch: Option<&Torch>,
) -> Result<Vec<ArchRequest>, Failure> {
    let offered = &draft.profile.cuda.archs;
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
        let defaults = CATALOG
            .default_archs
            .iter()
            .filter(|it| toolkit.archs.contains(&it.sm.number) && objection(it).is_none());
        let defaults: Vec<_> = defaults.copied().collect();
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

pub(super) fn for_torch(sm: Sm) -> Sm {
    if sm.suffix == Suffix::Family { Sm::plain(sm.number) } else { sm }
}

pub(super) fn nearest(offered: &[Sm], request: ArchRequest) -> Option<Sm> {
    offered.iter().copied().filter(|sm| request.is_served_by(Code::Cubin(*sm))).max()
}
