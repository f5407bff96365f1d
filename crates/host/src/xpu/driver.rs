//! Finds Intel's driver and GPUs in the files under Linux's `/sys`.

use std::{collections::BTreeMap, fs};

use camino::Utf8Path;
use gpuwheel_model::{Target, parse_embedded_toml, xpu::Image};

use crate::{VisibleGpu, files::list_dir_with_prefix};

const INTEL_PCI_VENDOR_ID: &str = "0x8086";

/// Returns the name of the loaded kernel driver.
pub(super) fn loaded_driver() -> Option<String> {
    let modules_dir = Utf8Path::new("/sys/module");
    ["xe", "i915"].into_iter().find(|name| modules_dir.join(name).exists()).map(str::to_owned)
}

/// Returns Intel's GPUs, except older integrated graphics, which the SYCL runtime does not support.
pub(crate) fn visible_gpus() -> Vec<VisibleGpu> {
    let render_nodes = list_dir_with_prefix("/sys/class/drm", "renderD");
    render_nodes.iter().filter_map(|node| read_gpu(&node.join("device"))).collect()
}

fn read_gpu(device_dir: &Utf8Path) -> Option<VisibleGpu> {
    let vendor_id = fs::read_to_string(device_dir.join("vendor")).ok()?;
    if vendor_id.trim() != INTEL_PCI_VENDOR_ID {
        return None;
    }

    let device_id = fs::read_to_string(device_dir.join("device")).ok()?;
    let device_id = device_id.trim().trim_start_matches("0x");
    let target = Target::Xpu(architecture_of_pci_id(device_id)?);
    Some(VisibleGpu { name: format!("Intel GPU {device_id}"), target })
}

fn architecture_of_pci_id(device_id: &str) -> Option<Image> {
    let id_prefixes: BTreeMap<Image, Vec<String>> =
        parse_embedded_toml(include_str!("../../data/intel-gpus.toml"));
    for (architecture, prefixes) in id_prefixes {
        if prefixes.iter().any(|prefix| device_id.starts_with(prefix)) {
            return Some(architecture);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognizes_a_gpu_by_its_pci_id() {
        for (device_id, expected) in [
            ("0bd5", Some("pvc")),
            ("56a0", Some("dg2")),
            ("56c0", Some("ats-m150")),
            ("e20b", Some("bmg")),
            ("3e9b", None),
        ] {
            let name = architecture_of_pci_id(device_id).map(|architecture| architecture.to_string());
            assert_eq!(name.as_deref(), expected, "{device_id}");
        }
    }
}
