//! Searches the machine for CUDA toolkits.
//!
//! The name of a variable or folder only says where to look. The version always comes from running nvcc.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use camino::Utf8PathBuf;
use gpuwheel_model::{Os, cuda, paths::real_path};

use super::{CudaFacts, Toolkit, toolkit::find_nvcc};
use crate::{
    Env, FoundBy, ProbeError, RejectedCandidate,
    files::list_dir_with_prefix,
    threads::parallel_map,
    toolkit_search::{Candidate, ToolkitSearch},
};

/// The toolkit that this variable points at is chosen whenever it suits the build.
pub const PREFERRED_VARIABLE: &str = "CUDA_HOME";

/// The variables that point at a toolkit and have no version in their names, in search order.
const UNVERSIONED_VARIABLES: [&str; 6] =
    [PREFERRED_VARIABLE, "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDACXX"];

/// Finds and probes all toolkits. Only `toolkits` and `unusable` are filled in the result.
pub(crate) fn find_toolkits(search: &ToolkitSearch) -> CudaFacts {
    let candidates = search.toolkit_option_or(find_candidates);
    let identities: Vec<_> = candidates.iter().map(toolkit_identity).collect();
    let results = probe_each_toolkit_once(&candidates, &identities, search.env);

    let mut facts = CudaFacts::default();
    // A toolkit that a variable such as `CUDA_PATH_V12_4` names by the wrong version is listed last.
    let mut mismatched_toolkits = Vec::new();
    let mut rejected_identities = BTreeSet::new();
    for (Candidate { path, found_by }, identity) in candidates.into_iter().zip(&identities) {
        match &results[identity] {
            Ok(probed) => {
                let toolkit = Toolkit { found_by, ..probed.clone() };
                // Comparing the real nvcc also merges a wrapper script with the toolkit that it wraps.
                let is_known = facts.toolkits.iter().any(|known| known.nvcc == toolkit.nvcc);
                if toolkit.found_by.mismatched_variable(toolkit.version).is_some() {
                    mismatched_toolkits.push(toolkit);
                } else if !is_known {
                    facts.toolkits.push(toolkit);
                }
            }
            Err(error) => {
                if rejected_identities.insert(identity) {
                    facts.unusable.push(RejectedCandidate { path, found_by, reason: error.to_string() });
                }
            }
        }
    }
    facts.toolkits.extend(mismatched_toolkits);
    facts
}

/// Returns a path that is the same for all candidates that lead to the same nvcc.
fn toolkit_identity(candidate: &Candidate) -> Utf8PathBuf {
    let real_nvcc = find_nvcc(&candidate.path).and_then(|nvcc| real_path(nvcc).ok());
    real_nvcc.unwrap_or_else(|| candidate.path.clone())
}

/// Probes the first candidate of each identity, and returns the results by identity.
fn probe_each_toolkit_once<'a>(
    candidates: &[Candidate],
    identities: &'a [Utf8PathBuf],
    env: &Env,
) -> BTreeMap<&'a Utf8PathBuf, Result<Toolkit, ProbeError>> {
    let mut first_candidates = BTreeMap::new();
    for (identity, candidate) in identities.iter().zip(candidates) {
        first_candidates.entry(identity).or_insert(candidate);
    }

    let results = parallel_map(&Vec::from_iter(first_candidates), |&(identity, candidate)| {
        (identity, Toolkit::probe(&candidate.path, &candidate.found_by, env))
    });
    results.into_iter().collect()
}

fn find_candidates(search: &ToolkitSearch) -> Vec<Candidate> {
    [candidates_from_variables(search), candidates_in_usual_places(search)].concat()
}

/// Returns what the unversioned variables point at, and then what the versioned ones do, newest first.
fn candidates_from_variables(search: &ToolkitSearch) -> Vec<Candidate> {
    let all_names = search.env.iter().map(|(name, _)| name);
    let mut versioned_names: Vec<_> = all_names.filter(|name| cuda::is_versioned_variable(name)).collect();
    versioned_names.sort_by_key(|name| Reverse(cuda::version_in_variable_name(name)));
    let names = [&UNVERSIONED_VARIABLES[..], &versioned_names].concat();

    let mut candidates = search.candidates_from_variables(&names);
    for candidate in &mut candidates {
        // A value may be the name of a program on PATH, as in `CUDACXX=nvcc`.
        if let Some(program) = search.env.which(candidate.path.as_str()) {
            candidate.path = program;
        }
    }
    candidates
}

/// Returns the places that have an nvcc, among those where toolkits are usually installed.
fn candidates_in_usual_places(search: &ToolkitSearch) -> Vec<Candidate> {
    let pip_dirs = search.site_dirs.iter().flat_map(|dir| list_dir_with_prefix(dir.join("nvidia"), "cu"));
    let mut groups = vec![
        (FoundBy::Path, search.env.which_all("nvcc")),
        (FoundBy::Conda, search.conda_roots()),
        (FoundBy::Pip, pip_dirs.collect()),
    ];
    if Os::CURRENT == Os::Windows {
        let installed = search.list_in_program_files("NVIDIA GPU Computing Toolkit/CUDA");
        groups.push((FoundBy::StandardFolder, installed));
    } else {
        groups.push((FoundBy::Distribution, vec!["/usr".into()]));
        groups.push((FoundBy::StandardFolder, list_dir_with_prefix("/usr/local", "cuda")));
        groups.push((FoundBy::StandardFolder, list_dir_with_prefix("/opt", "cuda")));
    }

    let mut candidates = Candidate::from_groups(groups);
    candidates.retain(|candidate| find_nvcc(&candidate.path).is_some());
    candidates
}
