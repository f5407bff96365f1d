//! Creates each cache entry exactly once, even if other runs are active or an earlier run was killed.
//!
//! An entry is a folder in the cache. It is built in place, because a virtual environment records its
//! own path. A file lock keeps other processes out meanwhile. A *receipt* file, written last, marks the
//! entry as complete. An entry whose files have changed since then is created again.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, CacheBucket, IndexSettings, list_dir};
use gpuwheel_model::{Cause, Failure, Result};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Provisioner, manifest};

/// What is known of an entry's previous content when the entry is created.
#[derive(Clone, Copy, PartialEq)]
enum PreviousContent {
    /// There was none, or it was never completed.
    Missing,
    /// One of its files had changed. Installers hard-link files from their download caches, so the
    /// download may be damaged too.
    Damaged,
}

impl Provisioner<'_> {
    /// Calls `fill` to create the entry at `dir`, unless a complete and intact one is there.
    ///
    /// Returns the value that `fill` returned, either now or in the run that created the entry.
    pub fn get_or_create_entry<T: Serialize + DeserializeOwned>(
        &self,
        dir: &Utf8Path,
        mut fill: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        if let Some(value) = Cache::read_receipt(dir)
            && self.is_entry_intact(dir)
        {
            return Ok(value);
        }
        if !list_dir(dir).is_empty() && !Cache::is_entry(dir) {
            return Err(Failure::new(
                Cause::BadUsage,
                format!("{dir} is in the way, and gpuwheel did not make it"),
                "Name a folder of gpuwheel's own with --cache-dir.",
            ));
        }

        let report_waiting = || self.wait_reporter.waiting_for(dir.as_str());
        let _lock = gpuwheel_process::lock(&Cache::entry_lock_file(dir), self.cancel, report_waiting)?;

        // Another process may have created or repaired the entry while this one waited for the lock.
        let mut previous = PreviousContent::Missing;
        if let Some(value) = Cache::read_receipt(dir) {
            let Some(file) = manifest::find_damaged_file(dir) else { return Ok(value) };
            self.wait_reporter.found_damaged_file(&file);
            previous = PreviousContent::Damaged;
        }

        let filled = self.clear_and_fill(dir, previous, &mut fill);
        if filled.is_err() {
            let _ = std::fs::remove_dir_all(dir);
        }
        let value = filled?;

        manifest::write(dir)?;
        write_receipt(dir, &value)?;
        Ok(value)
    }

    /// Whether no file of the complete entry at `dir` has changed since the entry was created.
    ///
    /// An intact entry is checked only once in a run.
    pub fn is_entry_intact(&self, dir: &Utf8Path) -> bool {
        let mut intact_entries = self.state.intact_entries.borrow_mut();
        if intact_entries.contains(dir) {
            return true;
        }
        if manifest::find_damaged_file(dir).is_some() {
            return false;
        }
        intact_entries.insert(dir.to_owned());
        true
    }

    /// Empties `dir` and calls `fill`. If that installs a damaged file, it tries once more without the
    /// installers' download caches.
    fn clear_and_fill<T>(
        &self,
        dir: &Utf8Path,
        previous: PreviousContent,
        fill: &mut impl FnMut() -> Result<T>,
    ) -> Result<T> {
        if dir.exists() {
            fs_err::remove_dir_all(dir)?;
        }
        fs_err::create_dir_all(dir)?;

        // `fill` may create other entries, so the flag's earlier value is restored afterwards.
        let bypass_cache = previous == PreviousContent::Damaged && !self.offline;
        let outer_bypass_cache = self.state.bypass_download_cache.replace(bypass_cache);
        let filled = fill();
        self.state.bypass_download_cache.set(outer_bypass_cache);
        let value = filled?;

        let Some(damaged_file) = manifest::find_record_mismatch(dir) else { return Ok(value) };
        match previous {
            PreviousContent::Missing if !self.offline => {
                self.clear_and_fill(dir, PreviousContent::Damaged, fill)
            }
            PreviousContent::Damaged if self.offline => Err(Failure::new(
                Cause::DownloadFailed,
                format!("{damaged_file} is damaged, and so is its download in the cache"),
                "Run once without --offline to fetch it again.",
            )),
            // The package may simply have been published with a wrong RECORD.
            _ => Ok(value),
        }
    }

    /// Returns the folder for an entry whose content depends on the user's package indexes.
    pub(crate) fn entry_for_current_index(&self, bucket: CacheBucket, name: &str) -> Utf8PathBuf {
        let index_suffix = IndexSettings::read(self.env, self.python).cache_name_suffix("");
        self.cache.entry_dir(bucket, &format!("{name}{index_suffix}"))
    }

    /// With `--offline`, returns the newest intact entry called `name`, whichever index it came from.
    ///
    /// An offline machine often lacks the index settings with which its cache was filled.
    pub(crate) fn offline_fallback_entry(&self, bucket: CacheBucket, name: &str) -> Option<Utf8PathBuf> {
        if !self.offline {
            return None;
        }

        let mut entries = list_dir(self.cache.bucket_dir(bucket));
        entries.retain(|dir| {
            dir.file_name().is_some_and(|dir_name| dir_name.starts_with(name))
                && Cache::read_receipt::<serde_json::Value>(dir).is_some()
                && self.is_entry_intact(dir)
        });

        let completed_at = |dir: &Utf8PathBuf| dir.join(Cache::RECEIPT_FILE).metadata().ok()?.modified().ok();
        entries.into_iter().max_by_key(completed_at)
    }
}

/// Marks the entry at `dir` as complete, and stores `value` for later runs to read.
pub(crate) fn write_receipt(dir: &Utf8Path, value: &impl Serialize) -> Result<()> {
    let (path, receipt) = Cache::serialize_receipt(dir, value)?;
    Ok(gpuwheel_process::write_atomically(&path, &receipt)?)
}
