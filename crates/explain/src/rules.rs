//! Loads `data/rules.toml`, which lists known error messages with their causes and remedies.

use std::sync::LazyLock;

use gpuwheel_model::{Cause, Change, parse_embedded_toml};
use serde::Deserialize;

use crate::{matcher::CaseMatching, phrase::PhraseList};

/// All rules, in the order of the file. When several fit a line, the first one is used.
pub(crate) static RULES: LazyLock<Vec<Rule>> =
    LazyLock::new(|| parse_embedded_toml::<RulesFile>(include_str!("../data/rules.toml")).rule);

/// A position in [`RULES`].
pub(crate) type RuleIndex = usize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesFile {
    rule: Vec<Rule>,
}

/// How to recognise one kind of error, and what to tell the user about it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Rule {
    /// The kind of failure. A rule without one still keeps later lines from being blamed.
    pub(crate) cause: Option<Cause>,
    /// The cause that replaces `cause` when gpuwheel ran the build.
    #[serde(rename = "own-cause")]
    pub(crate) gpuwheel_cause: Option<Cause>,
    /// The rule fits a line on which one of these starts.
    pub(crate) phrases: PhraseList,
    #[serde(default)]
    pub(crate) weight: Weight,
    /// The rule does not fit a line that also has one of these.
    #[serde(default, rename = "unless")]
    pub(crate) excluding_phrases: PhraseList,
    /// If there are any, one of these must start close to the match.
    #[serde(default, rename = "near")]
    pub(crate) nearby_phrases: PhraseList,
    /// If there are any, one of these must be on the same line or an earlier one.
    #[serde(default, rename = "after")]
    pub(crate) preceding_phrases: PhraseList,
    /// How many lines above the match the preceding phrase may be.
    #[serde(rename = "within")]
    pub(crate) max_preceding_lines: Option<u64>,
    /// Whether the log must come from a build, and not only from a program that was run.
    #[serde(default, rename = "in-build")]
    pub(crate) requires_build: bool,
    /// Whether the rule fits inside a warning too. See [`Self::counts_in_warning`].
    #[serde(default)]
    in_warning: bool,
    /// Whether lowercase letters in `phrases` match only themselves.
    #[serde(default)]
    exact_case: bool,
    /// Whether a hint is reported even though the log shows no failure.
    #[serde(default, rename = "needs-no-failure")]
    pub(crate) counts_without_failure: bool,
    /// Advice for the user.
    pub(crate) remedy: Option<String>,
    /// Advice that replaces `remedy` when gpuwheel ran the build.
    #[serde(rename = "own-remedy")]
    pub(crate) gpuwheel_remedy: Option<String>,
    /// The changes that are known to cure this error, with the likeliest first.
    #[serde(default)]
    pub(crate) cures: Vec<Change>,
}

impl Rule {
    /// Returns whether the rule also fits text that is marked as a warning.
    pub(crate) fn counts_in_warning(&self) -> bool {
        self.in_warning || self.weight == Weight::Hint
    }

    /// Returns whether the rule only recognises that a line is an error, and not which error it is.
    pub(crate) fn is_catch_all(&self) -> bool {
        self.remedy.is_none()
    }

    /// Returns whether the name that the rule's phrase captures is the name of something missing.
    pub(crate) fn captures_missing_name(&self) -> bool {
        matches!(self.cause, Some(Cause::MissingHeader | Cause::MissingLibrary | Cause::BuildIsolation))
    }

    pub(crate) fn case_matching(&self) -> CaseMatching {
        if self.exact_case { CaseMatching::Exact } else { CaseMatching::Smart }
    }
}

/// How strongly a match suggests that it made the build fail, from the weakest to the strongest.
/// A later error replaces an earlier one of lower weight.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Weight {
    /// The line may be only a warning. It counts if a failure has no other error.
    Hint,
    /// Builds often survive this message. It counts only shortly before a failure.
    Faint,
    /// The line is an error, but says little about the cause.
    Vague,
    /// The line is probably the cause.
    Likely,
    /// The line is the cause, unless the log shows that the build went on.
    #[default]
    Firm,
}
