//! The programs that bundle libraries into a wheel and patch its binaries.

use gpuwheel_host::{Cache, CacheBucket, python::Python};
use gpuwheel_model::Os;

use crate::{Download, lock::LockedBuild};

/// A program that repairs wheels. Each is downloaded as a Python package.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepairTool {
    Auditwheel,
    Delocate,
    Delvewheel,
    Patchelf,
}

impl RepairTool {
    /// The tool that copies shared libraries into a wheel for `os`.
    pub fn bundler(os: Os) -> Self {
        match os {
            Os::Linux => Self::Auditwheel,
            Os::Macos => Self::Delocate,
            Os::Windows => Self::Delvewheel,
        }
    }

    /// Every tool that repairing a wheel for `os` may need.
    pub fn all(os: Os) -> Vec<Self> {
        let mut tools = vec![Self::bundler(os)];
        if os == Os::Linux {
            tools.push(Self::Patchelf);
        }
        tools
    }

    /// The name of the program and of its package.
    pub fn name(self) -> String {
        let name = match self {
            Self::Auditwheel => "auditwheel",
            Self::Delocate => "delocate",
            Self::Delvewheel => "delvewheel",
            Self::Patchelf => "patchelf",
        };
        name.to_owned()
    }

    /// The download that installs the tool for `python`.
    pub fn download(self, cache: &Cache, python: &Python, lock: Option<&LockedBuild>) -> Download {
        let versions = match self {
            // These are the first versions that accept patterns for the libraries to leave out.
            Self::Auditwheel => ">=6.4,<7",
            Self::Delocate => ">=0.12,<1",
            Self::Delvewheel => ">=1.10,<2",
            // Other versions cannot be trusted to leave a binary intact.
            Self::Patchelf => ">=0.17.2,!=0.18.0.*",
        };
        let name = self.name();
        let dir = cache.entry_dir(CacheBucket::Packages, &format!("{name}-{}", python.abi));
        Download::from_pypi(&name, dir, vec![format!("{name}{versions}")]).with_pins(&name, lock)
    }
}
