//! Compares the CUDA targets that gpuwheel finds in published wheels with those that `cuobjdump` lists.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use gpuwheel_devkit::{cuobjdump_targets, published};
use gpuwheel_model::text;

use crate::gpuwheel_command::Gpuwheel;

const TORCH: &str = "torch==2.16.0";
const TORCH_PLATFORM: &str = "manylinux_2_28_x86_64";
/// Each wheel's requirement and platform tag.
const WHEELS: [(&str, &str); 4] = [
    (TORCH, TORCH_PLATFORM),
    ("torchvision==0.29.2", "manylinux_2_28_x86_64"),
    ("cupy-cuda13x==13.6.0", "manylinux2014_x86_64"),
    ("cupy-cuda13x==14.2.0", "manylinux2014_x86_64"),
];

/// Also checks that each wheel passes `gpuwheel verify`. Returns a line of summary for each wheel.
pub(super) fn compare_with_cuobjdump(gpuwheel: &Gpuwheel) -> Result<Vec<String>> {
    let torch = published(TORCH, TORCH_PLATFORM)?;

    let mut summary = Vec::new();
    for (requirement, platform) in WHEELS {
        let wheel = published(requirement, platform)?;
        let mut inspection = gpuwheel.run(&["inspect", wheel.as_str()])?;
        let found: BTreeSet<String> = serde_json::from_value(inspection["archs"].take())?;
        let expected = cuobjdump_targets(&wheel)?;
        ensure!(found == expected, "in {requirement} we see {found:?}, and cuobjdump {expected:?}");

        gpuwheel.run(&["verify", wheel.as_str(), "--arch", "h100", "--torch-wheel", torch.as_str()])?;
        let targets = text::count(found.len(), "target");
        summary.push(format!("{requirement} passes, with the {targets} that cuobjdump lists"));
    }
    Ok(summary)
}
