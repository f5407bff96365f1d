//! Finds AMD's driver and the GPUs that it makes visible.

use std::fs;

use camino::Utf8Path;
use gpuwheel_model::{
    Os, Target,
    rocm::{self, GfxTarget, Processor},
};

use crate::{Env, VisibleGpu, list_dir, run_probe, sdk::Sdk};

/// The driver describes each CPU and GPU in a numbered folder here.
const TOPOLOGY_NODES_DIR: &str = "/sys/class/kfd/kfd/topology/nodes";

/// Returns the name and version of the loaded driver. The amdgpu that ships with Linux reports no version.
pub(super) fn loaded_driver() -> Option<String> {
    let module_dir = Utf8Path::new("/sys/module/amdgpu");
    if !module_dir.exists() {
        return None;
    }
    let version = fs::read_to_string(module_dir.join("version")).unwrap_or_default();
    Some(format!("amdgpu {version}").trim().to_owned())
}

/// Returns the GPUs that Linux lists and that no environment variable hides.
pub(crate) fn visible_gpus(env: &Env) -> Vec<VisibleGpu> {
    let mut node_dirs = list_dir(TOPOLOGY_NODES_DIR);
    node_dirs.sort_by_key(|dir| dir.file_name().and_then(|name| name.parse::<u32>().ok()));

    let processors = node_dirs
        .iter()
        .filter_map(|dir| fs::read_to_string(dir.join("properties")).ok())
        .filter_map(|properties| parse_node_processor(&properties))
        .collect();
    select_visible(processors, env)
}

/// Returns the GPUs that the toolkit's `amdgpu-arch` program lists.
pub(super) fn probe_gpus_with_toolkit(toolkit: &Sdk, env: &Env) -> Vec<VisibleGpu> {
    let (llvm_bin_dir, _) = Os::CURRENT.split_file_name(&toolkit.clang.path);
    let amdgpu_arch = Os::CURRENT.program(llvm_bin_dir, "amdgpu-arch");
    let output = run_probe(&amdgpu_arch, &[], env).unwrap_or_default();

    let targets = output.split_whitespace().filter_map(|word| word.parse::<GfxTarget>().ok());
    targets.map(|gfx| describe_gpu(gfx.processor)).collect()
}

/// Reads gfx90a from the line `gfx_target_version 90010`. A CPU's node has the version 0, which gives `None`.
fn parse_node_processor(properties: &str) -> Option<Processor> {
    let version: u32 =
        properties.lines().find_map(|line| line.strip_prefix("gfx_target_version ")?.trim().parse().ok())?;
    let major = version / 10_000;
    let minor = version / 100 % 100;
    let stepping = version % 100;
    format!("gfx{major}{minor}{stepping:x}").parse().ok()
}

/// Applies the variables that hide GPUs. ROCr's goes first, and HIP's then selects among those that remain.
fn select_visible(mut processors: Vec<Processor>, env: &Env) -> Vec<VisibleGpu> {
    // An empty value hides every GPU, while an unset variable hides none.
    let rocr_devices = env.get_even_if_blank("ROCR_VISIBLE_DEVICES");
    let hip_devices = env
        .get_even_if_blank("HIP_VISIBLE_DEVICES")
        .or_else(|| env.get_even_if_blank("CUDA_VISIBLE_DEVICES"));

    for device_list in [rocr_devices, hip_devices] {
        // A UUID does not say which of these GPUs it means, so a list with one is ignored.
        if let Some(device_list) = device_list
            && !device_list.contains("GPU-")
        {
            processors = select_by_index(&processors, device_list);
        }
    }
    processors.into_iter().map(describe_gpu).collect()
}

/// Selects by a list such as `0,2`. The list ends at its first invalid index.
fn select_by_index(processors: &[Processor], device_list: &str) -> Vec<Processor> {
    let indexes = device_list.split(',').map_while(|index| index.trim().parse::<usize>().ok());
    indexes.map_while(|index| processors.get(index).copied()).collect()
}

/// Only the architecture is known, so the GPU is named after one product that has that architecture.
fn describe_gpu(processor: Processor) -> VisibleGpu {
    let name = match rocm::products().find(|(_, gfx)| gfx.processor == processor) {
        Some((product, _)) => format!("AMD {product} or its like"),
        None => "AMD GPU".to_owned(),
    };
    VisibleGpu { name, target: Target::Rocm(processor.into()) }
}

#[cfg(test)]
mod tests {
    use gpuwheel_model::text;

    use super::*;

    /// The `properties` files of one CPU and two GPUs.
    const NODES: [&str; 3] =
        ["gfx_target_version 0", "simd_count 416\ngfx_target_version 90010\n", "gfx_target_version 110001"];

    fn visible_targets(variables: &[(&str, &str)]) -> String {
        let processors = NODES.into_iter().filter_map(parse_node_processor).collect();
        let env = Env::new(Os::Linux, variables.iter().copied());
        text::join(select_visible(processors, &env).iter().map(|gpu| gpu.target), " ")
    }

    #[test]
    fn lists_only_the_visible_gpus() {
        assert_eq!(visible_targets(&[]), "gfx90a gfx1101");
        assert_eq!(
            visible_targets(&[("ROCR_VISIBLE_DEVICES", "1"), ("HIP_VISIBLE_DEVICES", "0")]),
            "gfx1101"
        );
        assert_eq!(visible_targets(&[("HIP_VISIBLE_DEVICES", "")]), "");
        assert_eq!(visible_targets(&[("CUDA_VISIBLE_DEVICES", "-1")]), "");
    }
}
