//! CUDA toolkits, the driver and its GPUs.

mod driver;
mod layer;
mod search;
mod toolkit;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::FoundBy;

pub use driver::{Driver, Gpu};
pub use layer::Layer;
pub use search::FIRST_CHOICE;
pub(crate) use search::find_toolkits;
pub use toolkit::Toolkit;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CudaFacts {
    /// In the order of the search.
    pub toolkits: Vec<Toolkit>,
    /// Places that were named as toolkits, or look like them, but cannot compile.
    pub unusable: Vec<Rejected>,
    pub driver: Option<Driver>,
}

/// A candidate that was passed over, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejected {
    pub path: Utf8PathBuf,
    pub found_by: FoundBy,
    pub reason: String,
}

impl std::fmt::Display for Rejected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}): {}", self.path, self.found_by, self.reason)
    }
}
