//! CUDA toolkits, the driver and its GPUs.

mod driver;
mod layer;
mod search;
mod toolkit;

use gpuwheel_model::{
    Target,
    cuda::{ArchRequest, Sm},
};
use serde::{Deserialize, Serialize};

use crate::{Rejected, Variables, VisibleGpu};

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
    /// The GPU of a Jetson, which takes toolkits of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jetson: Option<Sm>,
}

impl CudaFacts {
    pub(crate) fn gpus(&self) -> Vec<VisibleGpu> {
        let listed =
            self.driver.iter().flat_map(|driver| &driver.gpus).map(|gpu| (gpu.name.as_str(), gpu.sm));
        // Before JetPack 6 there is no nvidia-smi.
        let all = listed.chain(self.jetson.filter(|_| self.driver.is_none()).map(|sm| ("Jetson", sm)));
        all.map(|(name, sm)| VisibleGpu {
            name: name.to_owned(),
            target: Target::Cuda(ArchRequest::cubin(sm)),
        })
        .collect()
    }

    pub fn of_driver(variables: &Variables) -> Self {
        Self { driver: Driver::probe(variables), jetson: driver::jetson(), ..Self::default() }
    }
}
