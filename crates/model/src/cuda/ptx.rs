//! Tells whether this machine's driver can compile a version of PTX.
//!
//! Machine code from a newer toolkit runs on an older driver, but PTX must be no newer than the driver.

use crate::Version;

/// The newest PTX that this machine's driver can compile, and the GPUs that this limit applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PtxLimit {
    /// The newest version of CUDA whose PTX the driver accepts.
    pub cuda: Version,
    /// The compute capabilities of this machine's GPUs, such as 86.
    pub gpus: Vec<u16>,
}

impl PtxLimit {
    /// Whether `gpu` is in this machine, and its driver cannot compile PTX of version `ptx_version`.
    pub fn rejects(&self, gpu: u16, ptx_version: Version) -> bool {
        self.gpus.contains(&gpu) && first_cuda_supporting(ptx_version) > self.cuda
    }
}

/// Returns the version of CUDA that introduced this version of PTX.
fn first_cuda_supporting(ptx_version: Version) -> Version {
    // PTX 7 came with CUDA 11, PTX 8 with CUDA 12, and PTX 9 with CUDA 13.
    let major = ptx_version.major.saturating_add(4);

    // CUDA 12.6 brought no new PTX, so PTX 8.6 and later came with a CUDA whose minor version is one higher.
    if ptx_version.major == 8 && ptx_version.minor > 5 {
        return Version::new(major, ptx_version.minor.saturating_add(1));
    }
    Version::new(major, ptx_version.minor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_rejects_ptx_from_a_newer_cuda() {
        let rejects = |cuda: &str, gpu, ptx: &str| {
            PtxLimit { cuda: cuda.parse().unwrap(), gpus: vec![120] }.rejects(gpu, ptx.parse().unwrap())
        };
        assert!(!rejects("12.6", 120, "8.5") && !rejects("12.8", 120, "8.7") && !rejects("13.0", 120, "9.0"));
        assert!(rejects("12.8", 120, "8.8") && rejects("13.0", 120, "9.2"));
        assert!(!rejects("13.0", 90, "9.2"));
    }
}
