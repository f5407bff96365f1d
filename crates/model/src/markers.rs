//! Evaluates the markers of requirements, such as `sys_platform == "darwin"`.

use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder, MarkerTree};

use crate::Os;

/// The machine and the Python that markers ask about.
pub struct Markers(Option<MarkerEnvironment>);

impl Markers {
    /// `machine` is as Linux spells it, and `abi` as in `cpython-313-x86_64-linux-gnu`.
    pub fn new(os: Os, machine: &str, python_version: &str, abi: &str) -> Self {
        let (os_name, sys_platform, platform_system) = match os {
            Os::Linux => ("posix", "linux", "Linux"),
            Os::Macos => ("posix", "darwin", "Darwin"),
            Os::Windows => ("nt", "win32", "Windows"),
        };
        let platform_machine = match (os, machine) {
            (Os::Macos, "aarch64") => "arm64",
            (Os::Windows, "aarch64") => "ARM64",
            (Os::Windows, "x86_64") => "AMD64",
            _ => machine,
        };
        let (implementation_name, platform_python_implementation) =
            if abi.starts_with("pypy") { ("pypy", "PyPy") } else { ("cpython", "CPython") };
        let environment = MarkerEnvironmentBuilder {
            implementation_name,
            implementation_version: python_version,
            os_name,
            platform_machine,
            platform_python_implementation,
            platform_release: "",
            platform_system,
            platform_version: "",
            python_full_version: python_version,
            python_version: &python_version.split('.').take(2).collect::<Vec<_>>().join("."),
            sys_platform,
        };
        Self(environment.try_into().ok())
    }

    /// Whether `requirement` is to be installed here. A marker that cannot be read is left for the installer to refuse.
    pub fn admit(&self, requirement: &str) -> bool {
        let (Some(environment), Some(marker)) = (&self.0, marker_of(requirement)) else { return true };
        let is_about_the_kernel = marker.contains("platform_release") || marker.contains("platform_version");
        is_about_the_kernel
            || marker.parse::<MarkerTree>().map_or(true, |tree| tree.evaluate(environment, &[]))
    }
}

/// An address may hold a `;` of its own, so after one the marker needs a space beside its `;`.
fn marker_of(requirement: &str) -> Option<&str> {
    let before = requirement.split(';').next().unwrap_or_default();
    let parts = match before.contains('@') {
        true => requirement.split_once(" ;").or(requirement.split_once("; ")),
        false => requirement.split_once(';'),
    };
    Some(parts?.1.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_judged_for_the_described_machine() {
        let linux = Markers::new(Os::Linux, "x86_64", "3.11.7", "cpython-311-x86_64-linux-gnu");
        let mac = Markers::new(Os::Macos, "aarch64", "3.9.1", "cpython-39-darwin");
        for (requirement, expected) in [
            ("torch", [true, true]),
            ("torch; sys_platform == \"darwin\"", [false, true]),
            ("torch>=2 ;python_version>='3.10' and platform_system=='Linux'", [true, false]),
            ("a; platform_machine == 'arm64' or os_name == 'nt'", [false, true]),
            ("a; extra == 'gpu'", [false, false]),
            ("a @ https://host/a;b.whl ; sys_platform == 'linux'", [true, false]),
            ("a @ https://host/a;b.whl", [true, true]),
            ("a; not a marker", [true, true]),
        ] {
            assert_eq!([&linux, &mac].map(|it| it.admit(requirement)), expected, "{requirement}");
        }
    }
}
