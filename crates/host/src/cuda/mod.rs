//! Finds CUDA toolkits, NVIDIA's driver and its GPUs.

mod driver;
mod library_dirs;
mod search;
mod toolkit;

use camino::Utf8Path;
use gpuwheel_model::{
    Target,
    cuda::{ArchRequest, Sm},
};
use serde::{Deserialize, Serialize};

use crate::{Env, RejectedCandidate, VisibleGpu};

pub use driver::{Driver, Gpu};
pub use library_dirs::LibraryDirs;
pub use search::PREFERRED_VARIABLE;
pub(crate) use search::find_toolkits;
pub use toolkit::Toolkit;

/// The CUDA toolkits, NVIDIA driver and NVIDIA GPUs of a machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CudaFacts {
    /// The working toolkits, in search order.
    pub toolkits: Vec<Toolkit>,
    /// The places that were named as toolkits, or look like toolkits, but cannot compile.
    pub unusable: Vec<RejectedCandidate>,
    pub driver: Option<Driver>,
    /// The GPU's architecture if the machine is a Jetson, which needs toolkits made for Jetsons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jetson: Option<Sm>,
}

impl CudaFacts {
    /// Probes the driver and the GPUs, without searching for toolkits.
    pub fn probe_driver(env: &Env) -> Self {
        Self { driver: Driver::probe(env), jetson: driver::detect_jetson(), ..Self::default() }
    }

    pub(crate) fn gpus(&self) -> Vec<VisibleGpu> {
        if let Some(driver) = &self.driver {
            return driver.gpus.iter().map(|gpu| visible_gpu(&gpu.name, gpu.sm)).collect();
        }
        // Before JetPack 6, a Jetson has no nvidia-smi, so no driver is found there.
        match self.jetson {
            Some(sm) => vec![visible_gpu("Jetson", sm)],
            None => Vec::new(),
        }
    }

    /// Whether the path given with `--toolkit` is a working CUDA toolkit.
    pub(crate) fn has_toolkit_at(&self, toolkit_option: &Utf8Path) -> bool {
        self.toolkits
            .iter()
            .any(|toolkit| toolkit.found_by.matches_toolkit_option(&toolkit.root, toolkit_option))
    }
}

fn visible_gpu(name: &str, sm: Sm) -> VisibleGpu {
    VisibleGpu { name: name.to_owned(), target: Target::Cuda(ArchRequest::cubin(sm)) }
}
