//! What earlier builds of a project have shown. It is stored under the project's stable id,
//! so every checkout of one project shares it, and no other project does.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;
use gpuwheel_compile::history::{HistoryStore, ProjectHistory};
use gpuwheel_host::{Cache, CacheBucket, project::Project};
use gpuwheel_model::{Result, fingerprint, text};

use crate::context::Context;

#[derive(Default)]
pub(super) struct Learned {
    pub(super) history: ProjectHistory,
    /// The CUDA libraries that the project needs although its sources do not show it.
    pub(super) libraries: BTreeSet<String>,
}

impl Learned {
    pub(super) fn load(context: &Context, cache: &Cache, project: &Project) -> Self {
        let libraries = std::fs::read_to_string(libraries_file(cache, project)).unwrap_or_default();
        let history = histories(cache).load(&project.stable_id).unwrap_or_else(|failure| {
            context.warn(&format!("the compile history is not used: {failure}"));
            ProjectHistory::default()
        });
        Self { history, libraries: libraries.lines().map(str::to_owned).collect() }
    }

    pub(super) fn add_library(&mut self, cache: &Cache, project: &Project, name: &str) -> Result<()> {
        self.libraries.insert(name.to_owned());
        let lines = text::join(&self.libraries, "\n");
        Ok(gpuwheel_process::write_atomically(&libraries_file(cache, project), lines.as_bytes())?)
    }
}

pub(super) fn histories(cache: &Cache) -> HistoryStore {
    HistoryStore(cache.bucket_dir(CacheBucket::History))
}

fn libraries_file(cache: &Cache, project: &Project) -> Utf8PathBuf {
    cache.entry_dir(CacheBucket::Projects, &format!("{}.libraries", fingerprint(&project.stable_id)))
}
