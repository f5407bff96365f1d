//! Fixes for sources that are older than their tools.

use gpuwheel_host::project::CythonOutput;
use gpuwheel_model::{Cause, Change, Month, Requirement, Version};
use gpuwheel_plan::older_tools;

use super::{
    candidate::{Candidate, FailedAttempt},
    compile_errors::undeclared_names,
};

/// This CUDA removed much, and brought a new major version of Thrust and CUB.
const CUDA_13: Version = Version::new(13, 0);
/// From this version on, the default index's torch is built with CUDA 13.
const FIRST_TORCH_WITH_CUDA_13: Version = Version::new(2, 11);
/// The torch before this one is the last to have most of what old extensions use.
const TORCH_AFTER_REMOVALS: Version = Version::new(2, 6);

/// How the names in CUDA's runtime, driver and libraries begin.
const CUDA_NAME_PREFIXES: [&str; 14] = [
    "cuda",
    "CUDA_",
    "CU_",
    "cublas",
    "CUBLAS_",
    "cufft",
    "CUFFT_",
    "cusparse",
    "CUSPARSE_",
    "cusolver",
    "npp",
    "nvjpeg",
    "thrust::",
    "cub::",
];

/// Words in an error, and the build requirement that they point to.
const PACKAGE_WORDS: [(&str, &[&str]); 6] = [
    ("cython", &["Error compiling Cython", ".pyx:", ".pxd:", "Cython.", "__pyx_"]),
    ("numpy", &["PyArray_", "NPY_", "module 'numpy'"]),
    ("setuptools", &["setuptools", "distutils"]),
    ("scikit-build-core", &["scikit-build-core", "scikit_build_core", "tool.scikit-build"]),
    ("pybind11", &["pybind11"]),
    ("nanobind", &["nanobind"]),
];
/// For these, older versions are tried even if the project's age is unknown. Their errors come within seconds.
const QUICK_TO_TRY: [&str; 3] = ["cython", "numpy", "setuptools"];

/// The versions of the first five are seldom the cause. A wheel that is built with an old torch or NumPy works only
/// with old ones, so those two are not taken back on a mere guess.
const NEVER_DATED: [&str; 7] = ["wheel", "pip", "packaging", "ninja", "build", "torch", "numpy"];

/// A known cure, together with what it cannot work without.
pub(super) fn with_companions(attempt: &FailedAttempt, change: &Change) -> Candidate {
    let needs_cuda_12_torch = *change == Change::CudaBelow(CUDA_13)
        && attempt.plan.torch.as_ref().and_then(|torch| torch.cuda).is_some_and(|cuda| cuda >= CUDA_13);
    if needs_cuda_12_torch {
        // The toolkit follows torch, so the torch is what has to change.
        return Candidate::cure([Change::TorchBelow(FIRST_TORCH_WITH_CUDA_13)]);
    }
    Candidate::cure([change.clone()])
}

/// A C file that an old Cython generated does not compile with a newer Python. The last Cython of its series mends that.
pub(super) fn newer_cython_output(attempt: &FailedAttempt) -> Option<Candidate> {
    let project = attempt.workspace.project();
    let is_about_python = |line: &str| {
        attempt.failure.cause == Cause::OutdatedProject || line.replace("PyArray", "").contains("Py")
    };
    let has_error = |output: &&CythonOutput| {
        let name = output.path.file_name().unwrap_or_default();
        let mut errors = attempt.failure.message.lines().filter_map(|line| line.split_once("error"));
        errors.any(|(place, text)| place.contains(name) && is_about_python(text))
    };
    let output = project.sources.hints.cython_outputs.iter().find(has_error)?;
    // Directives that a build file gives to Cython would be lost, and they can change what the code computes.
    if project.sources.hints.passes_cython_directives {
        return None;
    }
    let cython = Requirement::new(if output.is_from_cython_0 { "cython>=0.29.37,<3" } else { "cython>=3" });
    Some(Candidate::cure([Change::RunCythonAgain, Change::BuildRequirement(cython)]))
}

/// Older tools that may cure an error for which no cure is known.
pub(super) fn guesses(attempt: &FailedAttempt) -> Vec<Candidate> {
    let may_be_about_age = matches!(
        attempt.failure.cause,
        Cause::BuildFailed
            | Cause::TorchMismatch
            | Cause::CxxStandard
            | Cause::OutdatedProject
            | Cause::MissingHeader
    );
    if !attempt.failure.clues.is_from_backend || !may_be_about_age || !attempt.failure.clues.cures.is_empty()
    {
        return Vec::new();
    }

    let released = attempt.workspace.release_month();
    let mut changes = older_packages(attempt, released);
    if attempt.is_compile_error() {
        changes.extend(older_compile_tools(attempt, released));
    }
    let as_guess = |change| Candidate::guess(with_companions(attempt, &change).changes);
    changes.into_iter().map(as_guess).collect()
}

