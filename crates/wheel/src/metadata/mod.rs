//! Edits METADATA to give a wheel a new name, a new version or new requirements.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use gpuwheel_model::{Renaming, Requirement, renaming, text};
use pep440_rs::{Operator, Version, VersionSpecifier};

use crate::headers::Headers;

/// Longer than any real name, version or requirement. The limit matters because each is copied several times.
const MAX_VALUE_BYTES: usize = 64 * 1024;
/// The version of the metadata format that introduced `Requires-Dist`.
const FIRST_FORMAT_WITH_REQUIREMENTS: &str = "1.2";

/// The result of [`rename`].
pub(crate) struct RenamedMetadata {
    /// The new METADATA file.
    pub(crate) content: Vec<u8>,
    /// The previous name, normalised.
    pub(crate) old_name: String,
    /// The new name, as METADATA now spells it.
    pub(crate) name: String,
    pub(crate) version: Version,
    /// The dependencies that were to be renamed, but that the wheel does not require.
    pub(crate) unmatched_dependencies: BTreeSet<String>,
}

/// Applies `changes` to the METADATA file `content`.
/// `file_name_version` is the version in the wheel's file name.
pub(crate) fn rename(
    content: &[u8],
    file_name_version: Option<Version>,
    changes: &Renaming,
) -> Result<RenamedMetadata> {
    let headers = Headers::new(content);
    let stated_name = single_value(&headers, "Name")?;
    let stated_version = single_value(&headers, "Version")?;

    let name = renaming::parse_name(changes.name.as_deref().unwrap_or(stated_name))
        .map_err(|problem| anyhow!("{problem}, so it needs --name"))?;
    let old_version = renaming::parse_version(stated_version)
        .map(|stated| with_local_from_file_name(stated, file_name_version));
    let mut version = match &changes.version {
        Some(version) => version.clone(),
        None => old_version.clone().map_err(|problem| anyhow!("{problem}, so it needs --version"))?,
    };
    if let Some(local) = &changes.local {
        version = version.without_local().with_local(local.clone());
    }

    let old_name = text::normalize_name(stated_name);
    let mut renamer = RequirementRenamer {
        old_name: &old_name,
        new_name: changes.name.as_deref(),
        old_version: old_version.as_ref().ok(),
        new_version: &version,
        dependency_names: &changes.dependencies,
        unmatched_dependencies: changes.dependencies.keys().cloned().collect(),
    };
    let content = headers.replace_values(|header| {
        if header.is_named("Name") {
            Ok(Some(name.clone()))
        } else if header.is_named("Version") {
            Ok(Some(version.to_string()))
        } else if header.is_named("Requires-Dist") {
            Ok(renamer.rename(check_length(header.value()?)?))
        } else {
            Ok(None)
        }
    })?;

    let unmatched_dependencies = renamer.unmatched_dependencies;
    Ok(RenamedMetadata { content, old_name, name, version, unmatched_dependencies })
}

/// Projects such as flash-attn put a local version, like `+cu12`, in the file name but not in METADATA.
fn with_local_from_file_name(stated_version: Version, file_name_version: Option<Version>) -> Version {
    match file_name_version {
        Some(version) if version.clone().without_local() == stated_version => version,
        _ => stated_version,
    }
}

/// Adds `new_requirements` to the METADATA file `content`.
///
/// Each replaces the existing requirements on the same package, except those that belong to an extra.
pub(crate) fn add_requirements(content: &[u8], new_requirements: &BTreeSet<Requirement>) -> Result<Vec<u8>> {
    if new_requirements.is_empty() {
        return Ok(content.to_vec());
    }

    let headers = Headers::new(content);
    let mut requirements = Vec::new();
    for old in headers.values("Requires-Dist") {
        let old = Requirement::new(old?);
        let is_replaced =
            !old.is_for_an_extra() && new_requirements.iter().any(|new| new.name() == old.name());
        if !is_replaced {
            requirements.push(old.to_string());
        }
    }
    requirements.extend(new_requirements.iter().map(Requirement::to_string));
    let content = headers.replace_all("Requires-Dist", &requirements);

    Headers::new(&content).replace_values(|header| {
        // The only older formats are 1.0 and 1.1, so comparing the text is enough.
        let is_format_too_old = header.is_named("Metadata-Version")
            && header.value().is_ok_and(|version| version < FIRST_FORMAT_WITH_REQUIREMENTS);
        Ok(if is_format_too_old { Some(FIRST_FORMAT_WITH_REQUIREMENTS.to_owned()) } else { None })
    })
}

