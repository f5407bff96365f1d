//! Gives an error that no fix has cured its true cause and the next step.

use gpuwheel_model::{Cause, Change, Failure, Version, text};

use super::{candidate::FailedAttempt, incomplete_sdist};
use crate::diagnosis::SEE_THE_LOG;

/// gpuwheel can fetch no CUDA that is older than this, and no torch that works with one.
const OLDEST_FETCHED_CUDA: Version = Version::new(12, 1);

pub(super) fn conclude(attempt: &FailedAttempt) -> Failure {
    let failure = attempt.failure;
    if let Some(name) = incomplete_sdist::missing_file(attempt) {
        let incomplete = incomplete_sdist::failure(attempt.workspace, name);
        return Failure { message: format!("{}\n{}", incomplete.message, failure.message), ..incomplete };
    }

    if let Some((cause, remedy)) = cause_from_project(attempt) {
        return Failure { cause, remedy: remedy.to_owned(), ..failure.clone() };
    }

    let remedy = match failure.clues.cures.first() {
        Some(Change::TorchBelow(limit)) => Some(for_older_torch(attempt, *limit)),
        Some(Change::CudaBelow(limit)) => Some(for_older_cuda(attempt, *limit)),
        Some(_) if attempt.workspace.settings().no_fixes => {
            Some(format!("Without --no-fixes, gpuwheel would {}.", failure.clues.cures[0]))
        }
        _ if failure.cause == Cause::TorchMismatch => for_other_torch(attempt),
        _ if failure.remedy == SEE_THE_LOG && failure.clues.is_from_backend => for_chosen_tools(attempt),
        _ => None,
    };
    let mut remedy = remedy.unwrap_or_else(|| failure.remedy.clone());
    if attempt.workspace.uses_remembered_fixes() {
        remedy += " This build used fixes from an earlier one; --no-fixes builds without them.";
    }
    Failure { remedy, ..failure.clone() }
}

/// A cause that the error shows only together with what is known about the project.
fn cause_from_project(attempt: &FailedAttempt) -> Option<(Cause, &'static str)> {
    let FailedAttempt { workspace, failure, .. } = attempt;
    if failure.cause != Cause::BuildFailed {
        return None;
    }
    // A failed download leaves no file, or an empty one that defines nothing.
    let lacks_cmake_file = ["could not find requested file", "Unknown CMake command"]
        .iter()
        .any(|words| failure.message.contains(words));
    if workspace.project().sources.hints.downloads_with_cmake && lacks_cmake_file {
        let remedy = "The project's CMake files download that, and the download failed: check the network and the proxy.";
        return Some((Cause::DownloadFailed, remedy));
    }
    let is_in_python_header =
        |line: &str| line.split_once(": error").is_some_and(|(place, _)| place.contains("/include/python3"));
    if workspace.is_published() && failure.message.lines().any(is_in_python_header) {
        let remedy = "The project does not fit this Python's headers: name an older Python with --python, or mend it with --patch.";
        return Some((Cause::OutdatedProject, remedy));
    }
    None
}

fn installed_torch(attempt: &FailedAttempt) -> Option<String> {
    let torch =
        attempt.plan.torch.as_ref().filter(|torch| !attempt.workspace.cache().contains(&torch.site_dir))?;
    Some(format!("torch {} is installed, and gpuwheel never changes that.", torch.version))
}

fn for_older_torch(attempt: &FailedAttempt, limit: Version) -> String {
    let works_with = format!("The project works only with a torch older than {limit}.");
    let next_step = if limit <= gpuwheel_plan::older_tools::oldest_usable_torch(attempt.plan) {
        "None of those builds for this Python and GPU, so use a fork that has been ported, or port it with --patch.".to_owned()
    } else {
        format!("Install one of those, or build against a private one with `--torch \"<{limit}\"`.")
    };
    text::join([Some(works_with), installed_torch(attempt), Some(next_step)].into_iter().flatten(), " ")
}

fn for_older_cuda(attempt: &FailedAttempt, limit: Version) -> String {
    let works_with = format!("The project works only with a CUDA older than {limit}.");
    let next_step = if limit <= OLDEST_FETCHED_CUDA {
        "gpuwheel cannot fetch one that old: install CUDA 11.8 and name it with --toolkit, or port the project with --patch."
    } else if attempt.plan.torch.is_some() {
        "That takes a torch for CUDA 12: install one, or build against a private one with `--torch \"<2.11\"`."
    } else {
        "Build with `--accelerator cuda12.9`, for a GPU that this CUDA has."
    };
    text::join(
        [Some(works_with), installed_torch(attempt), Some(next_step.to_owned())].into_iter().flatten(),
        " ",
    )
}

fn for_other_torch(attempt: &FailedAttempt) -> Option<String> {
    let limit = gpuwheel_plan::older_tools::torch_limit(attempt.workspace.release_month()?, attempt.plan)?;
    Some(format!(
        "{} The project dates from before torch {limit}: install an older one, or build against a private one with `--torch \"<{limit}\"`.",
        installed_torch(attempt)?
    ))
}

/// The error may be gpuwheel's doing if it chose the versions, so the remedy says which it chose.
fn for_chosen_tools(attempt: &FailedAttempt) -> Option<String> {
    let FailedAttempt { workspace, plan, .. } = attempt;
    let settings = workspace.settings();
    let mut chosen = Vec::new();
    let mut options = Vec::new();

    let is_named = settings.toolkit.is_some()
        || settings.accelerator.as_ref().is_some_and(|named| named.value.version.is_some());
    let is_fetched = plan.accelerator.root.as_ref().is_some_and(|root| workspace.cache().contains(root));
    if let Some(version) = plan.accelerator.version.filter(|_| is_fetched && !is_named) {
        chosen.push(format!("{} {version}", plan.accelerator.vendor.toolkit_name()));
        options.push("--accelerator");
    }
    if let Some(torch) = &plan.torch
        && settings.torch.is_none()
        && workspace.cache().contains(&torch.site_dir)
    {
        chosen.push(format!("torch {}", torch.version));
        options.push("--torch");
    }
    if chosen.is_empty() {
        return None;
    }
    let change_sources =
        if workspace.is_published() { "mend its sources with --patch" } else { "its sources need a change" };
    Some(format!(
        "gpuwheel chose {}. If the project needs another version, name it with {}; otherwise {change_sources}. The log has all the output.",
        chosen.join(" and "),
        options.join(" or "),
    ))
}
