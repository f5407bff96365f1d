//! Holds the object cache to its cap.
//!
//! By itself ccache trims one of 256 subfolders at a time, and so falls behind when objects are large.

use std::{cmp::Reverse, path::PathBuf, time::SystemTime};

use anyhow::Result;
use camino::Utf8Path;
use walkdir::{DirEntry, WalkDir};

use crate::protocol::ObjectStore;

/// Raised whenever the built-in store's files change their layout.
pub(crate) const BUILT_IN_FOLDER: &str = "built-in-1";
/// Holds what each source was last compiled from, by which a miss is explained.
pub(crate) const LAST_COMPILES_FOLDER: &str = "last-compiles";
/// Their share of the cap.
const LAST_COMPILES_DIVISOR: u64 = 50;

impl ObjectStore {
    /// Whether ccache, sccache or gpuwheel keeps something under this name in the store's folder.
    pub fn is_own_folder(name: &str) -> bool {
        let others = [BUILT_IN_FOLDER, LAST_COMPILES_FOLDER, "sccache", "tmp", "lock", "CACHEDIR.TAG"];
        name.len() == 1 && name.bytes().all(|it| it.is_ascii_hexdigit()) || others.contains(&name)
    }

    /// Removes the objects that were used longest ago, if there are too many.
    pub fn trim(&self) -> Result<()> {
        let notes = WalkDir::new(self.dir.join(LAST_COMPILES_FOLDER)).into_iter().flatten();
        for (_, path) in surplus(notes, self.max_bytes / LAST_COMPILES_DIVISOR, false) {
            let _ = std::fs::remove_file(path);
        }
        if let Some(ccache) = &self.ccache {
            return self.trim_through(ccache);
        }
        for (_, path) in
            surplus(WalkDir::new(self.dir.join(BUILT_IN_FOLDER)).into_iter().flatten(), self.max_bytes, false)
        {
            // Another build may be reading it, or have put a second object beside it.
            let _ = std::fs::remove_file(&path).and_then(|()| std::fs::remove_dir(path.with_file_name("")));
        }
        Ok(())
    }

    fn trim_through(&self, program: &Utf8Path) -> Result<()> {
        let ccache = |args: &[&str]| {
            let env = [("CCACHE_CONFIGPATH", "/dev/null"), ("CCACHE_DIR", self.dir.as_str())];
            duct::cmd(program.as_std_path(), args).full_env(env).stderr_null().read()
        };
        let statistics = ccache(&["--print-stats"])?;
        let kib = statistics
            .lines()
            .find_map(|line| line.strip_prefix("cache_size_kibibyte\t")?.parse::<u64>().ok());
        if kib.is_none_or(|kib| kib * 1024 <= self.max_bytes) {
            return Ok(());
        }
        // Its entries are in folders with one-letter names.
        let entries = WalkDir::new(&self.dir)
            .into_iter()
            .filter_entry(|it| it.depth() != 1 || it.file_name().len() == 1);
        if let Some((used, _)) = surplus(entries.flatten(), self.max_bytes, true).first() {
            let age = SystemTime::now().duration_since(*used).unwrap_or_default().as_secs();
            ccache(&["--evict-older-than", &format!("{age}s")])?;
        }
        Ok(())
    }
}

/// The files to remove, newest first, which leaves a tenth of the cap free. A hit renews a file's date.
fn surplus(
    entries: impl Iterator<Item = DirEntry>,
    max_bytes: u64,
    is_known_full: bool,
) -> Vec<(SystemTime, PathBuf)> {
    let described = |entry: DirEntry| {
        let metadata = entry.metadata().ok().filter(|it| it.is_file())?;
        Some((metadata.modified().ok()?, metadata.len().next_multiple_of(4096), entry.into_path()))
    };
    let mut files: Vec<_> = entries.filter_map(described).collect();
    files.sort_by_key(|(used, ..)| Reverse(*used));
    let is_over = is_known_full || files.iter().map(|(_, bytes, _)| bytes).sum::<u64>() > max_bytes;
    let mut kept = 0;
    let surplus = files.into_iter().filter(|(_, bytes, _)| {
        kept += bytes;
        is_over && kept > max_bytes / 10 * 9
    });
    surplus.map(|(used, _, path)| (used, path)).collect()
}
