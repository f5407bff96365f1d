//! The interface between planning and the accelerators. Each accelerator's module implements [`Toolchain`].

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use gpuwheel_config::Profile;
use gpuwheel_host::{apple::DeveloperTools, compiler::Compiler, torch::Torch};
use gpuwheel_model::{Cause, Result, Target, Version, text};
use serde::Serialize;

use crate::{
    View, builder::PlanBuilder, compiler::CompilerLimits, env_changes::EnvChanges, view::ViewContents,
};

/// A chosen toolkit and the GPUs that it compiles for. The defaults suit a build with no device compiler.
pub(crate) trait Toolchain {
    fn toolkit_version(&self) -> Option<Version>;

    /// The folder of the real toolkit, not of the view.
    fn toolkit_root(&self) -> Option<Utf8PathBuf>;

    /// The GPUs to build for.
    fn targets(&self) -> Vec<Target> {
        Vec::new()
    }

    /// How many threads one compile can keep busy.
    fn threads_per_compile(&self) -> usize {
        1
    }

    /// Which host compilers the toolkit accepts.
    fn compiler_limits(&self) -> CompilerLimits {
        CompilerLimits::default()
    }

    /// The Xcode or Command Line Tools to build with. Every toolchain on macOS has them.
    fn apple_tools(&self) -> Option<&DeveloperTools> {
        None
    }

    /// The text that replaces `{archs}` in the project's profile.
    fn profile_arch_list(&self, _profile: &Profile) -> String {
        text::join(self.targets(), ";")
    }

    /// CMake definitions that replace any which the user gives under the same names.
    fn cmake_definitions(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// What the toolkit adds to the view.
    fn view_contents(&self, _builder: &PlanBuilder, _host_compiler: &Compiler) -> Result<ViewContents> {
        Ok(ViewContents::default())
    }

    /// The program that checks whether the compilers work.
    fn sample_program(&self) -> SampleProgram {
        SampleProgram::PLAIN_CXX
    }

    /// Every variable through which some build system looks for the toolkit or the targets.
    fn env_changes(&self, _builder: &PlanBuilder, _view: &View) -> EnvChanges {
        EnvChanges::default()
    }
}

/// A toolchain and the project's torch. They are chosen together, because each restricts the other.
pub(crate) struct ToolchainChoice {
    pub(crate) torch: Option<Torch>,
    pub(crate) toolchain: Box<dyn Toolchain>,
}

/// Why a toolkit cannot be used for this build.
pub(crate) struct Mismatch {
    pub(crate) cause: Cause,
    pub(crate) reason: String,
}

/// A small source file that needs the same headers and tools as a project's real ones.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SampleProgram {
    /// The path in the view of the program that compiles it. `None` means the host C++ compiler.
    pub compiler: Option<&'static str>,
    /// Extra options for the compiler.
    pub options: &'static [&'static str],
    pub file_name: &'static str,
    /// The text of the file.
    pub source: &'static str,
}

impl SampleProgram {
    const PLAIN_CXX: Self = Self {
        compiler: None,
        options: &[],
        file_name: "sample.cpp",
        source: "#include <cmath>\n#include <string>\nstd::string sample(double x) { return std::to_string(std::sin(x)); }\n",
    };
}
