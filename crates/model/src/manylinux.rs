//! manylinux platform tags, and the versions of system libraries' symbols that each tag allows.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::LazyLock};

use serde::Deserialize;

use crate::{ParseError, Version, parse_embedded_toml};

/// The glibc versions of `manylinux1`, `manylinux2010` and `manylinux2014`.
const LEGACY_ALIASES: [(&str, Version); 3] =
    [("1", Version::new(2, 5)), ("2010", Version::new(2, 12)), ("2014", Version::new(2, 17))];
/// The first glibc for which auditwheel allows packed relocations (`GLIBC_ABI_DT_RELR`).
const FIRST_GLIBC_WITH_RELR: Version = Version::new(2, 36);
/// The first glibc whose tag allows `CXXABI_FLOAT128`.
const FIRST_GLIBC_WITH_FLOAT128: Version = Version::new(2, 24);
/// No GPU toolkit runs on a glibc older than 2.17, so no older tag is ever chosen.
const OLDEST_CHOSEN_MINOR: u32 = 17;
/// From glibc 2.35 on, every version has a tag. Before that, only those in the data file do.
const FIRST_MINOR_WITHOUT_GAPS: u32 = 35;

/// A manylinux tag without its machine, such as `2_28`. It holds the version of glibc.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manylinux(pub Version);

/// The symbol versions that one tag allows.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TagPolicy {
    glibc: Version,
    /// The newest allowed version of each family of symbols, such as `3.4.24` for `GLIBCXX`.
    limits: BTreeMap<String, String>,
    /// The limits that are different on aarch64.
    #[serde(default, rename = "aarch64")]
    aarch64_limits: BTreeMap<String, String>,
}

/// The content of `data/manylinux.toml`.
#[derive(Deserialize)]
struct PolicyData {
    /// The policies, from the oldest to the newest.
    #[serde(rename = "tag")]
    policies: Vec<TagPolicy>,
}

static POLICY_DATA: LazyLock<PolicyData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../data/manylinux.toml")));

impl Manylinux {
    /// Splits `manylinux_2_28_x86_64` or `manylinux2014_x86_64` into the version and the machine.
    pub fn split_platform_tag(platform_tag: &str) -> Option<(Self, &str)> {
        let rest = platform_tag.strip_prefix("manylinux")?;
        let underscores_in_version = if rest.starts_with('_') { 2 } else { 0 };
        let (version_end, _) = rest.match_indices('_').nth(underscores_in_version)?;
        let version = rest[..version_end].parse().ok()?;
        Some((version, &rest[version_end + 1..]))
    }

    /// Returns the whole platform tag, such as `manylinux_2_28_x86_64`.
    pub fn platform_tag(self, machine: &str) -> String {
        format!("manylinux_{self}_{machine}")
    }

    /// Returns the oldest tag that allows all of `symbol_versions`, if any tag does.
    pub fn oldest_allowing(symbol_versions: &[&str], machine: &str) -> Option<Self> {
        for minor in OLDEST_CHOSEN_MINOR..100 {
            let tag_exists = minor >= FIRST_MINOR_WITHOUT_GAPS
                || POLICY_DATA.policies.iter().any(|policy| policy.glibc.minor == minor);
            let tag = Self(Version::new(2, minor));
            if tag_exists && symbol_versions.iter().all(|version| tag.allows(version, machine)) {
                return Some(tag);
            }
        }
        None
    }

    /// Whether a wheel with this tag may need `symbol_version`, such as `GLIBCXX_3.4.30`.
    pub fn allows(self, symbol_version: &str, machine: &str) -> bool {
        let Self(glibc) = self;
        let Some((family, version)) = symbol_version.split_once('_') else { return true };

        let Some(needed) = parse_version_numbers(version) else {
            return match (family, version) {
                ("GLIBC", "PRIVATE") => false,
                ("GLIBC", _) => glibc >= FIRST_GLIBC_WITH_RELR,
                ("CXXABI", "FLOAT128") => glibc >= FIRST_GLIBC_WITH_FLOAT128,
                _ => true,
            };
        };

        let is_within_limit = self.limit(family, machine).is_some_and(|limit| needed <= limit);
        match family {
            "GLIBC" => {
                let last_patch_release = [glibc.major, glibc.minor, u32::MAX];
                needed.as_slice() <= last_patch_release.as_slice() || is_within_limit
            }
            "GLIBCXX" | "CXXABI" | "GCC" | "ZLIB" => is_within_limit,
            _ => true,
        }
    }

    /// Returns the newest version of a family of symbols that the data file lists for this tag.
    fn limit(self, family: &str, machine: &str) -> Option<Vec<u32>> {
        let Self(glibc) = self;
        let policies = &POLICY_DATA.policies;
        let policy = policies.iter().rfind(|policy| policy.glibc <= glibc).unwrap_or(&policies[0]);

        if machine == "aarch64"
            && let Some(limit) = policy.aarch64_limits.get(family)
        {
            return parse_version_numbers(limit);
        }
        parse_version_numbers(policy.limits.get(family)?)
    }
}

/// Parses `3.4.30` into its numbers. Trailing zeros are dropped, so that 14.0 equals 14.0.0.
fn parse_version_numbers(version: &str) -> Option<Vec<u32>> {
    let mut numbers = Vec::new();
    for number in version.split('.') {
        numbers.push(number.parse().ok()?);
    }
    while numbers.last() == Some(&0) {
        numbers.pop();
    }
    Some(numbers)
}

impl fmt::Display for Manylinux {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(glibc) = self;
        write!(f, "{}_{}", glibc.major, glibc.minor)
    }
}

impl FromStr for Manylinux {
    type Err = ParseError;

    /// Parses `2_28`, `2.28`, `manylinux_2_28`, or a legacy alias such as `2014`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lowercase = text.to_lowercase();
        let version = lowercase.trim_start_matches("manylinux").trim_start_matches('_');
        if let Some((_, glibc)) = LEGACY_ALIASES.iter().find(|(alias, _)| *alias == version) {
            return Ok(Self(*glibc));
        }

        match version.replace('_', ".").parse() {
            Ok(glibc) => Ok(Self(glibc)),
            Err(_) => Err(ParseError::new(format!("`{text}` is not a manylinux version"))),
        }
    }
}

crate::serde_as_text!(Manylinux);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_legacy_and_current_platform_tags() {
        let normalize =
            |tag| Manylinux::split_platform_tag(tag).map(|(version, machine)| version.platform_tag(machine));
        assert_eq!(normalize("manylinux2014_x86_64").unwrap(), "manylinux_2_17_x86_64");
        assert_eq!(normalize("manylinux_2_28_aarch64").unwrap(), "manylinux_2_28_aarch64");
        assert_eq!(["linux_x86_64", "manylinux", "manylinux_2_x86"].map(normalize), [None, None, None]);
    }

    #[test]
    fn the_newest_symbol_decides_the_tag() {
        for (versions, expected) in [
            ("GLIBC_2.2.5 GLIBCXX_3.4 CXXABI_1.3 libcudart.so.13", Some("2_17")),
            ("GLIBC_2.17 GLIBCXX_3.4.21", Some("2_24")),
            ("GLIBC_2.29", Some("2_31")),
            ("GLIBC_2.34 GLIBCXX_3.4.30", Some("2_35")),
            ("GLIBC_2.43", Some("2_43")),
            ("GLIBC_PRIVATE", None),
        ] {
            let tag = Manylinux::oldest_allowing(&versions.split(' ').collect::<Vec<_>>(), "x86_64");
            assert_eq!(tag.map(|tag| tag.to_string()).as_deref(), expected, "{versions}");
        }
    }
}
