//! Builds and parses the names of variables that have a CUDA version in them, such as `CUDA_PATH_V12_9`.

use crate::Version;

/// Returns the names of the variables that point at this version's toolkit.
///
/// NVIDIA's installer and `import torch` use the first name, and PyTorch's build scripts use the second.
pub fn versioned_variables(version: Version) -> [String; 2] {
    [
        format!("CUDA_PATH_V{}_{}", version.major, version.minor),
        format!("CUDA_PATH_V{}", version.without_dot()),
    ]
}

/// Whether `name` is a variable for the toolkit of a certain version, such as `CUDA_PATH_V12_9`,
/// `CUDA_PATH_V129`, `CUDA_HOME_12_9` or `CUDA_12_HOME`.
pub fn is_versioned_variable(name: &str) -> bool {
    let letters = name.replace(|c: char| c.is_ascii_digit() || c == '_', "");
    let is_toolkit_variable = ["CUDAPATH", "CUDAHOME", "CUDAROOT"].contains(&letters.trim_end_matches('V'));
    is_toolkit_variable && name.contains(|c: char| c.is_ascii_digit())
}

/// Returns the version in the name of such a variable, if the name has both a major and a minor version.
pub fn version_in_variable_name(name: &str) -> Option<Version> {
    if !is_versioned_variable(name) {
        return None;
    }

    let numbers: Vec<_> =
        name.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).collect();
    let (major, minor) = match numbers[..] {
        [major, minor, ..] => (major, minor),
        // In `CUDA_PATH_V129`, the first two digits are the major version.
        [major_and_minor] => major_and_minor.split_at_checked(2)?,
        [] => return None,
    };
    Some(Version::new(major.parse().ok()?, minor.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_names_parse_back_to_their_version() {
        for version in (10..20).flat_map(|major| (0..15).map(move |minor| Version::new(major, minor))) {
            assert_eq!(
                versioned_variables(version).map(|name| version_in_variable_name(&name)),
                [Some(version); 2]
            );
        }
        assert_eq!(versioned_variables(Version::new(12, 9)), ["CUDA_PATH_V12_9", "CUDA_PATH_V129"]);
    }

    #[test]
    fn only_toolkit_variables_with_a_full_version_give_one() {
        assert_eq!(version_in_variable_name("CUDA_12_6_HOME"), Some(Version::new(12, 6)));
        assert!(is_versioned_variable("CUDA_12_HOME") && version_in_variable_name("CUDA_12_HOME").is_none());
        assert!(!["CUDA_PATH", "CUDA_VERSION_12", "CUDA_CACHE_PATH2"].into_iter().any(is_versioned_variable));
    }
}
