//! Makes a wheel require the right version of the vendor packages that have its libraries,
//! such as `nvidia-cublas`.

use std::collections::{BTreeMap, BTreeSet};

use gpuwheel_model::{
    Cause, Failure, Os, Requirement, Vendor, Version, text,
    vendors::{RuntimePackage, TorchBuilds},
};

use super::{RepairOptions, RepairPlan};
use crate::{
    inspection::Inspection,
    providers::{NeededLibrary, implied_toolkit_majors},
};

/// Works out the requirements and library folders through which one wheel gets its vendor packages.
pub(super) struct VendorPackagePlanner<'a> {
    pub(super) wheel: &'a Inspection,
    /// All libraries that the wheel needs.
    pub(super) needed: &'a [NeededLibrary<'a>],
    pub(super) options: &'a RepairOptions<'a>,
    pub(super) os: Os,
}

impl VendorPackagePlanner<'_> {
    /// Plans to get `library` from `package`, and returns the folders that the package's libraries are in.
    ///
    /// This adds a requirement on the package to `plan`, unless the wheel or torch already requires it.
    pub(super) fn add_to_plan(
        &self,
        package: &dyn RuntimePackage,
        library: &str,
        plan: &mut RepairPlan,
    ) -> Result<Vec<String>, Failure> {
        let toolkit_version = match self.options.toolkit {
            Some((vendor, version)) if vendor == package.vendor() => Some(version),
            _ => None,
        };
        let Some(major) = self.choose_toolkit_major(package, library, toolkit_version)? else {
            return Ok(Vec::new());
        };

        let is_already_required =
            self.wheel.requires.iter().any(|requirement| package.is_guaranteed_by(requirement, major));
        let comes_with_torch =
            self.wheel.links_torch() && package.installed_by_torch() == Some(TorchBuilds::Every);
        if !is_already_required && !comes_with_torch {
            let requirement = package.requirement(major, toolkit_version);
            let project_bounds = self.project_version_bounds(package, library);
            let platform = if self.os == Os::Windows { "win32" } else { "linux" };
            plan.requirements.insert(Requirement::new(format!(
                "{requirement}{project_bounds}; sys_platform == \"{platform}\""
            )));
        }

        let library_dirs = package.library_dirs(major, self.os);
        if self.os == Os::Windows {
            plan.dll_dirs.extend(library_dirs.iter().cloned());
        }
        Ok(library_dirs)
    }

    /// The project's own version bounds on `package`, each with a leading comma, such as `,>=2025.3.2`.
    ///
    /// The new requirement replaces the project's, so it has to repeat those bounds that allow `library`.
    fn project_version_bounds(&self, package: &dyn RuntimePackage, library: &str) -> String {
        let toolkit_majors = package.majors_with_library(library);
        let mut bounds = String::new();
        for requirement in &self.wheel.requires {
            if requirement.name() != package.name()
                || requirement.is_for_an_extra()
                || !package.is_required_by(requirement, &toolkit_majors)
            {
                continue;
            }

            let range = requirement.range_text();
            if range.starts_with(['<', '>', '=', '!', '~']) {
                bounds += &format!(",{range}");
            }
        }
        bounds
    }

    /// The major version of the toolkit whose `package` has `library`, or `None` if no version has it.
    ///
    /// If several versions have it, the toolkit that built the wheel decides, or else the
    /// wheel's other libraries.
    fn choose_toolkit_major(
        &self,
        package: &dyn RuntimePackage,
        library: &str,
        toolkit_version: Option<Version>,
    ) -> Result<Option<u32>, Failure> {
        let candidates = package.majors_with_library(library);
        if candidates.len() <= 1 {
            return Ok(candidates.first().copied());
        }

        if let Some(version) = toolkit_version
            && candidates.contains(&version.major)
        {
            return Ok(Some(version.major));
        }
        let vendor = package.vendor();
        for major in implied_toolkit_majors(vendor, self.needed) {
            if candidates.contains(&major) {
                return Ok(Some(major));
            }
        }

        let message = format!(
            "versions {} of the {vendor} toolkit each have a {library}, and the wheel does not say which built it",
            text::join(candidates, ", ")
        );
        let remedy = match vendor {
            Vendor::Cuda => "Name the toolkit, as in `--accelerator cuda12.9`.",
            _ => "Require its package in the project's metadata, and name the library in --exclude.",
        };
        Err(Failure::new(Cause::BadUsage, message, remedy))
    }
}

/// Fails if two of `requirements` are on the same package. This happens if a wheel has code for two toolkits.
pub(super) fn check_for_conflicts(requirements: &BTreeSet<Requirement>) -> Result<(), Failure> {
    let mut requirements_by_name = BTreeMap::new();
    for requirement in requirements {
        let name = requirement.name();
        let requirement = without_marker(requirement.as_str());
        if let Some(other) = requirements_by_name.insert(name, requirement) {
            return Err(Failure::new(
                Cause::MissingLibrary,
                format!("the wheel needs both {other} and {requirement}, which cannot be installed together"),
                "Build a wheel for each toolkit, or leave the libraries to your users with --exclude.",
            ));
        }
    }
    Ok(())
}

/// Removes the environment marker, such as `; sys_platform == "linux"`.
fn without_marker(requirement: &str) -> &str {
    requirement.split(';').next().unwrap_or_default()
}
