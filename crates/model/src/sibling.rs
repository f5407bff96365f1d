//! A wheel at hand that must be used in place of any published one.

use camino::Utf8PathBuf;
use pep440_rs::{Version, VersionSpecifiers};
use serde::Serialize;

use crate::{paths::file_url, text};

#[derive(Clone, Debug, Serialize)]
pub struct Sibling {
    /// Normalised.
    pub name: String,
    pub version: Version,
    /// Absolute.
    #[serde(skip)]
    pub path: Utf8PathBuf,
    pub sha256: String,
}

impl Sibling {
    /// Whether `requirement`, which names it, admits its version. `1.0.dev5` is on its way to 1.0, and counts as that too.
    pub fn is_in_range(&self, requirement: &str) -> bool {
        let range = text::version_range(requirement);
        let Ok(range) = range.parse::<VersionSpecifiers>() else { return range.starts_with('@') };
        range.contains(&self.version) || self.version.is_dev() && range.contains(&self.version.only_release())
    }

    /// A requirement on this very file, with the extras that any of `requirements` asks of it.
    pub fn requirement(&self, requirements: &[String]) -> String {
        let own = requirements.iter().map(|it| text::split_requirement(it)).filter(|it| it.0 == self.name);
        let extras = text::join(own.filter_map(|it| Some(it.1.strip_prefix('[')?.split_once(']')?.0)), ",");
        format!(
            "{}{} @ {}",
            self.name,
            if extras.is_empty() { extras } else { format!("[{extras}]") },
            file_url(&self.path)
        )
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
            assert_eq!(sibling(version).is_in_range(requirement), expected, "{version} {requirement}");
        }
    }

    #[test]
    fn its_requirement_keeps_the_extras() {
        let asked = ["a.b[x]>=1".to_owned(), "other[y]".to_owned()];
        assert_eq!(sibling("1").requirement(&asked), "a-b[x] @ file:///x%20y/a%2B1.whl");
    }
}
