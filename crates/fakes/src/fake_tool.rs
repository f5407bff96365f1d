//! Tells a copy of this crate's executable which tool it must imitate.
//!
//! The tool's description is appended to the executable as JSON. It therefore survives copying and
//! renaming, and two versions of a tool differ in their bytes, as real ones do.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::{files::write_creating_folders, test_kit::TestKit};

/// The appended JSON is padded with spaces to this size, so that it can be found from the file's end.
const TRAILER_BYTES: usize = 4096;

/// A tool that this crate's executable can imitate.
#[derive(Debug, Deserialize, Serialize)]
pub enum FakeTool {
    /// Microsoft's compiler.
    Cl(Toolset),
    /// Microsoft's linker.
    Link(Toolset),
    /// Microsoft's library manager.
    Lib(Toolset),
    /// NVIDIA's compiler driver.
    Nvcc {
        /// The major and the minor version of CUDA.
        version: (u32, u32),
        /// The GPU architectures that it claims to support, such as 80 for `sm_80`.
        gpu_codes: Vec<u32>,
    },
    /// Microsoft's tool for finding Visual Studio installations.
    Vswhere,
}

/// One version of Microsoft's C++ tools, for one target.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Toolset {
    /// The full version, such as `14.44.35207`.
    pub version: String,
    pub target: ToolsetTarget,
    /// MinGW's `gcc.exe`, which does the real work.
    pub gcc: Utf8PathBuf,
}

/// The CPU architecture for which a toolset compiles.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum ToolsetTarget {
    X64,
    /// The fake tools for ARM64 report their version and preprocess, but generate no code.
    Arm64,
}

impl FakeTool {
    /// Writes an executable to `path` that acts as this tool.
    pub(crate) fn install(&self, kit: &TestKit, path: &Utf8Path) -> Result<()> {
        let mut trailer = serde_json::to_vec(self)?;
        trailer.resize(TRAILER_BYTES, b' ');

        let mut executable = fs_err::read(&kit.fake_program)?;
        executable.extend(trailer);
        write_creating_folders(path, executable)
    }

    /// Returns the tool as which the running executable was installed.
    pub fn from_current_executable() -> Result<Self> {
        let mut executable = fs_err::File::open(std::env::current_exe()?)?;
        let mut trailer = [0; TRAILER_BYTES];
        executable.seek(SeekFrom::End(-(TRAILER_BYTES as i64)))?;
        executable.read_exact(&mut trailer)?;
        serde_json::from_slice(&trailer).context("this program has no role until a test installs it")
    }
}
