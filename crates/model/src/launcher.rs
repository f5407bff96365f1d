//! What the compiler launcher reads from the file beside it.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::{
    Os,
    cuda::ArchRequest,
    rocm::{Gfx, Processor},
    xpu::Image,
};

/// An executable with this file beside it is a launcher.
pub const CONFIG_FILE: &str = "gpuwheel-launcher.json";
/// The real nvcc in a view, from where it reports the view as its home. It signs its output with
/// the name that it is run by, and on Windows that can only be its file's.
pub const REAL_NVCC: &str = if cfg!(windows) { "real\\nvcc.exe" } else { "bin/nvcc-real" };
/// nvcc's `--threads`. It is a variable because a change must not force a rebuild.
pub const THREADS_VARIABLE: &str = "GPUWHEEL_LAUNCHER_THREADS";
pub const MSVC_NAME: &str = "cl";
/// torch looks for it beside `cl`, and Git puts another `link` on PATH.
pub const MSVC_LINKER_NAME: &str = "link";

/// The names of a view's C and C++ compilers. The first pair is for `CC` and `CXX`.
pub fn compiler_names(os: Os) -> &'static [(&'static str, &'static str)] {
    match os {
        Os::Linux => &[("gcc", "g++"), ("cc", "c++")],
        Os::Macos => &[("clang", "clang++"), ("cc", "c++"), ("gcc", "g++")],
        Os::Windows => &[(MSVC_NAME, MSVC_NAME)],
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LauncherConfig {
    /// Whose command lines and compilers these are.
    #[serde(default)]
    pub os: Os,
    pub cc: Program,
    pub cxx: Program,
    pub cuda: Option<CudaLaunch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clang: Option<ClangLaunch>,
    pub rewrite: Rewrite,
    /// The C++ standard that torch's headers need, as in `20`.
    pub torch_standard: Option<u8>,
    /// Added to every host compile and link, so that the toolkit is found.
    pub compile_args: Vec<String>,
    pub link_args: Vec<String>,
    /// ccache and its like by name, each replaced by a pass-through.
    pub compiler_caches: BTreeMap<String, Utf8PathBuf>,
}

impl LauncherConfig {
    /// The configuration of the launcher at `executable`, if it is one.
    pub fn beside(executable: &Utf8Path) -> Option<std::io::Result<Self>> {
        let bytes = std::fs::read(executable.with_file_name(CONFIG_FILE)).ok()?;
        Some(serde_json::from_slice(&bytes).map_err(Into::into))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub path: Utf8PathBuf,
    /// The flags of a value like `CC="gcc -pthread"`.
    #[serde(default)]
    pub args: Vec<String>,
}

impl From<Utf8PathBuf> for Program {
    fn from(path: Utf8PathBuf) -> Self {
        Self { path, args: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CudaLaunch {
    /// The toolkit's own nvcc, outside the view.
    pub nvcc: Utf8PathBuf,
    pub requests: Vec<ArchRequest>,
    /// Set when nobody named a GPU, so that the requests are only for files without targets of their own.
    #[serde(default)]
    pub requests_are_defaults: bool,
    /// The `sm_` numbers that this nvcc can compile.
    pub supported: Vec<u16>,
    /// Whether its C++ library refuses MSVC's traditional preprocessor.
    #[serde(default)]
    pub needs_standard_preprocessor: bool,
}

/// A toolkit whose compilers are clang's driver, or a wrapper of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClangLaunch {
    /// The toolkit's own root, outside the view.
    pub root: Utf8PathBuf,
    /// By their places in the view, such as `bin/hipcc`.
    pub compilers: BTreeMap<String, Program>,
    /// Variables that lead to the view in a build, and must lead these to `root`.
    pub root_variables: Vec<String>,
    pub offload: Offload,
}

impl ClangLaunch {
    pub fn compiler(&self, name: &str) -> Option<&Program> {
        self.compilers.iter().find(|(place, _)| place.rsplit('/').next() == Some(name)).map(|(_, it)| it)
    }
}

/// The language of the device code, and what it is compiled for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Offload {
    Hip { requests: Vec<Gfx>, supported: Vec<Processor> },
    Sycl { requests: Vec<Image> },
}

/// How much of a project's compile commands may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rewrite {
    Off,
    Narrow,
    ReplaceArchs,
}
