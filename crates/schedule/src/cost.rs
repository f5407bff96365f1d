//! The measured cost of compiling a file, which the history keeps from one build to the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What it costs one thread to compile one file for one GPU target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub peak_bytes: u64,
    /// CPU time, which unlike elapsed time does not depend on what else was running.
    #[serde(rename = "seconds")]
    pub cpu_seconds: f64,
    /// Whether the compile was cut short, in which case the figures are only lower bounds.
    #[serde(rename = "partial", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

/// The cost of each file, by [`Job::name`](crate::Job::name).
pub type Costs = BTreeMap<String, Cost>;
