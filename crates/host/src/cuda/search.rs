//! Where toolkits may be. A name only says where to look; `toolkit` asks what is there.

use camino::{Utf8Path, Utf8PathBuf};

use super::{CudaFacts, Rejected, Toolkit};
use crate::{FoundBy, Variables, ask, python::Python};

/// The variable whose toolkit wins whenever it fits.
pub const FIRST_CHOICE: &str = "CUDA_HOME";

struct Candidate {
    path: Utf8PathBuf,
    found_by: FoundBy,
}

pub(crate) fn find_toolkits(
    given: Option<&Utf8Path>,
    python: Option<&Python>,
    variables: &Variables,
) -> CudaFacts {
    let mut candidates = match given {
        Some(path) => vec![Candidate { path: path.to_owned(), found_by: FoundBy::Option }],
        None => named(variables).chain(conventional(python, variables)).collect(),
    };
    let mut seen = Vec::new();
    candidates.retain(|candidate| {
        let identity = Toolkit::nvcc_in(&candidate.path).and_then(|nvcc| nvcc.canonicalize_utf8().ok());
        let identity = identity.unwrap_or_else(|| candidate.path.clone());
        let is_new = !seen.contains(&identity);
        seen.push(identity);
        is_new
    });
    let answers = ask::each(&candidates, |it| Toolkit::probe(&it.path, &it.found_by, variables));
    let mut facts = CudaFacts::default();
    for (Candidate { path, found_by }, answer) in candidates.into_iter().zip(answers) {
        match answer {
            // A wrapper script and what it wraps are one toolkit.
            Ok(toolkit) if facts.toolkits.iter().any(|known| known.nvcc == toolkit.nvcc) => {}
            Ok(toolkit) => facts.toolkits.push(toolkit),
            Err(reason) => facts.unusable.push(Rejected { path, found_by, reason }),
        }
    }
    facts
}

fn named(variables: &Variables) -> impl Iterator<Item = Candidate> {
    const PLAIN: [&str; 6] =
        [FIRST_CHOICE, "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDACXX"];
    let versioned = variables.iter().map(|(name, _)| name).filter(|name| is_versioned(name));
    PLAIN.into_iter().chain(versioned).filter_map(|name| {
        let value = variables.get(name)?;
        Some(Candidate {
            path: variables.which(value).unwrap_or_else(|| value.into()),
            found_by: FoundBy::Variable(name.to_owned()),
        })
    })
}

/// `CUDA_PATH_V12_9`, `CUDA_PATH_V129`, `CUDA_HOME_12_9`, `CUDA_12_9_HOME` and the like.
fn is_versioned(name: &str) -> bool {
    let letters = name.replace(|c: char| c.is_ascii_digit() || c == '_', "");
    name.contains(|c: char| c.is_ascii_digit())
        && ["CUDAPATH", "CUDAHOME", "CUDAROOT"].contains(&letters.trim_end_matches('V'))
}

fn conventional(python: Option<&Python>, variables: &Variables) -> impl Iterator<Item = Candidate> {
    let conda = variables.get("CONDA_PREFIX").map(Utf8PathBuf::from);
    let python_prefix = python.and_then(|python| Some(python.executable.ancestors().nth(2)?.to_owned()));
    let python_prefix = python_prefix.filter(|prefix| prefix.join("conda-meta").exists());
    let site_dirs = python.into_iter().flat_map(|python| &python.site_dirs);
    let pip = site_dirs.flat_map(|dir| ask::children_starting(dir.join("nvidia"), "cu")).collect();
    let system =
        ["/usr/local", "/opt"].into_iter().flat_map(|dir| ask::children_starting(dir, "cuda")).collect();
    let groups = [
        (FoundBy::Path, variables.which_all("nvcc")),
        (FoundBy::Conda, conda.into_iter().chain(python_prefix).collect()),
        (FoundBy::Pip, pip),
        (FoundBy::Distribution, vec!["/usr".into()]),
        (FoundBy::StandardFolder, system),
    ];
    groups.into_iter().flat_map(|(found_by, paths)| {
        let with_nvcc = paths.into_iter().filter(|path| Toolkit::nvcc_in(path).is_some());
        with_nvcc.map(move |path| Candidate { path, found_by: found_by.clone() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognises_versioned_variables() {
        assert!(
            ["CUDA_PATH_V12_9", "CUDA_PATH_V129", "CUDA_HOME_13_0", "CUDA_12_6_HOME"]
                .into_iter()
                .all(is_versioned)
        );
        assert!(!["CUDA_PATH", "CUDA_VERSION_12", "CUDA_CACHE_PATH2"].into_iter().any(is_versioned));
    }
}
