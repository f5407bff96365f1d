//! Which versions of torch an extension can be loaded into.

use gpuwheel_model::text;
use pep440_rs::{Operator, Version, VersionSpecifier, VersionSpecifiers};

use crate::Inspection;

/// How the functions of torch's stable C interface begin.
const STABLE: [&str; 2] = ["aoti_torch_", "torch_"];

impl Inspection {
    /// Whether it links torch's C++ interface, which changes with every minor version.
    pub fn needs_one_torch(&self) -> bool {
        let binaries = self.native_binaries();
        let imports: Vec<_> =
            binaries.iter().filter(|it| it.links_torch()).flat_map(|it| &it.linking.torch_imports).collect();
        let is_stable = |symbol: &&String| STABLE.iter().any(|start| symbol.starts_with(start));
        self.is_torch_extension() && (imports.is_empty() || !imports.iter().all(is_stable))
    }

    /// Whether its requirements allow only one minor version of torch.
    pub fn bounds_torch(&self) -> bool {
        let range = self.torch_range();
        let named = range.iter().map(|it| it.version().release());
        let mut series = named.filter_map(|it| Some((*it.first()?, *it.get(1).unwrap_or(&0))));
        let allows = |major: u64, minor: u64| {
            [0, 1, 99].iter().any(|patch| range.contains(&Version::new([major, minor, *patch])))
        };
        let is_exact = range.iter().any(|it| matches!(it.operator(), Operator::Equal | Operator::ExactEqual));
        is_exact
            || series.any(|(major, minor)| {
                allows(major, minor) && !allows(major, minor + 1) && (minor == 0 || !allows(major, minor - 1))
            })
    }

    /// What it must require, having been built against torch `built_with`. None if its own requirement says so already.
    pub fn torch_requirement(&self, built_with: &str) -> Option<String> {
        let built_with = built_with.parse::<Version>().ok().filter(|_| self.needs_one_torch())?;
        let own = self.torch_range();
        let admits_it = own.contains(&built_with) || own.contains(&built_with.only_release());
        if admits_it && self.bounds_torch() {
            return None;
        }
        let (major, minor) = (built_with.release()[0], *built_with.release().get(1).unwrap_or(&0));
        // The project's own bounds stay where they leave out some of that series, as `>=2.16.1` does.
        let is_narrower = |bound: &&VersionSpecifier| {
            (0..10).any(|patch| !bound.contains(&Version::new([major, minor, patch])))
        };
        let kept = own.iter().filter(|_| admits_it).filter(is_narrower).map(|bound| format!(",{bound}"));
        Some(format!("torch=={major}.{minor}.*{}", text::join(kept, "")))
    }

    fn torch_range(&self) -> VersionSpecifiers {
        text::torch_ranges(self.requires.iter().filter(|it| !text::is_for_an_extra(it))).flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::sketch::sketch;

    fn requirement(requires: &[&str], imports: &[&str], built_with: &str) -> Option<String> {
        let mut wheel = sketch("cp312-cp312-linux_x86_64", requires, &["_C.so libc10.so libtorch_cpu.so"]);
        imports.iter().for_each(|symbol| wheel.binaries[0].linking.add_import(symbol.as_bytes()));
        wheel.torch_requirement(built_with)
    }

    #[test]
    fn the_cpp_interface_ties_a_wheel_to_one_minor_version() {
        for (own, expected) in [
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
            assert_eq!(
                requirement(&[own], &["_ZN3c105ErrorC1Ev"], "2.16.1+cu132").as_deref(),
                expected,
                "{own}"
            );
        }
    }

    #[test]
    fn the_stable_interface_alone_does_not() {
        assert_eq!(requirement(&["torch"], &["aoti_torch_get_dim", "torch_library_impl"], "2.16.0"), None);
        assert!(requirement(&["torch"], &["aoti_torch_get_dim", "_ZN3c105ErrorC1Ev"], "2.16.0").is_some());
    }
}
