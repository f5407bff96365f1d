//! Reads `gpuwheel.toml` and the `[tool.gpuwheel]` table of `pyproject.toml`.

use std::{collections::BTreeMap, fmt::Display};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{list_dir, read_toml_or_empty};
use gpuwheel_model::{Cause, Failure, Result, text};
use toml::{Table, Value};

use crate::{
    catalog,
    layer::{Layer, Origin, RawValues},
    section_keys::SECTIONS,
    toml_values::raw_values_of,
};

pub struct ConfigFile {
    pub path: Utf8PathBuf,
    pub document: Table,
    /// Whether it came with a downloaded project. Options about the user's machine, such as `python`, are then ignored.
    pub is_downloaded: bool,
}

/// What one file says.
pub(crate) struct FileContents {
    pub(crate) layer: Layer,
    /// Its tables, such as `[matrix]`, by name.
    pub(crate) sections: BTreeMap<String, Value>,
    pub(crate) warnings: Vec<String>,
}

impl ConfigFile {
    pub const NAME: &str = "gpuwheel.toml";
    /// The version of the file's format, which is the value of its `schema` key.
    pub const SCHEMA: i64 = 1;

    /// Reads the files in a folder of the user's, from the strongest to the weakest.
    pub fn read_all(dir: &Utf8Path) -> Result<Vec<Self>> {
        let mut paths = Self::paths_in(dir);
        paths.push(dir.join("pyproject.toml"));
        let read =
            |path: Utf8PathBuf| Ok(Self { document: read_toml_or_empty(&path)?, path, is_downloaded: false });
        paths.into_iter().map(read).collect()
    }

    /// Reads the files of a downloaded project, from the strongest to the weakest.
    pub fn read_downloaded(dir: &Utf8Path) -> Result<Vec<Self>> {
        let files = Self::read_all(dir)?;
        Ok(files.into_iter().map(|file| Self { is_downloaded: true, ..file }).collect())
    }

    /// The files in `dir` that are named `gpuwheel.toml`, in any letter case.
    pub fn paths_in(dir: &Utf8Path) -> Vec<Utf8PathBuf> {
        let mut paths = list_dir(dir);
        paths.retain(|path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(Self::NAME)));
        paths
    }

    /// Whether it has a `[tool.gpuwheel]` table, even an empty one.
    pub fn has_tool_table(&self) -> bool {
        !self.tool_tables().is_empty()
    }

    pub(crate) fn parse(&self) -> Result<FileContents> {
        let mut raw_values = RawValues::new();
        let mut spelling_by_name = BTreeMap::new();
        let mut sections = BTreeMap::new();
        let mut warnings = Vec::new();

        for (key, value) in self.entries()? {
            let name = canonical_name(key);
            if name == "schema" {
                self.check_schema(value)?;
                continue;
            }
            if SECTIONS.iter().any(|section| section.name == name) {
                sections.entry(name).or_insert_with(|| value.clone());
                continue;
            }
            let Some(option) = catalog::find(&name) else {
                return Err(self.unknown_key(key, &name));
            };
            if spelling_by_name.insert(name.clone(), key.clone()).is_some() {
                return Err(self.invalid_file(format!("`{name}` is given twice"), "Keep one of them."));
            }
            if self.is_downloaded && option.is_machine_only {
                warnings.push(format!("`{key}` in a downloaded project's configuration is ignored"));
                continue;
            }
            let invalid_value = |problem| self.origin(&spelling_by_name).invalid_value(option, problem);
            raw_values.insert(name, raw_values_of(value, Some(option)).map_err(invalid_value)?);
        }

        let base_dir = self.path.parent().unwrap_or(&self.path);
        Ok(FileContents {
            layer: Layer::parse(&raw_values, self.origin(&spelling_by_name), base_dir)?,
            sections,
            warnings,
        })
    }

    fn origin(&self, spelling_by_name: &BTreeMap<String, String>) -> Origin {
        Origin::File { path: self.path.clone(), spelling_by_name: spelling_by_name.clone() }
    }

    /// The values of `tool.gpuwheel`, in any letter case.
    fn tool_tables(&self) -> Vec<&Value> {
        let Some(Value::Table(tools)) = self.document.get("tool") else { return Vec::new() };
        let ours = tools.iter().filter(|(name, _)| name.eq_ignore_ascii_case("gpuwheel"));
        ours.map(|(_, table)| table).collect()
    }

    /// The keys of `[tool.gpuwheel]`. For `gpuwheel.toml`, into which people also paste that table,
    /// the top-level keys are included too.
    fn entries(&self) -> Result<Vec<(&String, &Value)>> {
        let mut entries = Vec::new();
        for table in self.tool_tables() {
            let Value::Table(table) = table else {
                return Err(self.invalid_file(
                    "`tool.gpuwheel` is not a table",
                    "Write [tool.gpuwheel] above the keys.",
                ));
            };
            entries.extend(table);
        }
        if self.path.file_name() != Some("pyproject.toml") {
            let has_read_tool_table = !entries.is_empty();
            for (key, value) in &self.document {
                let is_already_read = key == "tool" && has_read_tool_table;
                if !is_already_read {
                    entries.push((key, value));
                }
            }
        }
        Ok(entries)
    }

    fn check_schema(&self, value: &Value) -> Result<()> {
        let version = value.as_integer().or_else(|| value.as_str()?.parse().ok());
        if version == Some(Self::SCHEMA) {
            return Ok(());
        }
        Err(self.invalid_file(
            format!("schema {value} is not one that this version reads"),
            format!("Upgrade gpuwheel, or write `schema = {}`.", Self::SCHEMA),
        ))
    }

    fn unknown_key(&self, key: &str, normalised: &str) -> Failure {
        let names: Vec<_> = catalog::names().chain(SECTIONS.iter().map(|section| section.name)).collect();
        let hint = text::did_you_mean(normalised, names.iter().copied().chain(["schema"]));
        self.invalid_file(format!("unknown key `{key}`{hint}"), format!("The keys are {}.", names.join(", ")))
    }

    fn invalid_file(&self, problem: impl Display, remedy: impl Into<String>) -> Failure {
        Failure::new(Cause::BadConfig, format!("{}: {problem}", self.path), remedy)
    }
}

/// Keys may be in any letter case, with `_` for `-`. pip's spelling `config-settings` is accepted too.
fn canonical_name(key: &str) -> String {
    key.to_lowercase().replace('_', "-").replace("config-settings", "config-setting")
}
