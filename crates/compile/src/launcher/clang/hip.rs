//! Narrows the targets of a HIP command to those that a requested AMD GPU would run.

use gpuwheel_model::{
    launcher::RewriteMode,
    rocm::{GfxTarget, Processor},
};

use crate::{
    launcher::{command_line::CommandLine, target_changes::describe_target_changes},
    protocol::CompileJob,
};

const TARGET_OPTIONS: [&str; 3] = ["--offload-arch", "--amdgpu-target", "--cuda-gpu-arch"];
/// These options take a target off the list again. A command that uses one is left alone.
const TARGET_REMOVAL_OPTIONS: [&str; 2] = ["--no-offload-arch", "--no-cuda-gpu-arch"];
/// With one of these flags, the compiler writes a single target's code to a file that the project
/// names after that target. The target must then stay as it is.
const SINGLE_TARGET_FLAGS: [&str; 5] =
    ["--genco", "--cuda-device-only", "--offload-device-only", "-S", "-emit-llvm"];
/// A project passes one of these names to mean the user's own GPUs. On a machine with no GPU they
/// would fail, so they are treated as if they were not there.
const AUTODETECTED_TARGET_NAMES: [&str; 3] = ["native", "", "gfx000"];

/// Whether a command for clang itself compiles or links HIP code.
pub(super) fn is_hip_command(line: &CommandLine) -> bool {
    line.arguments.iter().any(|argument| argument.value_or_attached_value_of(&["-x"]) == Some("hip"))
        || line.has_any(&["--hip-link"])
        || line.source().is_some_and(|source| source.extension() == Some("hip"))
}

/// Sets the command's targets for the GPUs in `requests`, and records the change in `job`.
/// `supported` lists the processors that the toolkit can compile for.
pub(super) fn rewrite_targets(
    line: &mut CommandLine,
    job: &mut CompileJob,
    mode: RewriteMode,
    requests: &[GfxTarget],
    supported: &[Processor],
) {
    let mut listed: Vec<GfxTarget> = Vec::new();
    let mut has_autodetected_target = false;
    for name in line.values(&TARGET_OPTIONS).flat_map(|list| list.split(',')) {
        if AUTODETECTED_TARGET_NAMES.contains(&name) {
            has_autodetected_target = true;
        } else if let Ok(target) = name.parse() {
            listed.push(target);
        } else {
            // A command with an unknown target passes through unchanged.
            return;
        }
    }

    let is_for_a_single_target = line.has_any(&SINGLE_TARGET_FLAGS) && !listed.is_empty();
    if is_for_a_single_target || line.last_value(&TARGET_REMOVAL_OPTIONS).is_some() {
        return;
    }

    let selected = select_targets(&listed, mode, requests, supported);
    let change = describe_target_changes(&listed, &selected);
    if change.is_some() || has_autodetected_target {
        line.remove_options(&TARGET_OPTIONS);
        for target in &selected {
            line.push_word(format!("--offload-arch={target}"));
        }
    }
    if job.source.is_some() {
        job.changes.extend(change);
    }
}

/// Returns the targets to compile, in sorted order.
fn select_targets(
    listed: &[GfxTarget],
    mode: RewriteMode,
    requests: &[GfxTarget],
    supported: &[Processor],
) -> Vec<GfxTarget> {
    let candidates: Vec<_> =
        listed.iter().copied().filter(|target| supported.contains(&target.processor)).collect();

    let mut selected = Vec::new();
    if mode == RewriteMode::Narrow && !candidates.is_empty() {
        for &request in requests {
            selected.extend(best_matches(request, &candidates));
        }
        // A file that serves none of the requested GPUs keeps one target, because other files link
        // against its host code.
        if selected.is_empty() {
            selected.push(candidates[0]);
        }
    } else {
        selected.extend_from_slice(requests);
    }

    selected.sort();
    selected.dedup();
    selected
}

/// Returns the candidates that suit the requested GPU best.
///
/// Code for the exact chip is better than generic code for its family, and that is better than SPIR-V.
/// There can be two results: if the project builds a chip both with and without a feature such as
/// `xnack`, and the request leaves that feature open, both are needed.
fn best_matches(request: GfxTarget, candidates: &[GfxTarget]) -> Vec<GfxTarget> {
    let mut matches: Vec<_> = candidates.iter().copied().filter(|target| target.may_serve(request)).collect();
    let best_processor = matches.iter().map(|target| target.processor).min();
    matches.retain(|target| Some(target.processor) == best_processor);
    matches
}
