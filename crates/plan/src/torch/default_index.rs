//! Predicts which build of torch the default package index has, from `data/torch.toml`.

use gpuwheel_host::python::Python;
use gpuwheel_model::{Os, Vendor, Version, parse_embedded_toml};
use pep440_rs::VersionSpecifiers;
use serde::Deserialize;

use super::TorchBuild;

#[derive(Deserialize)]
struct ReleaseTable {
    /// The rows, from the oldest torch to the newest.
    #[serde(rename = "release")]
    releases: Vec<Release>,
}

#[derive(Deserialize)]
struct Release {
    /// The first version of torch that is built with `cuda`.
    #[serde(rename = "from")]
    first_torch: Version,
    cuda: Version,
}

/// The CUDA version of the default index's Linux build of the newest torch in `range`.
pub(super) fn cuda_version(range: &VersionSpecifiers) -> Version {
    let releases = parse_embedded_toml::<ReleaseTable>(include_str!("../../data/torch.toml")).releases;
    let newest = &releases[releases.len() - 1];

    let Some(series) = newest_series_in(range, newest.first_torch) else { return newest.cuda };
    releases.iter().rfind(|release| release.first_torch <= series).unwrap_or(newest).cuda
}

/// The build that the default index has for this platform, given the [`cuda_version`] of its Linux build.
pub(super) fn build_for(os: Os, python: &Python, cuda: Version) -> Option<TorchBuild> {
    let is_arm = python.machine == "aarch64";
    match os {
        // The builds for aarch64 have CUDA only from CUDA 13 on.
        Os::Linux if is_arm && cuda.major < 13 => Some(TorchBuild::CPU),
        Os::Linux => Some(TorchBuild { vendor: Vendor::Cuda, toolkit_version: Some(cuda) }),
        Os::Windows if is_arm => None,
        Os::Windows | Os::Macos => Some(TorchBuild::CPU),
    }
}

/// The newest series, such as 2.9, that has a version in `range`. The search goes down from `newest_known`.
fn newest_series_in(range: &VersionSpecifiers, newest_known: Version) -> Option<Version> {
    for minor in (0..=newest_known.minor).rev() {
        for patch in 0..3 {
            let version = pep440_rs::Version::new([newest_known.major, minor, patch].map(u64::from));
            if range.contains(&version) {
                return Some(Version::new(newest_known.major, minor));
            }
        }
    }

    // An exact pin with a local version, such as `==2.9.1+cu128`, matches none of the versions above.
    // Take the series that it names.
    range.iter().filter_map(|specifier| Version::find_in(&specifier.version().to_string())).max()
}
