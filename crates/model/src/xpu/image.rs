//! The kinds of SYCL device image, and which GPUs can run each.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::LazyLock};

use super::hardware;
use crate::{ParseError, Version, parse_embedded_toml};

/// What a SYCL device image, which is one piece of GPU code in a binary, is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Image {
    /// `spir64`: SPIR-V, which the driver compiles for whichever GPU it finds.
    Spirv,
    /// Code that is compiled ahead of time for a named device, such as `pvc`.
    Device(&'static str),
    /// Code for a hardware version that gpuwheel knows no name for. It is only ever found in a binary.
    Hardware(Version),
    /// `spir64_gen`: code that is compiled ahead of time, but does not state its device. It is only ever
    /// found in a binary.
    Unnamed,
}

/// The content of `data/xpu-gpus.toml`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct GpuData {
    /// The product names for each device name.
    products: BTreeMap<String, Vec<String>>,
}

static GPU_DATA: LazyLock<GpuData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/xpu-gpus.toml")));

/// Returns the names of the devices that code can be compiled for, such as `pvc`.
pub fn devices() -> impl Iterator<Item = &'static str> {
    GPU_DATA.products.keys().map(String::as_str)
}

/// Returns the product name and the target of each known GPU.
pub fn products() -> impl Iterator<Item = (&'static str, Image)> {
    GPU_DATA
        .products
        .iter()
        .flat_map(|(device, names)| names.iter().map(|name| (name.as_str(), Image::Device(device))))
}

impl Image {
    /// Describes ahead-of-time code that is marked with this hardware version.
    pub fn for_hardware(version: Version) -> Self {
        match hardware::device_name(version) {
            Some(device) => Self::Device(device),
            None => Self::Hardware(version),
        }
    }

    /// Whether this code runs on every GPU that `request` stands for.
    ///
    /// Code that does not state its device is assumed to run on any requested device.
    pub fn serves(self, request: Self) -> bool {
        match (self, request) {
            (Self::Spirv, _) | (Self::Unnamed, Self::Device(_)) => true,
            (Self::Device(compiled_for), Self::Device(requested)) => {
                compiled_for == requested || hardware::runs_on(compiled_for, requested)
            }
            _ => self == request,
        }
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spirv => f.write_str("spir64"),
            Self::Device(name) => f.write_str(name),
            Self::Hardware(version) => write!(f, "xe-{version}"),
            Self::Unnamed => f.write_str("spir64_gen"),
        }
    }
}

impl FromStr for Image {
    type Err = ParseError;

    /// Parses `spir64` or a device, either as `mtl-h` or in the compiler's spelling, `intel_gpu_mtl_h`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text == "spir64" {
            return Ok(Self::Spirv);
        }
        let name = text.trim_start_matches("intel_gpu_").replace('_', "-");
        match devices().find(|device| *device == name) {
            Some(device) => Ok(Self::Device(device)),
            None => Err(ParseError::new(format!("`{text}` is not an Intel GPU's target"))),
        }
    }
}

crate::serde_as_text!(Image);
