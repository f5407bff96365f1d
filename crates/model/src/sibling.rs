//! A local wheel that must be installed in place of the published package of the same name.

use camino::Utf8PathBuf;
use pep440_rs::Version;
use serde::Serialize;

use crate::{Requirement, paths::file_url, text};

/// A local wheel, such as one that was built earlier in the same run, that other packages may require.
#[derive(Clone, Debug, Serialize)]
pub struct Sibling {
    /// The distribution's normalised name.
    pub name: String,
    pub version: Version,
    /// The absolute path of the wheel.
    #[serde(skip)]
    pub path: Utf8PathBuf,
    /// The digest of the wheel file.
    pub sha256: String,
}

impl Sibling {
    /// Whether the version range of `requirement` allows this wheel. The name is not compared.
    ///
    /// A development version such as `1.0.dev5` also counts as the release that it leads up to, 1.0.
    pub fn is_in_range(&self, requirement: &Requirement) -> bool {
        let Some(range) = requirement.range() else { return false };
        range.contains(&self.version)
            || (self.version.is_dev() && range.contains(&self.version.only_release()))
    }

    /// Returns a requirement on this wheel's file, with every extra that `requirements` ask of it.
    pub fn requirement(&self, requirements: &[Requirement]) -> Requirement {
        let name = &self.name;
        let url = file_url(&self.path);
        let requirements_on_self = requirements.iter().filter(|requirement| requirement.name() == name);
        let extras = text::join(requirements_on_self.filter_map(Requirement::extras), ",");

        if extras.is_empty() {
            Requirement::new(format!("{name} @ {url}"))
        } else {
            Requirement::new(format!("{name}[{extras}] @ {url}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sibling(version: &str) -> Sibling {
        Sibling {
            name: "a-b".into(),
            version: version.parse().unwrap(),
            path: "/x y/a+1.whl".into(),
            sha256: String::new(),
        }
    }

    #[test]
    fn a_development_version_is_in_the_range_of_its_release() {
        for (version, requirement, expected) in [
            ("13.1.0.dev5+g12", "A_b[x] (>=13.1,<14) ; os_name == 'posix'", true),
            ("13.1.0.dev5", "a-b==13.1.0", true),
            ("13.1.0+cu130", "a-b==13.*", true),
            ("14.0.dev1", "a-b>=13,<14", false),
            ("12.9", "a-b>=13", false),
            ("1", "a-b", true),
        ] {
            assert_eq!(
                sibling(version).is_in_range(&requirement.into()),
                expected,
                "{version} {requirement}"
            );
        }
    }

    #[test]
    fn the_file_requirement_keeps_the_requested_extras() {
        let requirements = ["a.b[x]>=1".into(), "other[y]".into()];
        assert_eq!(sibling("1").requirement(&requirements), "a-b[x] @ file:///x%20y/a%2B1.whl");
    }
}