/// The versions that all the build requirements had at the project's release, for an error that names none of them.
pub(super) fn requirements_of_its_day(attempt: &FailedAttempt) -> Vec<Candidate> {
    let FailedAttempt { workspace, plan, failure } = attempt;
    // These errors come quickly, so a wrong guess costs little.
    let is_script_error = !attempt.is_compile_error()
        && !failure.message.contains("CMake Error")
        && matches!(failure.cause, Cause::BuildFailed | Cause::BuildIsolation | Cause::OutdatedProject);
    if !failure.clues.is_from_backend || !(is_script_error || failure.cause == Cause::MissingHeader) {
        return Vec::new();
    }
    let Some(released) = workspace.release_month() else { return Vec::new() };

    // A version that has no wheel must be built itself, which may take long. Those are tried last.
    let (mut with_wheels, mut without_wheels) = (Vec::new(), Vec::new());
    for requirement in plan.build_requires.iter().filter(|requirement| may_be_too_new(requirement)) {
        let name = requirement.name();
        if older_tools::has_dates_of(name) {
            with_wheels
                .extend(older_tools::package_limits(name, Some(released)).pop().filter(|_| is_script_error));
        } else if let Ok(Some(past)) = workspace.provisioner().superseded_version(requirement, released) {
            let limits = if past.has_wheel { &mut with_wheels } else { &mut without_wheels };
            limits.push(Requirement::new(format!("{name}<={}", past.version)));
        }
    }

    let as_guess = |limits: Vec<Requirement>| {
        let changes = limits.into_iter().map(Change::BuildRequirement);
        Candidate::guess(changes.filter(|change| workspace.would_change_build(change)))
    };
    vec![as_guess(with_wheels), as_guess(without_wheels)]
}

fn may_be_too_new(requirement: &Requirement) -> bool {
    let has_upper_limit = ["<", "==", "~="].iter().any(|sign| requirement.range_text().contains(sign));
    !has_upper_limit && requirement.url().is_none() && !NEVER_DATED.contains(&requirement.name())
}

fn older_packages(attempt: &FailedAttempt, released: Option<Month>) -> Vec<Change> {
    let text = attempt.text();
    let mut limits = Vec::new();
    for (package, words) in PACKAGE_WORDS {
        if !attempt.plan.build_requires.iter().any(|requirement| requirement.name() == package) {
            continue;
        }
        let is_named = words.iter().any(|word| text.contains(word));
        if is_named && released.is_some() {
            limits.extend(older_tools::package_limits(package, released));
        }
        if is_named && QUICK_TO_TRY.contains(&package) {
            limits.extend(older_tools::package_limits(package, None));
        }
    }
    if text.contains("CMake Error") && released.is_some() {
        limits.extend(older_tools::package_limits("cmake", released));
    }
    limits.into_iter().map(Change::BuildRequirement).collect()
}

/// CUDA 13 gave several functions other parameters. The error quotes the line that calls one.
fn calls_cuda_with_wrong_arguments(text: &str) -> bool {
    let is_cuda_function = |name: &str| {
        let rest = name.strip_prefix("cuda").or(name.strip_prefix("cu")).unwrap_or_default();
        rest.starts_with(|c: char| c.is_ascii_uppercase())
    };
    let mut names = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    ["too few arguments", "too many arguments"].iter().any(|words| text.contains(words))
        && names.any(is_cuda_function)
}

fn older_compile_tools(attempt: &FailedAttempt, released: Option<Month>) -> Vec<Change> {
    let FailedAttempt { workspace, plan, failure } = attempt;
    let text = attempt.text();
    let header = failure.clues.missing_name.as_deref().unwrap_or_default();
    let is_cuda_header =
        ["thrust/", "cub/", "cuda", "sm_", "crt/"].iter().any(|prefix| header.starts_with(prefix));
    let lacks_cuda_name = is_cuda_header
        || undeclared_names(&text)
            .iter()
            .any(|name| CUDA_NAME_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    // No older tool brings a header of some other library.
    if failure.cause == Cause::MissingHeader && !is_cuda_header {
        return Vec::new();
    }

    let mut changes = Vec::new();
    if lacks_cuda_name || calls_cuda_with_wrong_arguments(&text) {
        changes.push(Change::CudaBelow(CUDA_13));
    }
    if plan.torch.is_some() {
        let limit = released.and_then(|month| older_tools::torch_limit(month, plan));
        let without_date = (failure.cause == Cause::TorchMismatch).then_some(TORCH_AFTER_REMOVALS);
        changes.extend(limit.or(without_date).map(Change::TorchBelow));
    } else if let Some(month) = released {
        changes.extend(workspace.cuda_of(month));
    }
    changes.extend(released.and_then(older_tools::gcc_limit).map(Change::GccBelow));
    changes
}
