//! Chooses a file's targets: those of its own that a requested GPU would use, and the GPUs that its list lacks.

use gpuwheel_model::{
    cuda::{ArchRequest, Code, Sm, Suffix},
    launcher::CudaLaunch,
};

use super::targets::Target;

pub(super) fn exactly(requests: &[ArchRequest]) -> Vec<Target> {
    ArchRequest::all_codes(requests).into_iter().map(Target::exactly).collect()
}

/// The requested GPUs that get a target of their own, although the file's list has none for them.
pub(super) fn additions(listed: &[Target], cuda: &CudaLaunch) -> Vec<Sm> {
    let usable = usable(listed, cuda);
    if cuda.requests_are_defaults && !usable.is_empty() {
        return Vec::new();
    }
    // PTX beside `sm_90a` or `sm_100f` is a fall-back, and does not show that the file is written for any GPU.
    let is_for_one_family = |number: u16| listed.iter().any(|it| it.source.number == number && !is_plain(it));
    let plain =
        listed.iter().filter(|it| is_plain(it) && !(it.code.is_ptx() && is_for_one_family(it.source.number)));
    let plain: Vec<_> = plain.map(|it| it.code.sm().number).collect();
    let is_lacking = |request: &&ArchRequest| {
        let number = request.sm.number;
        let cubins: Vec<_> =
            usable.iter().filter(|it| !it.code.is_ptx() && request.is_served_by(it.code)).collect();
        // For an older GPU, code behind `#if __CUDA_ARCH__` would quietly vanish.
        let is_written_for_it = plain.iter().any(|listed| *listed <= number);
        let is_beyond_the_list =
            plain.iter().all(|listed| *listed < number) && cubins.iter().all(|it| is_plain(it));
        let lacks_code = match request.cubin {
            true => cubins.is_empty() || is_beyond_the_list,
            false => for_request(**request, &usable, &cuda.requests).is_empty(),
        };
        is_written_for_it && lacks_code
    };
    cuda.requests.iter().filter(is_lacking).map(|request| request.sm).collect()
}

/// The targets to compile, given which of the [`additions`] are made.
pub(super) fn narrow(listed: &[Target], cuda: &CudaLaunch, added: &[Sm]) -> Vec<Target> {
    if listed.is_empty() {
        return exactly(&cuda.requests);
    }
    let usable = usable(listed, cuda);
    if cuda.requests_are_defaults && !usable.is_empty() {
        return usable;
    }
    let mut targets = Vec::new();
    for request in &cuda.requests {
        if added.contains(&request.sm) {
            let lto = usable.iter().any(|it| it.lto);
            targets.extend(
                exactly(&[*request]).into_iter().map(|it| Target { lto: lto && !it.code.is_ptx(), ..it }),
            );
        } else {
            targets.extend(for_request(*request, &usable, &cuda.requests));
        }
    }
    targets.sort();
    targets.dedup();
    // A file that serves none of the GPUs keeps its targets, since the other files link against its host code.
    [targets, usable].into_iter().find(|it| !it.is_empty()).unwrap_or_else(|| listed.to_vec())
}

/// Those that the toolkit can compile.
fn usable(listed: &[Target], cuda: &CudaLaunch) -> Vec<Target> {
    let compiles = |target: &Target| {
        [target.source, target.code.sm()].iter().all(|sm| cuda.supported.contains(&sm.number))
    };
    listed.iter().copied().filter(compiles).collect()
}

fn is_plain(target: &Target) -> bool {
    target.source.suffix == Suffix::Plain && target.code.sm().suffix == Suffix::Plain
}

fn for_request(request: ArchRequest, usable: &[Target], requests: &[ArchRequest]) -> Vec<Target> {
    let serving = || usable.iter().filter(|target| request.is_served_by(target.code));
    // `9.0` prefers the project's sm_90a, unless `9.0a` is requested beside it.
    let has_sibling =
        requests.iter().any(|other| other.sm.number == request.sm.number && other.sm != request.sm);
    let rank = |target: &&Target| {
        let sm = target.code.sm();
        let is_exact = sm == request.sm && (has_sibling || sm.suffix != Suffix::Plain);
        (!target.code.is_ptx(), sm.number, is_exact, sm.suffix, target.source)
    };
    let best = serving().max_by_key(rank);
    let mut kept: Vec<_> = match best.filter(|_| request.cubin) {
        // A suffix that was asked for only adds features to the same chip.
        Some(best)
            if !best.code.is_ptx()
                && best.code.sm().number == request.sm.number
                && best.code.sm().suffix < request.sm.suffix =>
        {
            vec![Target { code: Code::Cubin(request.sm), source: request.sm, lto: best.lto }]
        }
        // A cubin may be listed with its link-time twin.
        Some(best) => {
            usable.iter().filter(|it| (it.code, it.source) == (best.code, best.source)).copied().collect()
        }
        None => Vec::new(),
    };
    if request.ptx {
        let sources = usable
            .iter()
            .chain(&kept)
            .map(|target| target.source)
            .filter(|sm| Code::Ptx(*sm).runs_on(request.sm.number));
        // Only plain PTX runs on later GPUs, which is what `+PTX` is for.
        let source = sources.max_by_key(|sm| (*sm == request.sm, sm.suffix == Suffix::Plain, *sm));
        kept.extend(source.map(|sm| Target::exactly(Code::Ptx(sm))));
    }
    kept
}
