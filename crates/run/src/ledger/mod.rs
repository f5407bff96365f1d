//! Removes what earlier builds left in a project's folder, so that each build starts from the sources alone.
//!
//! Build systems go by files' dates. They miss a changed variable, a deleted source, a half-written
//! library, and all that the launcher changes. So the ledger lists what a build made, and the next
//! build removes exactly that, except for files that somebody has changed since.

mod products;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{File, Metadata},
    io::{self, Write},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::paths::real_path;
use serde::{Deserialize, Serialize};

use self::products::{Before, Build};
use crate::{lock, write_whole};

const SCHEMA: u32 = 1;
const RECORD_FILE: &str = "ledger.json";
const JOURNAL_FILE: &str = "outputs.jsonl";
/// How long after its last sign of life a killed build may still have been writing.
const LAST_WRITES: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    schema: u32,
    /// The build folder that gpuwheel chose, absolute or relative to the project.
    build_dir: String,
    /// What compilers wrote in a build whose products are not listed yet.
    outputs: BTreeSet<Utf8PathBuf>,
    /// What the project held when that build began.
    before: Option<Before>,
    is_editable: bool,
    /// What the last build made outside its build folder, with the size and date that it left each file with.
    products: BTreeMap<Utf8PathBuf, (u64, u128)>,
    /// The folders that it made for them.
    folders: BTreeSet<Utf8PathBuf>,
}

/// Lists outputs as compilers set out to write them, so that even a killed build's are known.
#[derive(Default)]
pub struct Journal(Option<fs_err::File>);

impl Journal {
    /// A lost line must not fail the compile.
    pub(crate) fn note(&mut self, path: Option<&Utf8Path>) {
        if let (Some(file), Some(path)) = (&mut self.0, path) {
            let _ = file.write_all(format!("{}\n", serde_json::json!(path)).as_bytes());
        }
    }

    /// The journal's date tells the next build when this one was killed.
    pub(crate) fn keep_alive(&self) {
        if let Some(file) = &self.0 {
            let _ = file.file().set_modified(SystemTime::now());
        }
    }
}

/// While it lives, no other gpuwheel builds in the project's folder.
pub struct Ledger {
    dir: Utf8PathBuf,
    project: Utf8PathBuf,
    /// Folders that may lie in the project and are never a build's products: the cache and `--out`.
    spared: Vec<Utf8PathBuf>,
    record: Record,
    _lock: File,
}

impl Ledger {
    /// `dir` is private to the project at `project`.
    pub fn open(
        dir: &Utf8Path,
        project: &Utf8Path,
        spared: &[&Utf8Path],
        on_wait: impl FnOnce(),
    ) -> Result<Self> {
        let lock = lock(&dir.join("build.lock"), on_wait)?;
        let stored =
            std::fs::read(dir.join(RECORD_FILE)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let record = stored.filter(|record: &Record| record.schema == SCHEMA).unwrap_or_default();
        let spared = spared.iter().map(|dir| real_path(dir).unwrap_or(dir.to_path_buf())).collect();
        let mut ledger =
            Self { dir: dir.to_owned(), project: project.to_owned(), spared, record, _lock: lock };
        // A build that ends removes its journal.
        if let Ok(last_alive) = dir.join(JOURNAL_FILE).metadata().and_then(|it| it.modified()) {
            ledger.list_products(Some(last_alive + LAST_WRITES))?;
        }
        Ok(ledger)
    }

    /// Removes what earlier builds made. Returns the files that stay, because somebody has changed them.
    pub fn clear(&mut self) -> Result<Vec<Utf8PathBuf>> {
        let mut changed = Vec::new();
        for (path, left_as) in std::mem::take(&mut self.record.products) {
            match path.symlink_metadata() {
                Ok(now) if stamp(&now) == left_as => fs_err::remove_file(&path)?,
                Ok(_) => changed.push(path),
                Err(_) => {}
            }
        }
        // The deepest come first, and only an empty one can be removed.
        for folder in std::mem::take(&mut self.record.folders).iter().rev() {
            let _ = std::fs::remove_dir(folder);
        }
        if !self.record.build_dir.is_empty() {
            unless_missing(fs_err::remove_dir_all(self.project.join(&self.record.build_dir)))?;
        }
        self.save()?;
        Ok(changed)
    }

    /// Starts a build in an empty `build_dir`. That of an editable install stays afterwards, since it may be imported from.
    pub fn begin(&mut self, build_dir: &str, is_editable: bool) -> Result<Journal> {
        unless_missing(fs_err::remove_dir_all(self.project.join(build_dir)))?;
        self.record = Record {
            build_dir: if is_editable { String::new() } else { build_dir.to_owned() },
            before: Some(Before::list(&self.project, &self.spared)),
            is_editable,
            ..Record::default()
        };
        self.save()?;
        Ok(Journal(Some(fs_err::File::create(self.dir.join(JOURNAL_FILE))?)))
    }

    /// Lists what the build has made, whether it succeeded or not.
    pub fn end(&mut self) -> Result<()> {
        self.list_products(None)
    }

    /// Files that were changed after `killed_at` are somebody else's.
    fn list_products(&mut self, killed_at: Option<SystemTime>) -> Result<()> {
        let journal = std::fs::read_to_string(self.dir.join(JOURNAL_FILE)).unwrap_or_default();
        let noted = journal.lines().filter_map(|line| serde_json::from_str::<Utf8PathBuf>(line).ok());
        let outputs =
            noted.chain(std::mem::take(&mut self.record.outputs)).filter_map(|path| real_path(path).ok());
        let build = Build {
            project: &self.project,
            spared: &self.spared,
            before: self.record.before.take(),
            outputs: outputs.filter(|path| path.starts_with(&self.project)).collect(),
            is_editable: self.record.is_editable,
        };
        for path in build.products() {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            if metadata.is_dir() {
                self.record.folders.insert(path);
            } else if killed_at.is_none_or(|end| metadata.modified().is_ok_and(|time| time <= end)) {
                self.record.products.insert(path, stamp(&metadata));
            }
        }
        self.save()?;
        Ok(unless_missing(fs_err::remove_file(self.dir.join(JOURNAL_FILE)))?)
    }

    fn save(&mut self) -> Result<()> {
        self.record.schema = SCHEMA;
        write_whole(&self.dir.join(RECORD_FILE), &serde_json::to_vec(&self.record)?)
    }
}

fn stamp(metadata: &Metadata) -> (u64, u128) {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    (metadata.len(), modified.unwrap_or_default().as_nanos())
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
