//! Turns a TOML value into the words that would follow its option's flag, so that both are parsed alike.

use gpuwheel_model::ParseError;
use toml::Value;

use crate::catalog::{OptionInfo, Split};

/// `option` is `None` for a value in a table such as `[matrix]`, which belongs to no option.
pub(crate) fn raw_values_of(value: &Value, option: Option<&OptionInfo>) -> Result<Vec<String>, ParseError> {
    let name = option.map_or("", |option| &option.name);
    let takes_pairs = option.is_some_and(|option| option.split == Some(Split::Pairs));
    match value {
        Value::String(text) => Ok(vec![text.clone()]),
        // TOML reads Python's 3.10 as 3.1. Architectures are safe, because none has a two-digit minor number.
        Value::Float(_) if name != "arch" => {
            Err(ParseError::new("a number with a decimal point needs quotes"))
        }
        // `version = 1` is more likely meant for the file's format than for the wheel.
        Value::Integer(_) if name == "version" => Err(ParseError::new(
            "the wheel's version needs quotes; the version of this file's format is `schema`",
        )),
        // TOML reads 2_28 as 228.
        Value::Integer(number @ 200..300) if name == "manylinux" => Ok(vec![format!("2_{}", number - 200)]),
        Value::Array(items) => {
            let mut words = Vec::new();
            for item in items {
                words.extend(raw_values_of(item, option)?);
            }
            Ok(words)
        }
        Value::Table(table) if takes_pairs => {
            let mut pairs = Vec::new();
            for (key, value) in table {
                // An unquoted `cmake.verbose = true` is a nested table.
                let separator = if value.is_table() { '.' } else { '=' };
                for rest in raw_values_of(value, option)? {
                    pairs.push(format!("{key}{separator}{rest}"));
                }
            }
            Ok(pairs)
        }
        Value::Table(_) => Err(ParseError::new("a table is not expected here")),
        scalar => Ok(vec![scalar.to_string()]),
    }
}
