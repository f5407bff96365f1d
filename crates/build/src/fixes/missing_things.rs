//! Fixes for a module, header, library or program that the build needs and the project does not declare.
//!
//! A name in the build's output only selects an entry of one of gpuwheel's tables, or of the project's own metadata.

use camino::Utf8Path;
use gpuwheel_host::read_text;
use gpuwheel_model::{Cause, Change, Requirement, cuda::Library, dependencies::Dependency};

use super::candidate::{Candidate, FailedAttempt};

/// The folders in which compilers find a library that the system's package manager installed.
const SYSTEM_INCLUDE_DIRS: [&str; 2] = ["/usr/include", "/usr/local/include"];

pub(super) fn candidates(attempt: &FailedAttempt) -> Vec<Candidate> {
    let name = attempt.failure.clues.missing_name.as_deref().unwrap_or_default();
    let mut cures = match attempt.failure.cause {
        Cause::BuildIsolation => for_module(attempt, name).into_iter().collect(),
        Cause::MissingHeader => for_header(name),
        Cause::MissingLibrary => for_library(name),
        Cause::UndefinedSymbol => return for_symbol(attempt).into_iter().collect(),
        _ => Vec::new(),
    };
    // Projects word these complaints in every way, so the whole error is searched for a name from the tables.
    if cures.is_empty() && !attempt.is_compile_error() && attempt.failure.clues.is_from_backend {
        cures = named_in_error(attempt);
    }

    if attempt.failure.cause == Cause::MissingLibrary {
        cures.extend(own_library(attempt, name));
    }

    let companions = also_lacking(attempt);
    let mut candidates = Vec::new();
    for cure in cures {
        if matches!(cure, Change::CudaLibrary(_) | Change::Dependency(_)) {
            let others = companions.iter().filter(|other| **other != cure).cloned();
            candidates.push(Candidate::cure([cure.clone()].into_iter().chain(others)));
        }
        // If one of the others cannot be fetched, the cure is tried alone.
        candidates.push(Candidate::cure([cure]));
    }
    candidates
}

/// A library that the project's top `CMakeLists.txt` builds.
fn own_library(attempt: &FailedAttempt, name: &str) -> Option<Change> {
    let cmake_script = read_text(&attempt.workspace.project().root.join("CMakeLists.txt")).ok()?;
    let mut declarations = cmake_script.split("add_library(").skip(1);
    let is_declared = declarations.any(|arguments| arguments.split_whitespace().next() == Some(name));
    is_declared.then(|| Change::OwnCmakeLibrary(name.to_owned()))
}

pub(super) fn for_module(attempt: &FailedAttempt, module: &str) -> Option<Change> {
    if module == "torch" {
        return Some(Change::BuildRequirement(Requirement::new("torch")));
    }
    attempt.workspace.project().undeclared_provider_of(module).map(Change::BuildRequirement)
}

fn for_header(header: &str) -> Vec<Change> {
    let mut changes = Vec::new();
    changes.extend(Library::by_header(header).map(|library| Change::CudaLibrary(library.name.clone())));
    changes.extend(moved_file(header));
    changes
        .extend(Dependency::by_header(header).map(|dependency| Change::Dependency(dependency.name.clone())));
    changes
}

/// `name` follows `-l`, or is what CMake, Meson or pkg-config looked for.
fn for_library(name: &str) -> Vec<Change> {
    let mut changes = Vec::new();
    let shared_name = name.trim_end_matches("_static");
    if let Some(library) =
        Library::by_link_name(shared_name).or_else(|| Library::by_name(&shared_name.to_lowercase()))
    {
        if shared_name == name {
            changes.push(Change::CudaLibrary(library.name.clone()));
        }
        // CMake does not say which file it looked for. If the shared library does not satisfy it, it wants the static one.
        changes.push(Change::SharedForStatic(library.name.clone()));
    }
    changes.extend(moved_file(&format!("lib{name}.so")));
    changes
        .extend(Dependency::by_library(name).map(|dependency| Change::Dependency(dependency.name.clone())));
    changes
}

fn moved_file(name: &str) -> Option<Change> {
    gpuwheel_plan::is_moved_toolkit_file(name).then(|| Change::MovedToolkitFile(name.to_owned()))
}

