//! Where things are in the cache, and which entries are complete.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::Os;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Variables, children,
    compiler::Compiler,
    cuda::{Layer, Toolkit},
    sdk::Sdk,
    torch::Torch,
};

/// A folder of the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    /// Toolkits, their libraries, and compilers.
    Toolkits,
    /// Private copies of torch, cmake, ninja and uv.
    Packages,
    Environments,
    /// Native libraries that projects declare, as archives and unpacked.
    Prerequisites,
    Views,
    /// One copy of each executable that views link to.
    Programs,
    Sources,
    /// What the last build of each project wrote.
    Projects,
    /// The object cache's own folder.
    Objects,
    /// Build folders on Windows, where those inside a project would have too long a path.
    Builds,
    /// What each project's files cost to compile.
    History,
    /// What went into each wheel.
    Records,
    /// A whole cache for each image that builds have run in.
    Containers,
    Downloads,
    Bytecode,
    Work,
    Logs,
    Rejected,
}

/// What a provisioned entry turned out to be, recorded so that it is probed only once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stocked {
    CudaToolkit(Toolkit),
    CudaLibrary(Vec<Layer>),
    Sdk(Box<Sdk>),
    Compiler(Compiler),
    Torch(Torch),
    Files,
}

/// Written last into an entry. One without it is the remains of an interrupted run.
#[derive(Serialize, Deserialize)]
struct Receipt<T> {
    schema: u32,
    /// Entries hold absolute paths, so one that was moved must be made again.
    dir: Utf8PathBuf,
    value: T,
}

const RECEIPT_SCHEMA: u32 = 1;

#[derive(Clone, Debug)]
pub struct Cache {
    pub root: Utf8PathBuf,
    pub os: Os,
}

impl Cache {
    /// Builds share a lock on this file, and cleaning needs it alone.
    pub const IN_USE: &str = "in-use.lock";
    /// Says that gpuwheel keeps its cache in this folder.
    pub const MARK: &str = "gpuwheel-cache.txt";
    pub const RECEIPT_FILE: &str = "gpuwheel-entry.json";

    /// A cache on this machine.
    pub fn new(root: Utf8PathBuf) -> Self {
        Self { root, os: Os::THIS }
    }

    /// The platform's place for it.
    pub fn default_root(variables: &Variables) -> Option<Utf8PathBuf> {
        let os = variables.os();
        let in_home = |relative| Some(os.join(variables.home()?, relative));
        let xdg = variables.get("XDG_CACHE_HOME").filter(|dir| dir.starts_with('/')).map(Utf8PathBuf::from);
        let caches = match os {
            Os::Linux => xdg.or_else(|| in_home(".cache")),
            Os::Macos => xdg.or_else(|| in_home("Library/Caches")),
            Os::Windows => {
                variables.get("LOCALAPPDATA").map(Utf8PathBuf::from).or_else(|| in_home("AppData/Local"))
            }
        };
        Some(os.join(caches?, "gpuwheel"))
    }

    pub fn holds(&self, path: &Utf8Path) -> bool {
        self.os.is_within(path, &self.root)
    }

    pub fn shelf(&self, shelf: Shelf) -> Utf8PathBuf {
        self.os.join(&self.root, &format!("{shelf:?}").to_lowercase())
    }

    pub fn entry(&self, shelf: Shelf, name: &str) -> Utf8PathBuf {
        self.os.join(self.shelf(shelf), name)
    }

    /// The file that is locked while the entry at `dir` is made. It is there before the entry, and stays.
    pub fn lock_of(dir: &Utf8Path) -> Utf8PathBuf {
        format!("{dir}.lock").into()
    }

    /// Whether gpuwheel made `dir` as an entry, complete or not.
    pub fn is_entry(dir: &Utf8Path) -> bool {
        dir.join(Self::RECEIPT_FILE).is_file()
            || Self::lock_of(dir).metadata().is_ok_and(|lock| lock.len() == 0)
    }

    /// The value recorded with the entry at `dir`, if the entry is complete.
    pub fn receipt<T: DeserializeOwned>(dir: &Utf8Path) -> Option<T> {
        let receipt: Receipt<T> =
            serde_json::from_slice(&std::fs::read(dir.join(Self::RECEIPT_FILE)).ok()?).ok()?;
        (receipt.schema == RECEIPT_SCHEMA && Os::THIS.is_same(&receipt.dir, dir)).then_some(receipt.value)
    }

    /// The path and content of the file that marks the entry at `dir` complete.
    pub fn receipt_for(dir: &Utf8Path, value: &impl Serialize) -> serde_json::Result<(Utf8PathBuf, Vec<u8>)> {
        let receipt = Receipt { schema: RECEIPT_SCHEMA, dir: dir.to_owned(), value };
        Ok((dir.join(Self::RECEIPT_FILE), serde_json::to_vec(&receipt)?))
    }

    pub fn stock(&self) -> BTreeMap<String, Stocked> {
        let entries =
            [Shelf::Toolkits, Shelf::Packages].into_iter().flat_map(|shelf| children(self.shelf(shelf)));
        entries.filter_map(|dir| Some((dir.file_name()?.to_owned(), Self::receipt(&dir)?))).collect()
    }

    /// Whether an earlier `env` put this on a search path; it is then no fact about the machine.
    pub fn is_shell_addition(&self, path: &Utf8Path) -> bool {
        [Shelf::Views, Shelf::Packages, Shelf::Environments]
            .iter()
            .any(|shelf| self.os.is_within(path, self.shelf(*shelf)))
    }
}