/// The value of a header that must occur exactly once.
fn single_value<'a>(headers: &Headers<'a>, name: &str) -> Result<&'a str> {
    let mut values = headers.values(name);
    let value = values.next().with_context(|| format!("it has no {name} header"))??;
    ensure!(values.next().is_none(), "it has more than one {name}");
    check_length(value)
}

fn check_length(value: &str) -> Result<&str> {
    ensure!(value.len() <= MAX_VALUE_BYTES, "a header is longer than {MAX_VALUE_BYTES} bytes");
    Ok(value)
}

/// Updates `Requires-Dist` values for renamed dependencies, and for the wheel's own new name and version.
///
/// A wheel can require itself. For example, its extra `all` may require `own-name[a,b]==1.0`.
struct RequirementRenamer<'a> {
    /// The wheel's previous name, normalised.
    old_name: &'a str,
    /// `None` if the wheel keeps its name.
    new_name: Option<&'a str>,
    /// `None` if the previous version is invalid.
    old_version: Option<&'a Version>,
    new_version: &'a Version,
    /// The new name of each dependency to rename, by its normalised old name.
    dependency_names: &'a BTreeMap<String, String>,
    /// The keys of `dependency_names` that no requirement has matched so far.
    unmatched_dependencies: BTreeSet<String>,
}

impl RequirementRenamer<'_> {
    /// Returns the new requirement, or `None` if `requirement` is not affected.
    fn rename(&mut self, requirement: &str) -> Option<String> {
        let (name_as_written, after_name) =
            split_before(requirement, |character| !text::is_package_name_char(character));
        let required_name = text::normalize_name(name_as_written);
        let replacement_name = self.dependency_names.get(&required_name);
        self.unmatched_dependencies.remove(&required_name);

        // A requirement on the wheel itself follows the wheel, unless the user has redirected it elsewhere.
        let follows_wheel = required_name == self.old_name
            && replacement_name.is_none_or(|name| self.is_new_wheel_name(name));
        if !follows_wheel {
            return replacement_name.map(|name| format!("{name}{after_name}"));
        }

        let name = self.new_name.unwrap_or(name_as_written);
        let after_name = match self.old_version {
            Some(old_version) => update_version_clauses(after_name, old_version, self.new_version),
            None => after_name.to_owned(),
        };
        Some(format!("{name}{after_name}"))
    }

    fn is_new_wheel_name(&self, name: &str) -> bool {
        text::normalize_name(name) == text::normalize_name(self.new_name.unwrap_or(self.old_name))
    }
}

/// Applies [`update_version_clause`] to each clause in `after_name`, which is a requirement without its name.
fn update_version_clauses(after_name: &str, old_version: &Version, new_version: &Version) -> String {
    // `[a] (>=1,<2); marker` is split into `[a] (`, `>=1,<2` and `); marker`.
    let (before_clauses, rest) = split_before(after_name, |character| "<>=!~;@".contains(character));
    let (clauses, after_clauses) = split_before(rest, |character| ");@".contains(character));
    let clauses = clauses.split(',').map(|clause| update_version_clause(clause, old_version, new_version));
    format!("{before_clauses}{}{after_clauses}", text::join(clauses, ","))
}

/// Replaces a clause such as `<2` with a pin on `new_version`, if it allows
/// `old_version` but not the new one.
///
/// White space around the clause is kept.
fn update_version_clause(padded_clause: &str, old_version: &Version, new_version: &Version) -> String {
    let clause = padded_clause.trim();
    let Ok(specifier) = clause.parse::<VersionSpecifier>() else { return padded_clause.to_owned() };
    if !specifier.contains(old_version) || specifier.contains(new_version) {
        return padded_clause.to_owned();
    }

    // `==1.0` also matches `1.0+cu12`, so the pin has a local part only if the clause had one.
    // `===` matches only the exact text, and so needs the whole version.
    let pin = if *specifier.operator() == Operator::ExactEqual {
        format!("==={new_version}")
    } else if specifier.version().is_local() {
        format!("=={new_version}")
    } else {
        format!("=={}", new_version.clone().without_local())
    };
    padded_clause.replacen(clause, &pin, 1)
}

/// Splits `text` before the first character for which `is_delimiter` is true, or at its end.
fn split_before(text: &str, is_delimiter: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(is_delimiter).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests;
