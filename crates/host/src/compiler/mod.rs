//! Finds the C and C++ compilers that compile a project's CPU code.

mod msvc;
mod unix;

use std::fmt;

use camino::Utf8PathBuf;
use gpuwheel_model::{Version, launcher::Program};
use serde::{Deserialize, Serialize};

use crate::{FoundBy, visual_studio::Toolset};

pub(crate) use msvc::find_msvc_compilers;
pub use unix::probe;
pub(crate) use unix::{find_aarch64_cross_compilers, find_linux_compilers, find_macos_compilers};

/// The kind of a C++ compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CompilerFamily {
    Gcc,
    Clang,
    Msvc,
}

/// A working C++ compiler, and the C compiler that goes with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiler {
    pub family: CompilerFamily,
    pub version: Version,
    /// The C++ compiler.
    pub cxx: Program,
    /// The C compiler.
    pub cc: Program,
    /// The version of glibc whose headers the compiler uses.
    pub glibc: Option<Version>,
    /// The folder where gcc keeps its own files, such as `/usr/lib/gcc/x86_64-linux-gnu/12`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install_dir: Option<Utf8PathBuf>,
    /// The Visual Studio toolset that an MSVC compiler belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolset: Option<Toolset>,
    pub found_by: FoundBy,
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.family {
            CompilerFamily::Gcc => "g++",
            CompilerFamily::Clang => "clang++",
            CompilerFamily::Msvc => "MSVC",
        };
        match &self.toolset {
            Some(toolset) => write!(f, "{name} {} of {}", self.version, toolset.product),
            None => write!(f, "{name} {} at {}", self.version, self.cxx.path),
        }
    }
}
