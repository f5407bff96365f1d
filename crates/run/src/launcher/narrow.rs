//! Keeps those of a file's targets that a requested GPU would use.

use gpuwheel_model::cuda::{ArchRequest, Code, Suffix};

use super::targets::Target;

#[derive(Debug)]
pub(super) struct Narrowed {
    pub(super) targets: Vec<Target>,
    pub(super) serves_none: bool,
}

pub(super) fn exactly(requests: &[ArchRequest]) -> Narrowed {
    Narrowed {
        targets: ArchRequest::all_codes(requests).into_iter().map(Target::exactly).collect(),
        serves_none: false,
    }
}

/// `supported` holds the `sm_` numbers that the toolkit compiles.
pub(super) fn narrow(listed: &[Target], requests: &[ArchRequest], supported: &[u16]) -> Narrowed {
    let compiles =
        |target: &Target| [target.source, target.code.sm()].iter().all(|sm| supported.contains(&sm.number));
    let usable: Vec<_> = listed.iter().copied().filter(compiles).collect();
    // With nothing of the project's left to respect, the request is the only way to build.
    let Some(&oldest) = usable.first() else { return exactly(requests) };
    let mut targets: Vec<_> =
        requests.iter().flat_map(|request| for_request(*request, &usable, requests)).collect();
    targets.sort();
    targets.dedup();
    if targets.is_empty() {
        // The other files still link against this one's host code.
        return Narrowed { targets: vec![oldest], serves_none: true };
    }
    Narrowed { targets, serves_none: false }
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
