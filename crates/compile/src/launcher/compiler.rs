//! Identifies the real compiler that a launcher stands in for, from the launcher's name.

use camino::Utf8Path;
use gpuwheel_model::{
    Os,
    launcher::{ClangLauncherConfig, LauncherConfig, MSVC_LINKER_NAME, MSVC_NAME, Program, compiler_names},
};

use super::{clang, response_file::QuotingStyle};

/// The compiler that this launcher was called as.
pub(super) struct Compiler<'a> {
    /// The launcher's file name in lowercase and without `.exe`, such as `nvcc` or `g++`.
    pub(super) name: &'a str,
    /// The path of the launcher itself, inside the view.
    pub(super) executable: &'a Utf8Path,
    pub(super) config: &'a LauncherConfig,
    /// The rewritten arguments. The list is empty until the command has been rewritten.
    pub(super) args: Vec<String>,
}

impl Compiler<'_> {
    pub(super) fn is_nvcc(&self) -> bool {
        self.name == "nvcc"
    }

    /// Returns the compiler's toolkit if it is a clang-based GPU compiler, such as hipcc or icpx.
    pub(super) fn clang_toolkit(&self) -> Option<&ClangLauncherConfig> {
        self.config.clang.as_ref().filter(|toolkit| toolkit.find_compiler(self.name).is_some())
    }

    /// Whether this is a clang-based GPU compiler, such as hipcc or icpx.
    pub(super) fn is_from_clang_toolkit(&self) -> bool {
        self.clang_toolkit().is_some()
    }

    /// Whether this is MSVC's `cl`.
    pub(super) fn is_msvc(&self) -> bool {
        self.name == MSVC_NAME
    }

    /// Whether this is MSVC's `link`.
    pub(super) fn is_msvc_linker(&self) -> bool {
        self.name == MSVC_LINKER_NAME
    }

    /// Whether this is `cl`, or another compiler that takes cl's options.
    pub(super) fn takes_msvc_options(&self) -> bool {
        self.is_msvc()
            || (self.is_from_clang_toolkit() && clang::takes_msvc_options(self.name, self.config.os))
    }

    /// Returns the rules by which this compiler splits a response file into words.
    pub(super) fn quoting_style(&self) -> QuotingStyle {
        let is_clang_on_windows = self.is_from_clang_toolkit() && self.config.os == Os::Windows;
        if self.is_msvc() || self.is_msvc_linker() || is_clang_on_windows {
            QuotingStyle::Msvc
        } else {
            QuotingStyle::for_nvcc(self.config.os)
        }
    }

    /// Returns the view's folder that holds this launcher.
    pub(super) fn launcher_dir(&self) -> &Utf8Path {
        self.executable.parent().unwrap_or(self.executable)
    }

    /// Returns the real compiler. For nvcc, it returns the host C++ compiler instead.
    pub(super) fn program(&self) -> &Program {
        if let Some(toolkit) = &self.config.clang
            && let Some(program) = toolkit.find_compiler(self.name)
        {
            return program;
        }
        let is_c_compiler = compiler_names(self.config.os).iter().any(|(c_name, _)| *c_name == self.name);
        if is_c_compiler { &self.config.cc } else { &self.config.cxx }
    }
}
