//! Learns which source each piece of device code came from, by reading the objects as they are made.

use std::{collections::BTreeSet, fs::File, sync::mpsc, thread};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::Os;
use gpuwheel_wheel::Unit;

/// Each source with kernels, as its path in the project, and its device code.
#[derive(Default)]
pub(super) struct Kernels(Vec<(String, Unit)>);

impl Kernels {
    /// The thread ends when the sender has been dropped.
    pub(super) fn collect(root: &Utf8Path) -> (mpsc::Sender<(Utf8PathBuf, File)>, thread::JoinHandle<Self>) {
        let (sender, objects) = mpsc::channel::<(Utf8PathBuf, File)>();
        let root = root.to_owned();
        let reader = thread::spawn(move || {
            let mut kernels = Self::default();
            for (source, object) in objects {
                let name = name_in(&root, &source);
                // If an object cannot be read, its binary is named in the place of its source.
                let units = gpuwheel_wheel::units_in_object(&object).unwrap_or_default();
                kernels.0.extend(units.into_iter().map(|unit| (name.clone(), unit)));
            }
            kernels
        });
        (sender, reader)
    }

    pub(super) fn sources_of(&self, unit: &Unit) -> BTreeSet<String> {
        self.0.iter().filter(|(_, made)| made.is_the_same_as(unit)).map(|(name, _)| name.clone()).collect()
    }
}

/// A source's path from the project's folder, if it is in there.
pub(super) fn name_in(root: &Utf8Path, source: &Utf8Path) -> String {
    let source = gpuwheel_model::paths::real_path(source).unwrap_or_else(|_| source.to_owned());
    Os::THIS.slashed(source.strip_prefix(root).unwrap_or(&source))
}
