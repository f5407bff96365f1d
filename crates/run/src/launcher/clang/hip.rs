//! Keeps those of a HIP compile's targets that a requested GPU would use.

use gpuwheel_model::{
    launcher::Rewrite,
    rocm::{Gfx, Processor},
};

use crate::{
    launcher::{
        command_line::{Argument, CommandLine},
        describe_change,
    },
    protocol::Compile,
};

const TARGET_OPTIONS: [&str; 3] = ["--offload-arch", "--amdgpu-target", "--cuda-gpu-arch"];
/// These write one target's code to a file that the project names after that target.
const ONE_TARGET_MODES: [&str; 5] =
    ["--genco", "--cuda-device-only", "--offload-device-only", "-S", "-emit-llvm"];

pub(super) fn is_in(line: &CommandLine) -> bool {
    let mut languages = line.0.iter().filter_map(|it| it.value_or_suffix(&["-x"]));
    languages.any(|language| language == "hip")
        || line.has_any(&["--hip-link"])
        || line.source().is_some_and(|it| it.extension() == Some("hip"))
}

pub(super) fn retarget(
    line: &mut CommandLine,
    compile: &mut Compile,
    rewrite: Rewrite,
    requests: &[Gfx],
    supported: &[Processor],
) {
    let names: Vec<_> = line
        .0
        .iter()
        .filter_map(|it| it.value_of(&TARGET_OPTIONS))
        .flat_map(|list| list.split(','))
        .collect();
    // With no GPU here, `native` and an empty name would fail; to the project they mean the user's GPUs.
    let named = names.iter().filter(|name| !["native", "", "gfx000"].contains(name));
    let Ok(listed) = named.map(|name| name.parse()).collect::<Result<Vec<Gfx>, _>>() else { return };
    let is_deliberate = line.has_any(&ONE_TARGET_MODES) && !listed.is_empty();
    if is_deliberate || line.last_value(&["--no-offload-arch", "--no-cuda-gpu-arch"]).is_some() {
        return;
    }
    let usable: Vec<_> = listed.iter().copied().filter(|it| supported.contains(&it.processor)).collect();
    let mut kept = match usable.first().filter(|_| rewrite == Rewrite::Narrow) {
        Some(first) => {
            let serving: Vec<_> =
                requests.iter().flat_map(|request| for_request(*request, &usable)).collect();
            // The other files still link against this one's host code.
            if serving.is_empty() { vec![*first] } else { serving }
        }
        None => requests.to_vec(),
    };
    kept.sort();
    kept.dedup();
    let change = describe_change(&listed, &kept);
    if change.is_some() || listed.len() < names.len() {
        line.remove(&TARGET_OPTIONS);
        line.0.extend(kept.iter().map(|gfx| Argument::word(format!("--offload-arch={gfx}"))));
    }
    compile.changes.extend(change.filter(|_| compile.source.is_some()));
}

/// A chip's own code is better than its family's, and that than SPIR-V. Where the project builds a
/// chip both with and without a feature that the request leaves open, both are needed.
fn for_request(request: Gfx, usable: &[Gfx]) -> Vec<Gfx> {
    let serving = || usable.iter().copied().filter(|it| it.may_serve(request));
    let best = serving().map(|it| it.processor).min();
    serving().filter(|it| Some(it.processor) == best).collect()
}
