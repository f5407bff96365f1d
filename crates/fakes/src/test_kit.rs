//! The Windows programs that `cargo xtask test-windows` fetches or builds for the tests.

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::files::join_native;

/// The paths of the programs that the Windows tests need.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TestKit {
    /// A `python.exe` that has pip and setuptools.
    pub python: Utf8PathBuf,
    /// MinGW's `gcc.exe`. Its binutils are in the same folder.
    pub gcc: Utf8PathBuf,
    /// A site-packages folder in which NVIDIA's compiler and runtime wheels are installed.
    pub nvidia_site: Utf8PathBuf,
    /// This crate's executable. Every fake tool is a copy of it.
    pub fake_program: Utf8PathBuf,
}

impl TestKit {
    /// The environment variable through which xtask passes the kit to the tests, as JSON.
    pub const VARIABLE: &str = "GPUWHEEL_TEST_KIT";

    /// Reads the kit from [`Self::VARIABLE`].
    pub fn from_environment() -> Result<Self> {
        let json = std::env::var(Self::VARIABLE)
            .with_context(|| format!("{} is not set: run `cargo xtask test-windows`", Self::VARIABLE))?;
        Ok(serde_json::from_str(&json)?)
    }

    /// Returns the root folder of the real CUDA 13.2 toolkit, which has pip's layout.
    pub fn real_cuda(&self) -> Utf8PathBuf {
        join_native(&self.nvidia_site, "nvidia/cu13")
    }
}
