//! Works out which versions of torch an extension can be loaded into, and what it must therefore require.
//!
//! torch has a stable C interface, and a C++ interface whose ABI changes with every minor version.

use gpuwheel_model::Requirement;
use pep440_rs::{Operator, Version, VersionSpecifier, VersionSpecifiers};

use crate::inspection::Inspection;

/// The prefixes of the functions in torch's stable C interface.
const STABLE_ABI_PREFIXES: [&str; 2] = ["aoti_torch_", "torch_"];

impl Inspection {
    /// Whether this is a torch extension that uses the C++ interface, and so works with one
    /// minor version only.
    pub fn uses_torch_cpp_abi(&self) -> bool {
        let torch_imports: Vec<&String> = self
            .loadable_binaries()
            .into_iter()
            .filter(|binary| binary.links_torch())
            .flat_map(|binary| &binary.linking.torch_imports)
            .collect();
        let uses_only_stable_abi =
            !torch_imports.is_empty() && torch_imports.iter().all(|symbol| is_stable_abi_symbol(symbol));
        self.is_torch_extension() && !uses_only_stable_abi
    }

    /// Whether the wheel's requirements allow only one minor version of torch.
    pub fn pins_torch_minor_version(&self) -> bool {
        let range = self.required_torch_range();
        range.iter().any(|specifier| {
            let is_exact = matches!(specifier.operator(), Operator::Equal | Operator::ExactEqual);
            is_exact || MinorVersion::of(specifier.version()).is_isolated_in(&range)
        })
    }

    /// The requirement on torch that the wheel must have after being built against the version `built_with`.
    ///
    /// Returns `None` if the wheel needs no pin, or if its own requirement is already right.
    pub fn torch_requirement(&self, built_with: &str) -> Option<Requirement> {
        let built_with: Version = built_with.parse().ok()?;
        if !self.uses_torch_cpp_abi() {
            return None;
        }

        let own_range = self.required_torch_range();
        let allows_built_version =
            own_range.contains(&built_with) || own_range.contains(&built_with.only_release());
        if allows_built_version && self.pins_torch_minor_version() {
            return None;
        }

        let minor_version = MinorVersion::of(&built_with);
        let mut requirement = format!("torch=={}.{}.*", minor_version.major, minor_version.minor);
        if allows_built_version {
            // Keep the project's own bounds that exclude part of this minor version, such as `>=2.16.1`.
            for specifier in own_range.iter() {
                if minor_version.has_patch_excluded_by(specifier) {
                    requirement += &format!(",{specifier}");
                }
            }
        }
        Some(Requirement::new(requirement))
    }

    /// The versions of torch that the wheel allows when it is installed without extras.
    fn required_torch_range(&self) -> VersionSpecifiers {
        let requirements = self
            .requires
            .iter()
            .filter(|requirement| requirement.is_torch() && !requirement.is_for_an_extra());
        requirements.filter_map(Requirement::range).flatten().collect()
    }
}

fn is_stable_abi_symbol(symbol: &str) -> bool {
    STABLE_ABI_PREFIXES.iter().any(|prefix| symbol.starts_with(prefix))
}

/// All releases `MAJOR.MINOR.*`.
/// Its methods test sample patch numbers, which is enough for real requirements.
#[derive(Clone, Copy)]
struct MinorVersion {
    major: u64,
    minor: u64,
}

impl MinorVersion {
    fn of(version: &Version) -> Self {
        let release_number = |index: usize| version.release().get(index).copied().unwrap_or(0);
        Self { major: release_number(0), minor: release_number(1) }
    }

    fn with_patch(self, patch: u64) -> Version {
        Version::new([self.major, self.minor, patch])
    }

    fn is_allowed_by(self, range: &VersionSpecifiers) -> bool {
        [0, 1, 99].into_iter().any(|patch| range.contains(&self.with_patch(patch)))
    }

    /// Whether `range` allows this minor version, but neither the one before nor the one after.
    fn is_isolated_in(self, range: &VersionSpecifiers) -> bool {
        let allows_minor = |minor| Self { minor, ..self }.is_allowed_by(range);
        let allows_previous = self.minor > 0 && allows_minor(self.minor - 1);
        allows_minor(self.minor) && !allows_minor(self.minor + 1) && !allows_previous
    }

    fn has_patch_excluded_by(self, specifier: &VersionSpecifier) -> bool {
        (0..10).any(|patch| !specifier.contains(&self.with_patch(patch)))
    }
}

#[cfg(test)]
mod tests {
    use crate::fake_wheel::fake_wheel;

    const CPP_SYMBOL: &str = "_ZN3c105ErrorC1Ev";

    /// The requirement on torch for an extension that has `own_requirement` and imports `symbols` from torch.
    fn torch_requirement(own_requirement: &str, symbols: &[&str], built_with: &str) -> Option<String> {
        let mut wheel =
            fake_wheel("cp312-cp312-linux_x86_64", &[own_requirement], &["_C.so libc10.so libtorch_cpu.so"]);
        for symbol in symbols {
            wheel.binaries[0].linking.add_torch_import(symbol.as_bytes());
        }
        wheel.torch_requirement(built_with).map(|requirement| requirement.to_string())
    }

    #[test]
    fn using_the_cpp_interface_pins_a_wheel_to_one_minor_version() {
        for (own_requirement, expected) in [
            ("numpy", Some("torch==2.16.*")),
            ("torch", Some("torch==2.16.*")),
            ("torch (>=2.4,<3); os_name == 'posix'", Some("torch==2.16.*")),
            ("torch<2.17", Some("torch==2.16.*")),
            ("torch>=2.16.1", Some("torch==2.16.*,>=2.16.1")),
            ("torch==2.4.0", Some("torch==2.16.*")),
            ("torch==2.16.1; extra == 'a'", Some("torch==2.16.*")),
            ("torch==2.16.1", None),
            ("torch~=2.16.0", None),
            ("torch>=2.16,<2.17", None),
        ] {
            let requirement = torch_requirement(own_requirement, &[CPP_SYMBOL], "2.16.1+cu132");
            assert_eq!(requirement.as_deref(), expected, "{own_requirement}");
        }
    }

    #[test]
    fn using_only_the_stable_interface_needs_no_pin() {
        assert_eq!(torch_requirement("torch", &["aoti_torch_get_dim", "torch_library_impl"], "2.16.0"), None);
        assert!(torch_requirement("torch", &["aoti_torch_get_dim", CPP_SYMBOL], "2.16.0").is_some());
    }
}
