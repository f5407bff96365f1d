//! A description of each option, for code that treats them all alike. It is read from the schema that
//! [`Options`] derives, so it cannot disagree with that struct.

use std::sync::LazyLock;

use gpuwheel_model::text;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::options::Options;

pub struct OptionInfo {
    /// The name of its flag and its key, such as `job-memory`.
    pub name: String,
    /// Whether it is about the user's machine, so that a downloaded project may not set it.
    pub is_machine_only: bool,
    /// The words that its value is usually one of. It may accept other spellings too.
    pub suggested_values: Vec<String>,
    pub(crate) arity: Arity,
    pub(crate) split: Option<Split>,
    /// Completes the remedy "Give ...".
    pub(crate) what_to_give: String,
    /// Its JSON schema, with only the standard keywords.
    pub(crate) schema: Value,
}

/// How many values an option takes in one layer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arity {
    /// One value, which is true or false.
    Switch,
    One,
    /// Any number, which are joined with `;` and parsed as one.
    Joined,
    /// Any number, each of which is parsed by itself.
    List,
}

/// How one environment variable holds several values.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Split {
    /// `KEY=VALUE` words, quoted as in a shell. In a file, such an option may also be a table.
    Pairs,
    /// Paths, separated as in PATH.
    Paths,
    /// Words separated by spaces.
    Words,
}

static CATALOG: LazyLock<Vec<OptionInfo>> = LazyLock::new(|| {
    let generator =
        SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let schema = generator.into_root_schema_for::<Options>().to_value();
    let properties = schema["properties"].as_object().expect("a struct's schema has properties");
    properties.iter().map(|(name, schema)| OptionInfo::from_schema(name, schema.clone())).collect()
});

/// Every option, in the order of their names.
pub fn all() -> &'static [OptionInfo] {
    &CATALOG
}

pub fn find(name: &str) -> Option<&'static OptionInfo> {
    all().iter().find(|option| option.name == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().iter().map(|option| option.name.as_str())
}

/// A clause that names the word that `value` was probably meant to be, or nothing.
pub fn spelling_hint(value: &str, words: &[&str]) -> String {
    let value = value.trim().to_lowercase();
    if words.contains(&value.as_str()) {
        return String::new();
    }
    text::did_you_mean(&value, words.iter().copied())
}

impl OptionInfo {
    /// The environment variable that sets it, such as `GPUWHEEL_JOB_MEMORY`.
    pub(crate) fn variable(&self) -> String {
        format!("GPUWHEEL_{}", self.name.to_uppercase().replace('-', "_"))
    }

    fn from_schema(name: &str, mut schema: Value) -> Self {
        remove_null(&mut schema);
        let keywords = schema.as_object_mut().expect("an option's schema is an object");
        let what_to_give = keywords.remove("x-give").unwrap_or(json!("true or false"));
        let is_machine_only = keywords.remove("x-machine-only").is_some();
        let split =
            keywords.remove("x-split").map(|split| Split::deserialize(split).expect("unknown x-split"));
        // The examples of an option that also takes numbers show only its form, and are no list of words.
        let takes_only_text = keywords.get("type") == Some(&json!("string"));
        let words = if takes_only_text { keywords.get("examples") } else { keywords.get("enum") };
        let suggested_values = words.and_then(|words| Vec::deserialize(words).ok()).unwrap_or_default();

        let arity = match schema["type"].as_str() {
            Some("boolean") => Arity::Switch,
            Some("array") => Arity::List,
            // Types such as `Archs` accept "one value or an array", which their schemas say with `anyOf`.
            _ if schema["anyOf"].is_array() => Arity::Joined,
            _ => Arity::One,
        };
        Self {
            name: name.to_owned(),
            is_machine_only,
            suggested_values,
            arity,
            split,
            what_to_give: what_to_give.as_str().unwrap_or_default().to_owned(),
            schema,
        }
    }
}

/// schemars allows `null` for an `Option`, but TOML has no such value.
fn remove_null(schema: &mut Value) {
    let nulls = [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({ "type": "null" }))];
    for (keyword, null) in nulls {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| *choice != null);
        }
    }
    if let Some([only_type]) = schema["type"].as_array().map(Vec::as_slice) {
        schema["type"] = only_type.clone();
    }
    // An optional `anyOf` comes wrapped in another one.
    if let Some([only_choice]) = schema["anyOf"].as_array().map(Vec::as_slice) {
        schema["anyOf"] = only_choice["anyOf"].clone();
    }
}