/// Older linkers added some libraries by themselves, so an old project may call one and not link it.
fn for_symbol(attempt: &FailedAttempt) -> Option<Candidate> {
    let failure = attempt.failure;
    let from_toolkit =
        words(&failure.message).find_map(Library::by_function).and_then(|library| library.links.first());
    let name = failure.clues.missing_name.as_ref().or(from_toolkit)?;
    Some(Candidate::cure([Change::LinkLibrary(name.clone())]))
}

fn named_in_error(attempt: &FailedAttempt) -> Vec<Change> {
    let text = attempt.text();
    let complains =
        ["not found", "not find", "No such file", "must be installed", "is required", "NOTFOUND", "missing"];
    let is_about_absence =
        matches!(attempt.failure.cause, Cause::MissingHeader | Cause::MissingLibrary | Cause::MissingTool);
    if !is_about_absence && !complains.iter().any(|words| text.to_lowercase().contains(&words.to_lowercase()))
    {
        return Vec::new();
    }

    let mut changes = Vec::new();
    // A path, and the `CMake` of every `CMake Error`, name things that are not missing.
    let text = text.replace("CMake Error", "");
    let outside_paths = text.split_whitespace().filter(|word| !word.contains('/'));
    for word in outside_paths.flat_map(words).flat_map(|word| word.split('_').chain([word])) {
        let program = word.to_lowercase();
        let provider = Dependency::all().iter().find(|dependency| dependency.programs.contains(&program));
        if let Some(provider) = provider.filter(|_| attempt.workspace.host().env.which(&program).is_none()) {
            changes.push(Change::Dependency(provider.name.clone()));
        } else if word.len() > 2 {
            changes.extend(for_library(word));
        }
    }
    changes
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
}

/// The other things from the tables that the project's files mention and that this machine lacks.
/// Fetching them along with the first saves a failed build for each.
fn also_lacking(attempt: &FailedAttempt) -> Vec<Change> {
    let workspace = attempt.workspace;
    let sources = &workspace.project().sources;
    let is_lacking = |dependency: &&Dependency| {
        let is_declared = dependency.pypi.as_ref().is_some_and(|package| {
            attempt.plan.build_requires.iter().any(|requirement| requirement.name() == package.name())
        });
        let is_in_torch = dependency.name == "pybind11" && attempt.plan.torch.is_some();
        let is_planned =
            ["cmake", "ninja"].contains(&dependency.name.as_str()) && workspace.project().uses_cmake;
        // A dependency that the wheel would then require is too much to fetch on suspicion.
        let binds_wheel = !dependency.run_time_links.is_empty();
        let has_program =
            dependency.programs.iter().any(|program| workspace.host().env.which(program).is_some());
        !is_declared
            && !is_in_torch
            && !is_planned
            && !binds_wheel
            && !has_program
            && !is_on_this_machine(dependency, &workspace.project().root)
    };

    let dependencies = sources.hints.dependencies.iter().filter_map(|name| Dependency::by_name(name));
    let mut changes: Vec<_> =
        dependencies.filter(is_lacking).map(|found| Change::Dependency(found.name.clone())).collect();
    changes.extend(libraries_not_yet_fetched(attempt));
    changes
}

/// The libraries such as cuDNN that the sources use, and that are too large to fetch before a build has failed.
pub(super) fn libraries_not_yet_fetched(attempt: &FailedAttempt) -> Vec<Change> {
    let names = attempt.workspace.project().sources.cuda_libraries.iter();
    let libraries = names.filter_map(|name| Library::by_name(name)).filter(|library| library.on_demand);
    libraries.map(|library| Change::CudaLibrary(library.name.clone())).collect()
}

/// Whether the system, or a folder of the project's own, already has the dependency's headers.
fn is_on_this_machine(dependency: &Dependency, project_root: &Utf8Path) -> bool {
    let names: Vec<_> = dependency.headers.iter().filter_map(|prefix| prefix.split('/').next()).collect();
    let is_installed =
        SYSTEM_INCLUDE_DIRS.iter().any(|dir| names.iter().any(|name| Utf8Path::new(dir).join(name).exists()));
    let mut own_entries = walkdir::WalkDir::new(project_root).max_depth(5).into_iter().flatten();
    is_installed || own_entries.any(|entry| names.iter().any(|name| entry.file_name() == *name))
}
