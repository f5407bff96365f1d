//! Measures the free disk space in the folders that a build writes to.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

/// What a build uses a folder for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VolumePurpose {
    /// gpuwheel's cache.
    Cache,
    /// Temporary files.
    Temporary,
    /// The project's own folder.
    Project,
    /// The folder that receives the wheel.
    Out,
}

/// A folder, and the free space on the disk volume that holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Volume {
    pub dir: Utf8PathBuf,
    pub free_bytes: u64,
}

/// Measures the free space for each folder. A folder need not exist yet.
///
/// A folder is left out if its volume reports no size, as some network volumes do.
pub fn measure_free_space<'a>(
    dirs: impl IntoIterator<Item = (VolumePurpose, &'a Utf8Path)>,
) -> BTreeMap<VolumePurpose, Volume> {
    let mut volumes = BTreeMap::new();
    for (purpose, dir) in dirs {
        if let Some(free_bytes) = free_bytes(dir) {
            volumes.insert(purpose, Volume { dir: dir.to_owned(), free_bytes });
        }
    }
    volumes
}

fn free_bytes(dir: &Utf8Path) -> Option<u64> {
    let existing_dir = dir.ancestors().find(|ancestor| ancestor.exists())?;
    let stats = fs4::statvfs(existing_dir).ok()?;
    if stats.total_space() == 0 {
        return None;
    }
    Some(stats.available_space())
}
