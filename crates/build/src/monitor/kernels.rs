//! Learns which source each piece of device code came from, by reading the objects as they are made.

use std::{
    collections::BTreeSet,
    fs::File,
    path::PathBuf,
    sync::mpsc::{self, Sender},
    thread::{self, JoinHandle},
};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, paths::real_path};
use gpuwheel_wheel::TranslationUnit;

/// Each source with kernels, by its path in the project, and the device code that it was compiled to.
#[derive(Default)]
pub(crate) struct KernelSources(Vec<(String, TranslationUnit)>);

impl KernelSources {
    /// Starts a thread that reads each source's object that is sent to it. It ends when the sender is dropped.
    pub(super) fn start_reader(
        project_root: &Utf8Path,
        temporary_dir: PathBuf,
    ) -> (Sender<(Utf8PathBuf, File)>, JoinHandle<Self>) {
        let (sender, objects) = mpsc::channel::<(Utf8PathBuf, File)>();
        let project_root = project_root.to_owned();
        let reader = thread::spawn(move || {
            let mut sources = Vec::new();
            for (source, object) in objects {
                let name = path_in_project(&project_root, &source);
                // If an object cannot be read, reports name the binary that holds it in place of its source.
                for unit in gpuwheel_wheel::units_in_object(&object, &temporary_dir).unwrap_or_default() {
                    sources.push((name.clone(), unit));
                }
            }
            Self(sources)
        });
        (sender, reader)
    }

    /// The sources whose device code is the same as that of `unit`, which was found in the wheel.
    pub(crate) fn sources_of(&self, unit: &TranslationUnit) -> BTreeSet<String> {
        let matching = self.0.iter().filter(|(_, compiled)| compiled.has_same_code_sizes(unit));
        matching.map(|(name, _)| name.clone()).collect()
    }
}

/// A source's path from the project's folder, or its whole path if it is outside that folder.
pub(crate) fn path_in_project(project_root: &Utf8Path, source: &Utf8Path) -> String {
    let source = real_path(source).unwrap_or_else(|_| source.to_owned());
    Os::CURRENT.with_forward_slashes(source.strip_prefix(project_root).unwrap_or(&source))
}
