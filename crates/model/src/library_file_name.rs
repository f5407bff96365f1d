//! Takes apart the file names of shared libraries, and matches them against the data files' patterns.
//!
//! A library's *link name* is what follows `-l` in a link command: `cublas` for `libcublas.so.13`.

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::Os;

/// auditwheel and delvewheel add a hash to the name of each library that they bundle, as in
/// `libfoo-1a2b3c4d.so`. These are the lengths of their hashes.
const AUDITWHEEL_HASH_DIGITS: usize = 8;
const DELVEWHEEL_HASH_DIGITS: usize = 32;

/// A group of libraries in a data file. The patterns may have `*` and `?`, and ignore letter case.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LibraryPatterns {
    /// Patterns for link names, on Linux.
    links: Vec<String>,
    /// Patterns for the names of DLLs, without `.dll`.
    #[serde(default)]
    dlls: Vec<String>,
}

impl LibraryPatterns {
    pub(crate) fn matches(&self, file_name: &str) -> bool {
        match dll_stem(file_name) {
            Some(stem) => matches_any(stem, &self.dlls),
            None => unix_link_name(file_name).is_some_and(|link_name| matches_any(link_name, &self.links)),
        }
    }

    /// Returns the patterns for `os`, in the form that `--exclude` takes.
    pub(crate) fn exclude_patterns(&self, os: Os) -> Vec<String> {
        match os {
            Os::Linux => self.links.clone(),
            Os::Windows => self.dlls.iter().map(|stem| format!("{stem}.dll")).collect(),
            Os::Macos => Vec::new(),
        }
    }
}

/// Whether `name` matches one of `patterns`, which may have `*` and `?`. Letter case is ignored.
pub(crate) fn matches_any(name: &str, patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| {
        if pattern.contains(['*', '?']) {
            WildMatch::new_case_insensitive(pattern).matches(name)
        } else {
            pattern.eq_ignore_ascii_case(name)
        }
    })
}

/// Returns the link name of a `.so` or `.dylib` file, without auditwheel's hash.
pub(crate) fn unix_link_name(file_name: &str) -> Option<&str> {
    let stem = file_name.strip_prefix("lib")?.split('.').next()?;
    Some(strip_hash(stem, AUDITWHEEL_HASH_DIGITS))
}

/// Returns a DLL's name without its extension and without delvewheel's hash, or `None` for other files.
pub(crate) fn dll_stem(file_name: &str) -> Option<&str> {
    let (stem, extension) = file_name.rsplit_once('.')?;
    if !extension.eq_ignore_ascii_case("dll") {
        return None;
    }
    Some(strip_hash(stem, DELVEWHEEL_HASH_DIGITS))
}

fn strip_hash(stem: &str, digit_count: usize) -> &str {
    let is_hash = |text: &str| text.len() == digit_count && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    match stem.rsplit_once('-') {
        Some((name, suffix)) if is_hash(suffix) => name,
        _ => stem,
    }
}

/// Returns the ABI version in a library's file name: 8 for `libsycl.so.8.0.0` and `sycl8.dll`, and 7 for
/// `amdhip64_7.dll`.
pub fn abi_number(file_name: &str) -> Option<u32> {
    let Some(stem) = dll_stem(file_name) else {
        let (_, version) = file_name.split_once(".so.")?;
        return version.split('.').next()?.parse().ok();
    };

    let last_number = stem.rsplit(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?;
    // The 64 of `amdhip64.dll` means "64-bit", and is no version.
    last_number.parse().ok().filter(|number| *number != 64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_abi_number_and_ignores_the_bit_width() {
        let names =
            ["libsycl.so.8.0.0", "sycl9.dll", "mkl_rt.2.dll", "amdhip64_7.dll", "amdhip64.dll", "libimf.so"];
        assert_eq!(names.map(abi_number), [Some(8), Some(9), Some(2), Some(7), None, None]);
    }
}
