//! Parses a wheel's platform tag, and decides which binaries are for that platform.

use gpuwheel_model::{Manylinux, Os, Version};

use crate::binary::Binary;

/// A parsed platform tag, such as `manylinux_2_28_x86_64`.
pub(crate) struct Platform<'a> {
    pub(crate) tag: &'a str,
    pub(crate) os: Os,
    /// The CPU, as the tag spells it.
    pub(crate) machine: &'a str,
    /// The glibc version of a manylinux tag.
    pub(crate) manylinux: Option<Manylinux>,
    /// For a macOS tag, the highest minimum version of macOS that a binary may have.
    pub(crate) macos_version: Option<Version>,
}

impl<'a> Platform<'a> {
    /// Returns `None` for `any`, and for operating systems that have no GPU toolkits.
    pub(crate) fn parse(tag: &'a str) -> Option<Self> {
        let platform = |os, machine| Self { tag, os, machine, manylinux: None, macos_version: None };
        if let Some((manylinux, machine)) = Manylinux::split_platform_tag(tag) {
            return Some(Self { manylinux: Some(manylinux), ..platform(Os::Linux, machine) });
        }

        let (system, rest) = tag.split_once('_').unwrap_or((tag, ""));
        let version_and_machine: Vec<&str> = rest.splitn(3, '_').collect();
        match (system, version_and_machine.as_slice()) {
            ("linux", _) => Some(platform(Os::Linux, rest)),
            ("musllinux", &[_major, _minor, machine]) => Some(platform(Os::Linux, machine)),
            ("win", _) => Some(platform(Os::Windows, rest)),
            ("win32", _) => Some(platform(Os::Windows, "x86")),
            ("macosx", &[major, minor, machine]) => {
                let major = major.parse().ok()?;
                // From macOS 11 on, a tag cannot express a minor version, so it allows all of them.
                let minor = if major > 10 { u32::MAX } else { minor.parse().ok()? };
                Some(Self { macos_version: Some(Version::new(major, minor)), ..platform(Os::Macos, machine) })
            }
            _ => None,
        }
    }

    pub(crate) fn is_musllinux(&self) -> bool {
        self.tag.starts_with("musllinux")
    }

    /// The CPUs that the tag promises code for, spelt as in [`Binary::machines`].
    pub(crate) fn binary_machines(&self) -> Vec<&'a str> {
        match self.machine {
            "universal2" => vec!["arm64", "x86_64"],
            "aarch64" => vec!["arm64"],
            "amd64" => vec!["x86_64"],
            other => vec![other],
        }
    }

    /// Whether `binary` is for this operating system and for at least one of these CPUs.
    pub(crate) fn can_load(&self, binary: &Binary) -> bool {
        binary.os() == Some(self.os)
            && binary.machines.iter().any(|machine| self.binary_machines().contains(&machine.as_str()))
    }
}
