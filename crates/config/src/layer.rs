//! The options from one place, such as the command line or one file.

use std::{collections::BTreeMap, fmt::Display, path::is_separator};

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use gpuwheel_host::Env;
use gpuwheel_model::{Cause, Failure, ParseError, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    catalog::{self, Arity, OptionInfo, Split},
    options::Options,
    values::{UserPath, parse_boolean},
};

/// Each option's name, with its values as the user typed them.
pub type RawValues = BTreeMap<String, Vec<String>>;

#[derive(Clone, Debug)]
pub struct Layer {
    pub options: Options,
    origin: Origin,
    /// The folder that this layer's relative paths start from.
    base_dir: Utf8PathBuf,
    /// The names of the options that the user gave in this layer.
    names: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Flags,
    Variables,
    /// `spelling_by_name` has each option's key as the file spells it.
    File {
        path: Utf8PathBuf,
        spelling_by_name: BTreeMap<String, String>,
    },
    /// gpuwheel chose the values, from the source that this text names.
    Derived(String),
}

impl Layer {
    /// Options that gpuwheel chose. `source` names their origin for the user, as in "gpuwheel.lock".
    /// Their paths must be absolute.
    pub fn derived(source: &str, options: Options) -> Self {
        let origin = Origin::Derived(source.to_owned());
        Self { options, origin, base_dir: Utf8PathBuf::new(), names: Vec::new() }
    }

    pub fn from_flags(flags: &RawValues, cwd: &Utf8Path) -> Result<Self> {
        Self::parse(flags, Origin::Flags, cwd)
    }

    /// Reads the variable of each of `options`.
    pub(crate) fn from_variables<'a>(
        options: impl IntoIterator<Item = &'a OptionInfo>,
        variables: &Env,
        cwd: &Utf8Path,
    ) -> Result<Self> {
        let mut words = RawValues::new();
        for option in options {
            let Some(text) = variables.get(&option.variable()) else { continue };
            let values = split_variable(text, option.split, variables);
            if !values.is_empty() {
                words.insert(option.name.clone(), values);
            }
        }
        Self::parse(&words, Origin::Variables, cwd)
    }

    /// Flags, variables and files all come through here, so a wrong value gets the same message from each.
    pub(crate) fn parse(words: &RawValues, origin: Origin, base_dir: &Utf8Path) -> Result<Self> {
        let mut values = Map::new();
        for option in catalog::all() {
            let Some(words) = words.get(&option.name) else { continue };
            let value = checked_value(option, words)
                .map_err(|problem| origin.invalid_value_with_hint(option, words, problem))?;
            values.insert(option.name.clone(), value);
        }
        let names = values.keys().cloned().collect();
        let options = Options::deserialize(Value::Object(values))?;
        Ok(Self { options, origin, base_dir: base_dir.to_owned(), names })
    }

    /// Whether the user gave the option of this name in this layer.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.iter().any(|given| given == name)
    }

    /// Where the option of this name came from, in the user's terms.
    pub(crate) fn origin_of(&self, name: &str) -> String {
        self.origin.describe(option_named(name))
    }

    /// The failure for an option whose values are valid one by one, but not together.
    pub(crate) fn refuse(&self, name: &str, problem: impl Display) -> Failure {
        self.origin.invalid_value(option_named(name), problem)
    }

    pub(crate) fn absolute(&self, UserPath(path): &UserPath, home: Option<&Utf8Path>) -> Utf8PathBuf {
        let below_home = path.as_str().strip_prefix('~').and_then(|rest| rest.strip_prefix(is_separator));
        let absolute = match (home, below_home) {
            (Some(home), Some(rest)) => home.join(rest),
            _ => self.base_dir.join(path),
        };
        absolute.components().filter(|component| *component != Utf8Component::CurDir).collect()
    }
}

impl Origin {
    fn describe(&self, option: &OptionInfo) -> String {
        match self {
            Self::Flags => format!("--{}", option.name),
            Self::Variables => option.variable(),
            Self::File { path, spelling_by_name } => {
                format!("`{}` in {path}", spelling_by_name.get(&option.name).unwrap_or(&option.name))
            }
            Self::Derived(source) => source.clone(),
        }
    }

    pub(crate) fn invalid_value(&self, option: &OptionInfo, problem: impl Display) -> Failure {
        let cause = if matches!(self, Self::Flags) { Cause::BadUsage } else { Cause::BadConfig };
        let message = format!("{}: {problem}", self.describe(option));
        Failure::new(cause, message, format!("Give {}.", option.what_to_give))
    }

    /// Also suggests the right spelling, if `words` is one value that is nearly a valid one.
    fn invalid_value_with_hint(&self, option: &OptionInfo, words: &[String], problem: ParseError) -> Failure {
        let mut failure = self.invalid_value(option, problem);
        if let [word] = words
            && !failure.message.contains("did you mean")
        {
            let suggested_values = match option.arity {
                Arity::Switch => vec!["true", "false"],
                _ => option.suggested_values.iter().map(String::as_str).collect(),
            };
            failure.message += &catalog::spelling_hint(word, &suggested_values);
        }
        failure
    }
}

fn option_named(name: &str) -> &'static OptionInfo {
    catalog::find(name).expect("only the names of options are asked for")
}

fn split_variable(text: &str, split: Option<Split>, variables: &Env) -> Vec<String> {
    match split {
        None => vec![text.to_owned()],
        Some(Split::Pairs) => shlex::split(text).unwrap_or_else(|| vec![text.to_owned()]),
        Some(Split::Paths) => {
            let paths = text.split(variables.os().list_separator());
            paths.filter(|path| !path.is_empty()).map(str::to_owned).collect()
        }
        Some(Split::Words) => text.split_whitespace().map(str::to_owned).collect(),
    }
}

/// One option's words in the form that its field is deserialised from.
fn checked_value(option: &OptionInfo, words: &[String]) -> Result<Value, ParseError> {
    let value = match (option.arity, words) {
        (Arity::List, _) => json!(words),
        (Arity::Joined, _) => json!(words.join(";").trim()),
        (Arity::One, [word]) => json!(word.trim()),
        (Arity::Switch, [word]) => json!(parse_boolean(word.trim())?),
        (Arity::One | Arity::Switch, _) => return Err(ParseError::new("it takes one value")),
    };
    // serde's errors do not name their field, so each option is first tried by itself.
    Options::deserialize(json!({ &option.name: value })).map_err(ParseError::new)?;
    Ok(value)
}
