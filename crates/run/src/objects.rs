//! Holds ccache's folder to its cap.
//!
//! By itself ccache trims one of 256 subfolders at a time, and so falls behind when objects are large.

use std::{cmp::Reverse, time::SystemTime};

use anyhow::Result;

use crate::protocol::Ccache;

impl Ccache {
    /// Removes the objects that were used longest ago, if there are too many.
    pub fn trim(&self) -> Result<()> {
        let ccache = |args: &[&str]| {
            let env = [("CCACHE_CONFIGPATH", "/dev/null"), ("CCACHE_DIR", self.dir.as_str())];
            duct::cmd(self.program.as_std_path(), args).full_env(env).stderr_null().read()
        };
        let statistics = ccache(&["--print-stats"])?;
        let kib = statistics
            .lines()
            .find_map(|line| line.strip_prefix("cache_size_kibibyte\t")?.parse::<u64>().ok());
        if kib.is_none_or(|kib| kib * 1024 <= self.max_bytes) {
            return Ok(());
        }
        // Its entries are in folders with one-letter names, and a hit renews their dates.
        let folders = walkdir::WalkDir::new(&self.dir).into_iter();
        let entries = folders.filter_entry(|it| it.depth() != 1 || it.file_name().len() == 1).flatten();
        let files = entries.filter_map(|entry| entry.metadata().ok()).filter(|it| it.is_file());
        let mut files: Vec<_> =
            files.filter_map(|it| Some((it.modified().ok()?, it.len().next_multiple_of(4096)))).collect();
        files.sort_by_key(|(used, _)| Reverse(*used));
        let mut kept = 0;
        let first_to_go = files.into_iter().find(|(_, bytes)| {
            kept += bytes;
            kept > self.max_bytes / 10 * 9
        });
        if let Some((used, _)) = first_to_go {
            let age = SystemTime::now().duration_since(used).unwrap_or_default().as_secs();
            ccache(&["--evict-older-than", &format!("{age}s")])?;
        }
        Ok(())
    }
}
