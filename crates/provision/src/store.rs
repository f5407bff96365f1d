//! Makes a cache entry exactly once, whoever else is running and however the last try ended.
//!
//! Entries are built in place, because environments hold their own path. A lock
//! keeps other processes out, and a receipt, written last, marks the entry whole.
//! An entry whose files have changed since is made again.

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Indexes, Shelf, children};
use gpuwheel_model::{Cause, Failure};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Provisioner, manifest};

impl Provisioner<'_> {
    /// Returns what `fill` returned, now or when the entry was made.
    pub fn once<T: Serialize + DeserializeOwned>(
        &self,
        dir: &Utf8Path,
        mut fill: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        if let Some(value) = Cache::receipt(dir).filter(|_| self.is_intact(dir)) {
            return Ok(value);
        }
        if !children(dir).is_empty() && !Cache::is_entry(dir) {
            bail!(Failure::new(
                Cause::BadUsage,
                format!("{dir} is in the way, and gpuwheel did not make it"),
                "Name a folder of gpuwheel's own with --cache-dir.",
            ));
        }
        let _lock = gpuwheel_run::lock(&Cache::lock_of(dir), || self.on_wait.waiting_for(dir.as_str()))?;
        let mut was_damaged = false;
        if let Some(value) = Cache::receipt(dir) {
            let Some(file) = manifest::damaged_file(dir) else { return Ok(value) };
            self.on_wait.damaged(&file);
            was_damaged = true;
        }
        let value =
            self.refill(dir, was_damaged, &mut fill).inspect_err(|_| drop(std::fs::remove_dir_all(dir)))?;
        manifest::write(dir)?;
        self.remember(dir, &value)?;
        Ok(value)
    }

    /// Whether the files of a complete entry are as they were made. It is checked once in a run.
    pub fn is_intact(&self, dir: &Utf8Path) -> bool {
        let mut intact = self.found.intact.borrow_mut();
        if !intact.contains(dir) && manifest::damaged_file(dir).is_none() {
            intact.insert(dir.to_owned());
        }
        intact.contains(dir)
    }

    /// Installers hard-link files from their downloads, so damage to an entry may be in the downloads too.
    fn refill<T>(
        &self,
        dir: &Utf8Path,
        was_damaged: bool,
        fill: &mut impl FnMut() -> Result<T>,
    ) -> Result<T> {
        if dir.exists() {
            fs_err::remove_dir_all(dir)?;
        }
        fs_err::create_dir_all(dir)?;
        let before = self.found.downloads_afresh.replace(was_damaged && !self.offline);
        let filled = fill();
        self.found.downloads_afresh.set(before);
        let value = filled?;
        match manifest::differs_from_record(dir) {
            Some(_) if !was_damaged && !self.offline => self.refill(dir, true, fill),
            Some(file) if was_damaged && self.offline => bail!(Failure::new(
                Cause::DownloadFailed,
                format!("{file} is damaged, and so is its download in the cache"),
                "Run once without --offline to fetch it again.",
            )),
            _ => Ok(value),
        }
    }

    /// Writes the receipt of the entry at `dir`.
    pub(crate) fn remember(&self, dir: &Utf8Path, value: &impl Serialize) -> Result<()> {
        let (path, receipt) = Cache::receipt_for(dir, value)?;
        gpuwheel_run::write_whole(&path, &receipt)
    }

    /// The place of an entry whose content depends on the user's package indexes.
    pub(crate) fn entry_for_index(&self, shelf: Shelf, name: &str) -> Utf8PathBuf {
        self.cache.entry(shelf, &format!("{name}{}", Indexes::read(self.variables, self.python).suffix("")))
    }

    /// With `--offline`, the newest such entry from any index. An offline machine often has no index settings.
    pub(crate) fn entry_for_any_index(&self, shelf: Shelf, name: &str) -> Option<Utf8PathBuf> {
        if !self.offline {
            return None;
        }
        let mut entries = children(self.cache.shelf(shelf));
        entries.retain(|dir| {
            dir.file_name().is_some_and(|it| it.starts_with(name))
                && Cache::receipt::<serde_json::Value>(dir).is_some()
                && self.is_intact(dir)
        });
        entries
            .into_iter()
            .max_by_key(|dir| dir.join(Cache::RECEIPT_FILE).metadata().and_then(|it| it.modified()).ok())
    }
}
