//! Which PTX a driver can compile. Unlike machine code, PTX must be no newer than the driver.

use crate::Version;

/// What this machine's driver compiles, and for which GPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PtxLimit {
    /// The newest CUDA whose PTX it takes.
    pub cuda: Version,
    /// Their compute capabilities, as in 86.
    pub gpus: Vec<u16>,
}

impl PtxLimit {
    /// Whether `gpu` is one of this machine's, and cannot be given PTX of the language version `ptx`.
    pub fn refuses(&self, gpu: u16, ptx: Version) -> bool {
        self.gpus.contains(&gpu) && first_cuda_with(ptx) > self.cuda
    }
}

/// PTX 7 came with CUDA 11, 8 with 12, and 9 with 13. CUDA 12.6 brought none, so later ones are one behind.
fn first_cuda_with(ptx: Version) -> Version {
    let skipped = u32::from(ptx.major == 8 && ptx.minor > 5);
    Version::new(ptx.major.saturating_add(4), ptx.minor.saturating_add(skipped))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_takes_the_ptx_of_its_own_cuda_and_no_later() {
        let refuses = |cuda: &str, gpu, ptx: &str| {
            PtxLimit { cuda: cuda.parse().unwrap(), gpus: vec![120] }.refuses(gpu, ptx.parse().unwrap())
        };
        assert!(!refuses("12.6", 120, "8.5") && !refuses("12.8", 120, "8.7") && !refuses("13.0", 120, "9.0"));
        assert!(refuses("12.8", 120, "8.8") && refuses("13.0", 120, "9.2"));
        assert!(!refuses("13.0", 90, "9.2"));
    }
}
