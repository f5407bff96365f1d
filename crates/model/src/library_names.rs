//! Matches shared libraries against the names that users give to `--bundle` and `--exclude`.

use serde::Serialize;
use wildmatch::WildMatch;

use crate::{
    ParseError,
    cuda::{Package, link_name},
};

/// A list of patterns for shared libraries.
///
/// A pattern is either a file name or a name without its version and extension, such as `avcodec`.
/// It may have `*` and `?`, and letter case is ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LibraryNames(pub Vec<String>);

impl LibraryNames {
    /// Splits `text` into patterns at commas, semicolons and white space.
    pub fn parse(text: &str) -> Result<Vec<String>, ParseError> {
        let mut patterns = Vec::new();
        for pattern in text.split([',', ';', ' ', '\t', '\r', '\n']) {
            if pattern.contains(['/', '\\']) {
                return Err(ParseError::new(format!("`{pattern}` is a path")));
            }
            if !pattern.is_empty() {
                patterns.push(pattern.to_owned());
            }
        }
        Ok(patterns)
    }

    /// Whether any pattern matches a library that a binary needs. On macOS, `needed_name` is a path.
    pub fn matches(&self, needed_name: &str) -> bool {
        let file_name = needed_name.rsplit('/').next().unwrap_or(needed_name);
        let link_name = strip_dash_version(link_name(file_name).unwrap_or(file_name));
        // The name of one of NVIDIA's packages, such as `cublas`, covers all of that package's libraries.
        let package_name = Package::containing(file_name).map_or(link_name, Package::short_name);
        let with_lib_prefix = format!("lib{link_name}");
        let unversioned_so = format!("lib{link_name}.so");
        let spellings = [file_name, link_name, package_name, &with_lib_prefix, &unversioned_so];

        self.0.iter().any(|pattern| {
            let pattern = WildMatch::new_case_insensitive(pattern);
            spellings.iter().any(|spelling| pattern.matches(spelling))
        })
    }
}

/// Removes the `-61` of `avcodec-61`, which is how FFmpeg's DLLs carry their version.
fn strip_dash_version(name: &str) -> &str {
    match name.rsplit_once('-') {
        Some((stem, version)) if version.parse::<u32>().is_ok() => stem,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_pattern_matches_a_library_on_every_system() {
        let files = ["libavcodec.so.61", "avcodec-61.dll", "/opt/lib/libavcodec.61.dylib"];
        for name in ["avcodec", "libavcodec", "libav*", "AVCODEC", "libavcodec.so"] {
            let names = LibraryNames(LibraryNames::parse(&format!("other, {name}\r\n")).unwrap());
            assert!(files.iter().all(|file| names.matches(file)), "{name}");
            assert!(!names.matches("libswscale.so.8"), "{name}");
        }
        assert!(!LibraryNames(vec!["libavcodec.so.60".into()]).matches(files[0]));
        assert!(LibraryNames(vec!["cublas".into()]).matches("libcublasLt.so.13"));
        assert!(LibraryNames::parse("/usr/lib/libz.so").is_err());
    }
}
