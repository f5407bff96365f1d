//! All the layers of one project, and the ways to find an option's value in them.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Env};
use gpuwheel_model::{Result, text};
use serde::de::DeserializeOwned;

use crate::{
    catalog::{self, OptionInfo},
    file::ConfigFile,
    layer::Layer,
    options::Options,
    sections,
    values::{Location, UserPath},
};

/// A value, and where it came from in the user's terms.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting<T> {
    pub value: T,
    pub origin: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Layers {
    /// From the strongest to the weakest.
    pub(crate) layers: Vec<Layer>,
    /// Each table such as `[matrix]`, with the path of the strongest file that has it.
    sections: BTreeMap<String, (toml::Value, Utf8PathBuf)>,
    pub(crate) warnings: Vec<String>,
    pub(crate) cwd: Utf8PathBuf,
    pub(crate) default_cache_dir: Option<Utf8PathBuf>,
    home: Option<Utf8PathBuf>,
}

impl Layers {
    /// `top_layers` are the strongest, then the variables of `options_read_from_env`, and then `files`.
    pub(crate) fn gather<'a>(
        top_layers: &[Layer],
        options_read_from_env: impl IntoIterator<Item = &'a OptionInfo>,
        variables: &Env,
        files: &[ConfigFile],
        cwd: &Utf8Path,
    ) -> Result<Self> {
        let mut layers = top_layers.to_vec();
        layers.push(Layer::from_variables(options_read_from_env, variables, cwd)?);
        let mut warnings = misspelt_variables(variables);
        let mut sections = BTreeMap::new();
        for file in files {
            let contents = file.parse()?;
            layers.push(contents.layer);
            warnings.extend(contents.warnings);
            for (name, table) in contents.sections {
                sections.entry(name).or_insert_with(|| (table, file.path.clone()));
            }
        }
        Ok(Self {
            layers,
            sections,
            warnings,
            cwd: cwd.to_owned(),
            default_cache_dir: Cache::default_root(variables),
            home: variables.home().map(Utf8Path::to_owned),
        })
    }

    /// The value in the strongest layer that has one, and that layer.
    pub(crate) fn find<T>(&self, field: fn(&Options) -> &Option<T>) -> Option<(&T, &Layer)> {
        self.layers.iter().find_map(|layer| Some((field(&layer.options).as_ref()?, layer)))
    }

    pub(crate) fn value<T: Clone>(&self, field: fn(&Options) -> &Option<T>) -> Option<T> {
        self.find(field).map(|(value, _)| value.clone())
    }

    /// A switch is off unless a layer turns it on.
    pub(crate) fn switch(&self, field: fn(&Options) -> &Option<bool>) -> bool {
        self.value(field).unwrap_or(false)
    }

    /// The strongest layer's list, which replaces those of the others.
    pub(crate) fn list<T: Clone>(&self, field: fn(&Options) -> &Option<Vec<T>>) -> Vec<T> {
        self.value(field).unwrap_or_default()
    }

    /// The option `name`, converted by `convert`, with its origin.
    pub(crate) fn setting<T, U>(
        &self,
        name: &str,
        field: fn(&Options) -> &Option<T>,
        convert: impl FnOnce(&T, &Layer) -> U,
    ) -> Option<Setting<U>> {
        let (value, layer) = self.find(field)?;
        Some(Setting { value: convert(value, layer), origin: layer.origin_of(name) })
    }

    pub(crate) fn path(&self, field: fn(&Options) -> &Option<UserPath>) -> Option<Utf8PathBuf> {
        self.find(field).map(|(path, layer)| self.absolute(path, layer))
    }

    pub(crate) fn absolute(&self, path: &UserPath, layer: &Layer) -> Utf8PathBuf {
        layer.absolute(path, self.home.as_deref())
    }

    /// A URL, or an absolute path.
    pub(crate) fn address(&self, location: &Location, layer: &Layer) -> String {
        match location {
            Location::Url(url) => url.clone(),
            Location::Folder(path) => self.absolute(path, layer).into_string(),
        }
    }

    /// The table of this name, such as `matrix`, from the strongest file that has it.
    pub(crate) fn section<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        match self.sections.get(name) {
            Some((table, path)) => sections::read(name, table, path).map(Some),
            None => Ok(None),
        }
    }
}

/// A warning for each variable whose name is nearly that of an option.
fn misspelt_variables(variables: &Env) -> Vec<String> {
    let known: Vec<_> = catalog::all().iter().map(OptionInfo::variable).collect();
    let mut warnings = Vec::new();
    for (name, _) in variables.iter() {
        if !name.starts_with("GPUWHEEL_") || known.iter().any(|variable| variable == name) {
            continue;
        }
        let hint = text::did_you_mean(name, known.iter().map(String::as_str));
        if !hint.is_empty() {
            warnings.push(format!("{name} is ignored{hint}"));
        }
    }
    warnings
}
