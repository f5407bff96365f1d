//! The parts of the search for toolkits that CUDA, ROCm and oneAPI share.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::Os;

use crate::{Env, FoundBy, list_dir};

/// A path that may lead to a toolkit: its root, its `bin` folder or its compiler.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub(crate) path: Utf8PathBuf,
    pub(crate) found_by: FoundBy,
}

impl Candidate {
    /// Makes a candidate of every path in every group, keeping their order.
    pub(crate) fn from_groups(groups: impl IntoIterator<Item = (FoundBy, Vec<Utf8PathBuf>)>) -> Vec<Self> {
        let mut candidates = Vec::new();
        for (found_by, paths) in groups {
            for path in paths {
                candidates.push(Self { path, found_by: found_by.clone() });
            }
        }
        candidates
    }
}

/// Everything that decides where to look for toolkits.
pub(crate) struct ToolkitSearch<'a> {
    /// The value of `--toolkit`. When it is given, no other place is searched.
    pub(crate) toolkit_option: Option<&'a Utf8Path>,
    /// The root of the environment or installation of the Python that the wheel is built for.
    pub(crate) python_prefix: Option<&'a Utf8Path>,
    /// The folders from which that Python imports packages. pip installs toolkits there.
    pub(crate) site_dirs: &'a [Utf8PathBuf],
    pub(crate) env: &'a Env,
}

impl ToolkitSearch<'_> {
    /// Returns only the path given with `--toolkit` or, without that option, the result of `find_candidates`.
    pub(crate) fn toolkit_option_or(&self, find_candidates: fn(&Self) -> Vec<Candidate>) -> Vec<Candidate> {
        match self.toolkit_option {
            Some(path) => vec![Candidate { path: path.to_owned(), found_by: FoundBy::ToolkitOption }],
            None => find_candidates(self),
        }
    }

    /// Returns a candidate for each of the variables `names` that is set.
    pub(crate) fn candidates_from_variables(&self, names: &[&str]) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for &name in names {
            if let Some(value) = self.env.get(name) {
                // In cmd, `set NAME="value"` makes the quotes a part of the value.
                let path = Utf8PathBuf::from(value.trim().trim_matches('"'));
                candidates.push(Candidate { path, found_by: FoundBy::Variable(name.to_owned()) });
            }
        }
        candidates
    }

    /// Returns the folders where conda installs toolkits: first for the active environment, then for
    /// the environment that holds the Python.
    pub(crate) fn conda_roots(&self) -> Vec<Utf8PathBuf> {
        let mut roots = Vec::new();
        if let Some(active_prefix) = self.env.get("CONDA_PREFIX") {
            roots.push(Os::CURRENT.conda_root(active_prefix));
        }
        if let Some(python_prefix) = self.python_prefix
            && python_prefix.join("conda-meta").exists()
        {
            roots.push(Os::CURRENT.conda_root(python_prefix));
        }
        roots
    }

    /// Returns the entries of the folder `relative_dir` inside Windows' Program Files.
    pub(crate) fn list_in_program_files(&self, relative_dir: &str) -> Vec<Utf8PathBuf> {
        let mut entries = Vec::new();
        for variable in ["ProgramW6432", "ProgramFiles"] {
            if let Some(program_files) = self.env.get(variable) {
                entries.extend(list_dir(Os::CURRENT.join(program_files, relative_dir)));
            }
        }
        entries
    }
}
