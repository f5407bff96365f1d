//! Maps the hardware versions of Intel's GPUs, such as 12.55, to device names, such as `dg2`.
//!
//! Code that is compiled ahead of time identifies its device only by this version.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{Version, parse_embedded_toml};

/// One version of the hardware. `data/xpu-versions.toml` describes the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Hardware {
    version: Version,
    devices: Vec<String>,
    #[serde(default)]
    also_runs_on: Vec<Version>,
}

#[derive(Deserialize)]
struct HardwareData {
    hardware: Vec<Hardware>,
}

static HARDWARE_DATA: LazyLock<HardwareData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/xpu-versions.toml")));

/// Returns the main device name for a hardware version.
pub(super) fn device_name(version: Version) -> Option<&'static str> {
    let hardware = HARDWARE_DATA.hardware.iter().find(|hardware| hardware.version == version)?;
    hardware.devices.first().map(String::as_str)
}

/// Whether code that was compiled for the device `compiled_for` runs on `device`.
pub(super) fn runs_on(compiled_for: &str, device: &str) -> bool {
    let Some(code) = find_hardware(compiled_for) else { return false };
    let Some(gpu) = find_hardware(device) else { return false };
    code.version == gpu.version || code.also_runs_on.contains(&gpu.version)
}

fn find_hardware(device: &str) -> Option<&'static Hardware> {
    HARDWARE_DATA.hardware.iter().find(|hardware| hardware.devices.iter().any(|name| name == device))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_device_has_a_hardware_version() {
        for device in crate::xpu::devices() {
            assert!(runs_on(device, device), "{device}");
        }
    }

    #[test]
    fn code_runs_on_its_own_version_and_on_compatible_versions() {
        assert_eq!(device_name(Version::new(12, 55)), Some("dg2"));
        assert!(runs_on("dg2", "ats-m150") && runs_on("dg2", "acm-g11") && runs_on("bmg", "lnl-m"));
        assert!(!runs_on("acm-g11", "dg2") && !runs_on("pvc", "bmg"));
    }
}
