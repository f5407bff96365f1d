use std::fmt;

use serde::{Deserialize, Serialize};

/// How a toolkit or compiler came to be a candidate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FoundBy {
    #[serde(rename = "--toolkit")]
    Option,
    #[serde(rename = "PATH")]
    Path,
    Conda,
    Pip,
    Distribution,
    #[serde(rename = "standard folder")]
    StandardFolder,
    Provisioned,
    #[serde(untagged)]
    Variable(String),
}

impl FoundBy {
    pub fn is_variable(&self, name: &str) -> bool {
        matches!(self, Self::Variable(own) if own == name)
    }
}

impl fmt::Display for FoundBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // To serde, a formatter is a place to write a name.
        self.serialize(f)
    }
}
