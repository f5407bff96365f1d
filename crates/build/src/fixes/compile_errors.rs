//! Fixes for the small gaps between old sources and a newer compiler: a header that no longer comes in by itself,
//! a C++ standard that is too old, and a new warning that `-Werror` makes fatal.

use std::{collections::BTreeMap, sync::LazyLock};

use gpuwheel_model::{Change, CompileFix, parse_embedded_toml};
use serde::Deserialize;

use super::candidate::{Candidate, FailedAttempt};

/// How gcc, clang, nvcc and MSVC say that they do not know a name.
const UNDECLARED_PHRASES: [&str; 12] = [
    "was not declared",
    "has not been declared",
    "undeclared",
    "is undefined",
    "does not name a",
    "unknown type name",
    "not a member of",
    "has no member",
    "no member named",
    "no template named",
    "incomplete type",
    "undefined template",
];

/// The contents of `data/compile-fixes.toml`, which describes the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Table {
    newer_warnings: Vec<String>,
    serious_warnings: Vec<String>,
    names_from_cxx17: Vec<String>,
    headers: BTreeMap<String, String>,
}

static TABLE: LazyLock<Table> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/compile-fixes.toml")));

pub(super) fn candidates(attempt: &FailedAttempt) -> Vec<Candidate> {
    if !attempt.is_compile_error() {
        return Vec::new();
    }
    let text = attempt.text();
    let mut fixes = Vec::new();
    if let Some(warning) = fatal_warning(&text).filter(|warning| is_new_warning(attempt, warning)) {
        fixes.push(CompileFix::AllowWarning(warning.to_owned()));
    }
    for name in undeclared_names(&text) {
        if TABLE.names_from_cxx17.contains(&name) {
            fixes.push(CompileFix::Standard(17));
        }
        fixes.extend(header_of(&name).map(|header| CompileFix::Include(header.to_owned())));
    }
    fixes.into_iter().map(|fix| Candidate::cure([Change::Compile(fix)])).collect()
}

/// The name of the warning that `-Werror` has made an error.
fn fatal_warning(text: &str) -> Option<&str> {
    let Some((_, rest)) = text.split_once("[-Werror=").or_else(|| text.split_once("[-Werror,-W")) else {
        // nvcc gives its own warnings numbers.
        let is_deprecation = text.contains("error #") && text.contains("deprecated");
        return is_deprecation.then_some("deprecated-declarations");
    };
    rest.split([']', '='])
        .next()
        .filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-+".contains(c)))
}

/// Whether the project's author probably never saw this warning.
///
/// A published project compiled cleanly for its author, so any warning is new. In a folder that someone is working on,
/// `-Werror` may have just done its job, so there only the warnings of recent compilers count. If the folder has
/// uncommitted changes, those are the likely cause of any warning but a deprecation.
fn is_new_warning(attempt: &FailedAttempt, warning: &str) -> bool {
    let is_listed = |list: &[String]| list.iter().any(|listed| listed == warning);
    if attempt.workspace.is_published() {
        return !is_listed(&TABLE.serious_warnings);
    }
    is_listed(&TABLE.newer_warnings)
        && (warning.starts_with("deprecated") || !attempt.workspace.has_uncommitted_changes())
}

/// The names that the error may say are not declared, such as `uint32_t` and `std::numeric_limits`.
pub(super) fn undeclared_names(text: &str) -> Vec<String> {
    let is_about_a_name = |line: &&str| UNDECLARED_PHRASES.iter().any(|phrase| line.contains(phrase));
    let Some(line) = text.lines().find(is_about_a_name) else { return Vec::new() };
    // What follows `did you mean` is a name that the compiler does know.
    let line = line.split("did you mean").next().unwrap_or(line);

    // Templates and declarations are quoted whole, as in `std::array<int, 3> sizes`.
    let quoted = line.split('\'').skip(1).step_by(2);
    let names: Vec<_> = quoted
        .flat_map(|text| text.split('<').next().unwrap_or(text).split_whitespace())
        .map(|name| name.trim_start_matches("::"))
        .collect();

    // The namespace may be quoted apart from the name, and Thrust puts its version inside its own.
    let namespace_of = |name: &str| name.split("::").next().map(str::to_owned);
    let is_namespace =
        |name: &String| ["std", "thrust", "cub", "at", "c10", "torch"].contains(&name.as_str());
    let namespace = names.iter().filter_map(|name| namespace_of(name)).find(is_namespace);
    let last_parts = names.iter().filter_map(|name| name.rsplit("::").next());
    last_parts
        .map(|name| namespace.as_ref().map_or_else(|| name.to_owned(), |space| format!("{space}::{name}")))
        .collect()
}

/// A name of the standard library may be written with or without `std::`.
fn header_of(name: &str) -> Option<&'static str> {
    let header_with = |wanted: &str| {
        let mut headers = TABLE.headers.iter();
        headers
            .find(|(_, names)| names.split_whitespace().any(|known| known == wanted))
            .map(|(header, _)| header.as_str())
    };
    header_with(name).or_else(|| header_with(&format!("std::{name}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_wording_leads_to_the_header() {
        for (error, header) in [
            ("a.cpp:3:1: error: 'uint32_t' does not name a type", Some("stdint.h")),
            (
                "a.cpp:3:1: error: 'uint8_t' in namespace 'std' does not name a type; did you mean 'wint_t'?",
                Some("cstdint"),
            ),
            ("a.cpp:3:1: error: 'std::uint64_t' has not been declared", Some("cstdint")),
            ("a.cpp:3:9: error: 'numeric_limits' is not a member of 'std'", Some("limits")),
            (
                "a.cpp:3:9: error: variable 'std::array<int, 3> sizes' has initializer but incomplete type",
                Some("array"),
            ),
            ("a.cpp:3:9: error: no member named 'runtime_error' in namespace 'std'", Some("stdexcept")),
            ("a.cpp(3): error C2039: 'function': is not a member of 'std'", Some("functional")),
            ("a.cu(3): error: identifier 'FLT_MAX' is undefined", Some("float.h")),
            ("a.cu(3): error: namespace 'thrust' has no member 'sort'", Some("thrust/sort.h")),
            ("a.cpp:3:9: error: 'srot' is not a member of 'std'; did you mean 'sort'?", None),
            ("a.cpp:3:9: error: no matching function for call to 'sort'", None),
        ] {
            assert_eq!(undeclared_names(error).iter().find_map(|name| header_of(name)), header, "{error}");
        }
    }

    #[test]
    fn the_warning_behind_an_error_is_found() {
        assert_eq!(
            fatal_warning("error: 'p' used after 'free' [-Werror=use-after-free]"),
            Some("use-after-free")
        );
        assert_eq!(fatal_warning("error: overflow [-Werror=stringop-overflow=]"), Some("stringop-overflow"));
        assert_eq!(
            fatal_warning("error: unused [-Werror,-Wunused-but-set-variable]"),
            Some("unused-but-set-variable")
        );
        assert_eq!(fatal_warning("error: expected ';'"), None);
    }
}
