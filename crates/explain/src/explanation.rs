//! The result of reading a log.

use gpuwheel_model::{Cause, Change};

/// Why a build failed, as far as its log shows. Every field is empty if the log shows no failure.
#[derive(Debug, Default, PartialEq)]
pub struct Explanation {
    /// The kind of failure, if it is one that gpuwheel knows.
    pub cause: Option<Cause>,
    /// The few log lines that show the error.
    pub evidence: Vec<String>,
    /// Advice for the user. Some failures have a remedy although they have no `cause`.
    pub remedy: Option<&'static str>,
    /// The name of the header, library or Python module that is missing.
    pub missing: Option<String>,
    /// The changes to the build that are known to cure this error, with the likeliest first.
    pub cures: &'static [Change],
}
