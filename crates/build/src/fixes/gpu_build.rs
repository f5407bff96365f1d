//! Fixes for a project that cannot find a GPU or a toolkit, or that leaves its GPU code out.

use camino::Utf8Path;
use gpuwheel_host::project::vendor_of_switch;
use gpuwheel_model::{Cause, Change, GpuQuery};

use super::{
    candidate::{Candidate, FailedAttempt},
    missing_things,
};

/// Words in an error, and the way of asking about the GPU that has failed.
const FAILED_QUERY_WORDS: [(&str, GpuQuery); 9] = [
    ("nvidia-smi", GpuQuery::NvidiaSmi),
    ("NVML", GpuQuery::Nvml),
    ("libnvidia-ml", GpuQuery::Nvml),
    ("libcuda.so", GpuQuery::Driver),
    ("Found no NVIDIA driver", GpuQuery::Torch),
    ("No CUDA GPUs are available", GpuQuery::Torch),
    ("driver version is insufficient", GpuQuery::ProbeProgram),
    ("no CUDA-capable device", GpuQuery::ProbeProgram),
    ("but no NVIDIA GPU was detected", GpuQuery::ProbeProgram),
];
/// How a script's own error says that it has found no GPU, in lower case.
const MISSING_GPU_WORDS: [&str; 6] =
    ["no gpu", "no cuda device", "no nvidia", "gpu not", "gpu is required", "find a gpu"];
/// The driver's stand-in is left out, because it could disturb a build that never asks it.
const HARMLESS_QUERIES: [GpuQuery; 4] =
    [GpuQuery::NvidiaSmi, GpuQuery::Nvml, GpuQuery::ProbeProgram, GpuQuery::Torch];

/// A variable whose name ends in one of these words turns a part of the build on. Others may change what the code does.
const SWITCH_ENDINGS: [&str; 10] =
    ["CUDA", "GPU", "BUILD", "ENABLE", "EXT", "EXTENSION", "EXTENSIONS", "KERNELS", "OPS", "SUPPORT"];

pub(super) fn candidates(attempt: &FailedAttempt) -> Vec<Candidate> {
    let text = attempt.text();
    let mut candidates = Vec::new();
    if attempt.failure.clues.is_from_backend {
        let failed_queries = FAILED_QUERY_WORDS.iter().filter(|(words, _)| text.contains(words));
        candidates.extend(failed_queries.map(|(_, query)| Candidate::cure([Change::AnswerGpuQuery(*query)])));
        candidates.extend(fixed_toolkit_paths(attempt));
    }

    let lacks_gpu_code = attempt.failure.cause == Cause::NoDeviceCode && !text.contains("it holds only");
    if lacks_gpu_code {
        // A script that cannot import its helper often says so, and builds for the CPU.
        let module = attempt.failure.clues.missing_name.as_deref();
        candidates.extend(
            module
                .and_then(|module| missing_things::for_module(attempt, module))
                .map(|change| Candidate::guess([change])),
        );
        candidates.extend(all_together(attempt, likely_switches(attempt)));
        // Some projects give up all their GPU code when they do not find one of these.
        candidates.extend(all_together(attempt, missing_things::libraries_not_yet_fetched(attempt)));
    }
    let scripts = attempt.workspace.project().scripts.code.to_lowercase();
    let is_script_error = attempt.failure.clues.is_from_backend && !attempt.is_compile_error();
    let misses_gpu =
        is_script_error && MISSING_GPU_WORDS.iter().any(|words| text.to_lowercase().contains(words));
    let may_ask_in_secret = (lacks_gpu_code || misses_gpu) && asks_about_devices(&scripts);
    if may_ask_in_secret || attempt.failure.cause == Cause::NoArch {
        candidates.extend(all_together(attempt, HARMLESS_QUERIES.map(Change::AnswerGpuQuery).into()));
    }
    // A script that picks the architecture by the toolkit's version fails on a version that it has never heard of.
    if is_script_error && ["arch", "compute"].iter().any(|word| text.to_lowercase().contains(word)) {
        candidates.extend(all_together(attempt, architecture_variables(attempt)));
    }
    candidates
}

/// Whether the scripts have a word that is used in asking some other package about the machine's GPUs.
fn asks_about_devices(scripts: &str) -> bool {
    ["gpus", "gpu_", "_gpu", "gpu=", "device", "capability"].iter().any(|word| scripts.contains(word))
}

/// One guess of all those `changes` that would alter the build.
fn all_together(attempt: &FailedAttempt, mut changes: Vec<Change>) -> Option<Candidate> {
    changes.retain(|change| attempt.workspace.would_change_build(change));
    (!changes.is_empty()).then(|| Candidate::guess(changes))
}

/// Sets the script's own variables, such as `CUDA_ARCH`, to the first GPU. The launcher then adds the other GPUs.
fn architecture_variables(attempt: &FailedAttempt) -> Vec<Change> {
    let Some(gpu) = attempt.plan.targets.iter().find_map(|target| target.cuda()) else { return Vec::new() };
    let names = attempt.workspace.project().architecture_variables.iter();
    let unset = names.filter(|name| !attempt.plan.env.contains_key(*name));
    unset.map(|name| Change::Variable { name: name.clone(), value: gpu.sm.number.to_string() }).collect()
}

/// The toolkits that the project's build files name by a fixed path, if the error shows that one was looked for.
fn fixed_toolkit_paths(attempt: &FailedAttempt) -> Option<Candidate> {
    let paths = attempt.workspace.project().sources.hints.toolkit_paths.keys();
    let absent: Vec<_> = paths.filter(|path| !Utf8Path::new(path).exists()).collect();
    let changes = absent.iter().map(|path| Change::ToolkitPath((*path).clone()));
    if absent.iter().any(|path| attempt.failure.message.contains(path.as_str())) {
        return Some(Candidate::cure(changes));
    }
    (attempt.failure.cause == Cause::ToolkitNotFound).then(|| Candidate::guess(changes))
}

fn likely_switches(attempt: &FailedAttempt) -> Vec<Change> {
    let project = attempt.workspace.project();
    let vendor = attempt.plan.accelerator.vendor;
    let is_for_this_vendor = |name: &str| {
        let vendor_of = |word| vendor_of_switch(&format!("USE_{word}"));
        name.split('_').filter_map(vendor_of).all(|named| named == vendor)
    };

    let mut changes = Vec::new();
    for name in &project.possible_switches {
        let is_switch = name.rsplit('_').next().is_some_and(|word| SWITCH_ENDINGS.contains(&word));
        if is_switch && is_for_this_vendor(name) && !attempt.plan.env.contains_key(name) {
            changes.push(Change::Variable { name: name.clone(), value: "1".to_owned() });
        }
    }
    let options = project.sources.cmake_gpu_options_off(&project.root, vendor).into_iter();
    let is_unplanned = |name: &&str| !project.cmake_switches.contains(*name) && is_for_this_vendor(name);
    changes.extend(options.filter(is_unplanned).map(|name| Change::CmakeOption(name.to_owned())));
    changes
}
