//! The phrases of `data/patterns.toml`.

use std::sync::LazyLock;

use gpuwheel_model::{Cause, built_in};
use serde::Deserialize;

pub(crate) static PATTERNS: LazyLock<Patterns> =
    LazyLock::new(|| built_in(include_str!("../data/patterns.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Patterns {
    pub(crate) errors: Vec<String>,
    pub(crate) generic: Vec<String>,
    pub(crate) death: DeathPhrases,
    pub(crate) rule: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct DeathPhrases {
    pub(crate) killed: Vec<String>,
    pub(crate) exhausted: Vec<String>,
    pub(crate) about_source: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    pub(crate) cause: Cause,
    phrases: Vec<String>,
    pub(crate) remedy: String,
}

impl Rule {
    /// What the first matching phrase's `{}` stands for, or "" if it has none.
    pub(crate) fn find_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.phrases.iter().find_map(|phrase| match phrase.split_once("{}") {
            None => text.contains(phrase).then_some(""),
            Some((before, after)) => {
                let mut names = text.split(before).skip(1).filter_map(|rest| Some(rest.split_once(after)?.0));
                names.find(|name| !name.contains(' '))
            }
        })
    }
}
