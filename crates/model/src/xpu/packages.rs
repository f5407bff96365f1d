//! Works out the requirements on the Python packages that hold Intel's shared libraries.
//!
//! oneAPI's major version is a year, and the versions of most of these packages begin with that year.

use std::collections::BTreeSet;

use super::library_data::{LIBRARY_DATA, Package};
use crate::{
    Os, Requirement, Vendor, Version,
    library_file_name::{abi_number, matches_any},
    runtime_package::{RuntimePackage, TorchBuilds},
};

impl RuntimePackage for Package {
    fn vendor(&self) -> Vendor {
        Vendor::Xpu
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn contains_library(&self, file_name: &str) -> bool {
        self.libraries.matches(file_name)
    }

    fn library_names(&self, os: Os) -> Vec<String> {
        self.libraries.exclude_patterns(os)
    }

    fn majors_with_library(&self, file_name: &str) -> Vec<u32> {
        let mut years = known_years();
        if !self.abi_by_year.is_empty()
            && let Some(abi) = abi_number(file_name)
        {
            years.retain(|year| self.abi_by_year.get(year) == Some(&abi));
        }
        years.into_iter().collect()
    }

    fn is_required_by(&self, requirement: &Requirement, years: &[u32]) -> bool {
        let name = requirement.name();
        if name != self.name && !matches_any(name, &self.required_by) {
            return false;
        }
        // A library that is too new for the data file has no years, and then the name has to be enough.
        years.is_empty()
            || self.fixed_range.is_some()
            || years.iter().any(|year| allows_year(requirement, *year))
    }

    fn is_guaranteed_by(&self, requirement: &Requirement, year: u32) -> bool {
        let allows_next_year = self.fixed_range.is_none() && allows_year(requirement, year + 1);
        self.is_required_by(requirement, &[year]) && !allows_next_year
    }

    fn requirement(&self, year: u32, compiled_with: Option<Version>) -> Requirement {
        let name = &self.name;
        if let Some(range) = &self.fixed_range {
            return Requirement::new(format!("{name}{range}"));
        }

        let minimum = match compiled_with {
            Some(toolkit) if self.follows_toolkit && toolkit.major == year => toolkit,
            _ => Version::new(year, 0),
        };
        Requirement::new(format!("{name}>={minimum},<{}", year + 1))
    }

    fn library_dirs(&self, _year: u32, os: Os) -> Vec<String> {
        let dir = if os == Os::Windows { &LIBRARY_DATA.windows_dir } else { &LIBRARY_DATA.linux_dir };
        vec![dir.clone()]
    }

    fn installed_by_torch(&self) -> Option<TorchBuilds> {
        self.torch
    }

    fn is_for_cpus_too(&self) -> bool {
        self.is_for_cpus_too
    }
}

/// Returns every year of oneAPI that the data file mentions.
fn known_years() -> BTreeSet<u32> {
    LIBRARY_DATA.packages.iter().flat_map(|package| package.abi_by_year.keys()).copied().collect()
}

/// Whether `requirement` allows any release from `YEAR.0.0` to `YEAR.9.9`.
fn allows_year(requirement: &Requirement, year: u32) -> bool {
    let Some(range) = requirement.range() else { return true };
    for minor in 0..10 {
        for patch in 0..10 {
            if range.contains(&pep440_rs::Version::new([u64::from(year), minor, patch])) {
                return true;
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use crate::{Version, vendors::package_containing};

    #[test]
    fn the_abi_number_determines_the_oneapi_year() {
        let years = |name| package_containing(name).unwrap().majors_with_library(name);
        assert_eq!(
            ["libsycl.so.8", "sycl9.dll", "libmkl_sycl_dft.so.4"].map(years),
            [[2025], [2026], [2024]]
        );
        assert_eq!(years("libmkl_core.so.2"), [2024, 2025]);
        assert_eq!(years("libintlc.so.5"), [2024, 2025, 2026]);
        assert!(years("libsycl.so.3").is_empty());
    }

    #[test]
    fn only_a_range_within_one_year_guarantees_the_runtime() {
        let sycl = package_containing("libsycl.so.8").unwrap();
        assert_eq!(sycl.requirement(2025, Some(Version::new(2025, 3))), "intel-sycl-rt>=2025.3,<2026");
        for (requirement, expected) in [
            ("intel_sycl_rt (==2025.3.3); os_name == 'posix'", (true, true)),
            ("dpcpp-cpp-rt >=2025.0,<2026.0a0", (true, true)),
            ("intel-sycl-rt", (true, false)),
            ("intel-sycl-rt>=2026", (false, false)),
            ("mkl==2025.3.1", (false, false)),
        ] {
            let requirement = &requirement.into();
            let found = (sycl.is_required_by(requirement, &[2025]), sycl.is_guaranteed_by(requirement, 2025));
            assert_eq!(found, expected, "{requirement}");
        }
    }
}
