//! The configuration of the compiler launcher, and the names that it shares with the view.
//!
//! A *view* is a folder that looks like a toolkit to a build system. A *launcher* is a copy of gpuwheel
//! in a view, under a compiler's name. It adjusts the command line and runs the real compiler.

use std::{collections::BTreeMap, io};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::{
    CompileFix, Os,
    cuda::ArchRequest,
    rocm::{GfxTarget, Processor},
    xpu::Image,
};

/// The file that holds a [`LauncherConfig`]. gpuwheel acts as a launcher if this file is beside it.
pub const CONFIG_FILE: &str = "gpuwheel-launcher.json";

/// The path of the real nvcc inside a view. Run from there, nvcc reports the view as its toolkit.
///
/// nvcc writes the name that it was run by into its output. On Windows that is always its file name, so
/// there it keeps the name `nvcc.exe` and gets a folder of its own.
pub const REAL_NVCC: &str = if cfg!(windows) { "real\\nvcc.exe" } else { "bin/nvcc-real" };

/// The variable that gives the launcher the value for nvcc's `--threads`.
///
/// The value is not in the configuration, because a change there would force a rebuild.
pub const THREADS_VARIABLE: &str = "GPUWHEEL_LAUNCHER_THREADS";

/// The view's folder of stand-ins: programs and libraries that answer for a GPU that is not there.
pub const STAND_INS_DIR: &str = "stand-ins";

/// The stand-ins that are launchers.
pub const STAND_IN_PROGRAMS: [&str; 2] = ["nvidia-smi", "__nvcc_device_query"];

/// The header, among the stand-ins, that answers a probe program's questions about the GPU.
pub const PROBE_HEADER: &str = "gpuwheel_probe.h";

/// The variable that tells the stand-ins which GPUs to report, as in `86,90`. It is set only while a backend runs.
pub const STAND_IN_GPUS_VARIABLE: &str = "GPUWHEEL_LAUNCHER_GPUS";

/// The variable that tells the stand-ins which CUDA version to report, as in `12.9`.
pub const STAND_IN_CUDA_VARIABLE: &str = "GPUWHEEL_LAUNCHER_CUDA";

/// The name of MSVC's compiler.
pub const MSVC_NAME: &str = "cl";

/// The name of MSVC's linker. The view needs a launcher for it, because torch looks for it beside `cl`,
/// and Git puts an unrelated `link` on PATH.
pub const MSVC_LINKER_NAME: &str = "link";

/// Returns the names of a view's host compilers, in pairs of a C and a C++ compiler.
///
/// `CC` and `CXX` are set to the first pair.
pub fn compiler_names(os: Os) -> &'static [(&'static str, &'static str)] {
    match os {
        Os::Linux => &[("gcc", "g++"), ("cc", "c++")],
        Os::Macos => &[("clang", "clang++"), ("cc", "c++"), ("gcc", "g++")],
        Os::Windows => &[(MSVC_NAME, MSVC_NAME)],
    }
}

/// Tells a view's launchers which compilers to run, and how to change their command lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LauncherConfig {
    /// The system whose compilers and command-line syntax are used.
    #[serde(default)]
    pub os: Os,
    /// The real C compiler.
    pub cc: Program,
    /// The real C++ compiler.
    pub cxx: Program,
    /// The settings for nvcc, in a CUDA build.
    pub cuda: Option<CudaLauncherConfig>,
    /// The settings for hipcc or icpx, in a ROCm or XPU build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clang: Option<ClangLauncherConfig>,
    pub rewrite: RewriteMode,
    /// The C++ standard that torch's headers need, such as 20.
    pub torch_standard: Option<u8>,
    /// Arguments that are added to every host compile, so that the toolkit's headers are found.
    pub compile_args: Vec<String>,
    /// Arguments that are added to every link, so that the toolkit's libraries are found.
    pub link_args: Vec<String>,
    /// The real paths of compiler caches such as ccache, by name. The view has a launcher under each
    /// name, which passes compiles through without caching them.
    pub compiler_caches: BTreeMap<String, Utf8PathBuf>,
    /// The changes with which a file is compiled again if it fails as the project wrote it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compile_fixes: Vec<CompileFix>,
}

impl LauncherConfig {
    /// Reads the configuration beside `executable`. Returns `None` if there is none, which means that
    /// the executable is not a launcher.
    pub fn read_beside(executable: &Utf8Path) -> Option<io::Result<Self>> {
        let json = std::fs::read(executable.with_file_name(CONFIG_FILE)).ok()?;
        Some(serde_json::from_slice(&json).map_err(io::Error::from))
    }
}

/// An executable, and the arguments that it always gets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub path: Utf8PathBuf,
    /// The arguments that come first in every call, such as the `-pthread` of `CC="gcc -pthread"`.
    #[serde(default)]
    pub args: Vec<String>,
}

impl From<Utf8PathBuf> for Program {
    fn from(path: Utf8PathBuf) -> Self {
        Self { path, args: Vec::new() }
    }
}

/// The launcher's settings for nvcc.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CudaLauncherConfig {
    /// The toolkit's own nvcc, outside the view.
    pub nvcc: Utf8PathBuf,
    /// The architectures to compile for.
    pub requests: Vec<ArchRequest>,
    /// Whether gpuwheel chose `requests` because the user named no GPU. They then apply only to files
    /// for which the project lists no targets.
    #[serde(default)]
    pub requests_are_defaults: bool,
    /// The architectures that this nvcc can compile for, such as 86 for `sm_86`.
    pub supported: Vec<u16>,
    /// Whether the toolkit's C++ library rejects MSVC's traditional preprocessor.
    #[serde(default)]
    pub needs_standard_preprocessor: bool,
    /// The libraries that fixes add to every link, by the names that follow `-l`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added_libraries: Vec<String>,
}

/// The launcher's settings for a toolkit whose compilers are clang or a wrapper around it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClangLauncherConfig {
    /// The toolkit's own root folder, outside the view.
    pub root: Utf8PathBuf,
    /// The real compilers, by the path of their launcher in the view, such as `bin/hipcc`.
    pub compilers: BTreeMap<String, Program>,
    /// The names of the variables that point at the view during a build. The launcher points them back
    /// at `root` for the real compilers.
    pub root_variables: Vec<String>,
    pub offload: Offload,
}

impl ClangLauncherConfig {
    /// Returns the real compiler for the launcher whose file name is `name`, such as `hipcc`.
    pub fn find_compiler(&self, name: &str) -> Option<&Program> {
        for (launcher_path, compiler) in &self.compilers {
            if launcher_path.rsplit('/').next() == Some(name) {
                return Some(compiler);
            }
        }
        None
    }
}

/// The language of a clang toolkit's device code, and the targets to compile it for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Offload {
    Hip {
        requests: Vec<GfxTarget>,
        /// The processors that this toolkit can compile for.
        supported: Vec<Processor>,
    },
    Sycl {
        requests: Vec<Image>,
    },
}

/// How much the launcher may change a project's compile commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewriteMode {
    /// Leave the project's targets and flags as they are (`--no-rewrite`).
    Off,
    /// Adapt each file's own list of targets to the requested GPUs. This is the default.
    Narrow,
    /// Compile every file for exactly the requested targets (`--replace-archs`).
    ReplaceArchs,
}
