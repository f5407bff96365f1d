//! Loads `data/signs.toml`. A *sign* is a phrase that shows the state of a build, such as progress,
//! success or failure, without naming a cause.

use std::{collections::BTreeMap, sync::LazyLock};

use gpuwheel_model::parse_embedded_toml;
use serde::Deserialize;

use crate::phrase::PhraseList;

pub(crate) static SIGN_PHRASES: LazyLock<BTreeMap<Sign, PhraseList>> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../data/signs.toml")));

/// What a phrase in `data/signs.toml` says about the build.
///
/// When several signs start at the same place in a line, they are applied in this order.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Sign {
    /// The rest of the line is a warning, a status message or a quotation, and not an error.
    #[serde(rename = "aside")]
    NonErrorText,
    /// The message looks like an error, but also appears in builds that succeed.
    Harmless,
    /// The lines indented below this one belong to a warning.
    WarningBlock,
    /// GitHub Actions starts to print a step's script.
    ScriptBegins,
    /// GitHub Actions has finished printing a step's script.
    ScriptEnds,
    /// The log comes from a build.
    Building,
    /// The build went on, so it survived the errors before this line.
    Progress,
    /// CMake runs a configure check. This counts as progress until a check or a compile has failed.
    #[serde(rename = "check")]
    ConfigureCheck,
    /// CMake reports an error.
    #[serde(rename = "failed-check")]
    FailedConfigureCheck,
    /// Python caught the exception before this line.
    #[serde(rename = "handled")]
    ExceptionHandled,
    /// Something succeeded. This cancels a failure, unless another package or a whole CI step failed.
    Success,
    /// A build starts again or has succeeded as a whole. This cancels any failure.
    Restart,
    /// Something failed, and the reason may come later.
    Failure,
    /// Ninja names a compile that failed, and the reason comes later.
    FailedCompile,
    /// Something failed, and the reason has already been printed.
    #[serde(rename = "ending")]
    FailureSummary,
    /// A whole step of a CI job or of a container image failed.
    #[serde(rename = "job-ending")]
    JobFailureSummary,
}

impl Sign {
    /// Returns whether the sign says that something failed, without saying why.
    pub(crate) fn is_generic_failure(self) -> bool {
        matches!(self, Self::Failure | Self::FailedCompile | Self::FailureSummary | Self::JobFailureSummary)
    }
}
