//! Where things are in the cache, and which entries are complete.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    children,
    compiler::Compiler,
    cuda::{Layer, Toolkit},
    torch::Torch,
};

/// A folder of the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    /// CUDA toolkits, their libraries, and compilers.
    Toolkits,
    /// Private copies of torch, cmake, ninja and uv.
    Packages,
    Environments,
    Views,
    /// One copy of each executable that views link to.
    Programs,
    Sources,
    /// What the last build of each project wrote.
    Projects,
    /// ccache's own folder.
    Objects,
    /// What each project's files cost to compile.
    History,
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

const RECEIPT_FILE: &str = "gpuwheel-entry.json";
const RECEIPT_SCHEMA: u32 = 1;

#[derive(Clone, Debug)]
pub struct Cache {
    pub root: Utf8PathBuf,
}

impl Cache {
    /// Builds share a lock on this file, and cleaning needs it alone.
    pub const IN_USE: &str = "in-use.lock";

    pub fn shelf(&self, shelf: Shelf) -> Utf8PathBuf {
        self.root.join(format!("{shelf:?}").to_lowercase())
    }

    pub fn entry(&self, shelf: Shelf, name: &str) -> Utf8PathBuf {
        self.shelf(shelf).join(name)
    }

    /// The value recorded with the entry at `dir`, if the entry is complete.
    pub fn receipt<T: DeserializeOwned>(dir: &Utf8Path) -> Option<T> {
        let receipt: Receipt<T> =
            serde_json::from_slice(&std::fs::read(dir.join(RECEIPT_FILE)).ok()?).ok()?;
        (receipt.schema == RECEIPT_SCHEMA && receipt.dir == dir).then_some(receipt.value)
    }

    /// The path and content of the file that marks the entry at `dir` complete.
    pub fn receipt_for(dir: &Utf8Path, value: &impl Serialize) -> serde_json::Result<(Utf8PathBuf, Vec<u8>)> {
        let receipt = Receipt { schema: RECEIPT_SCHEMA, dir: dir.to_owned(), value };
        Ok((dir.join(RECEIPT_FILE), serde_json::to_vec(&receipt)?))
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
            .any(|shelf| path.starts_with(self.shelf(*shelf)))
    }
}
