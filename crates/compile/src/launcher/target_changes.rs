//! Describes how the launcher changed a command's GPU targets, for the build's summary.

use std::{collections::BTreeSet, fmt::Display};

use gpuwheel_model::text;

/// Returns a description such as `dropped sm_75 sm_80; added sm_90`, or `None` if both lists hold the
/// same targets.
pub(super) fn describe_target_changes<T: Display + Ord>(before: &[T], after: &[T]) -> Option<String> {
    let dropped: BTreeSet<_> = before.iter().filter(|target| !after.contains(target)).collect();
    let added: BTreeSet<_> = after.iter().filter(|target| !before.contains(target)).collect();

    let mut clauses = Vec::new();
    if !dropped.is_empty() {
        clauses.push(format!("dropped {}", text::join(dropped, " ")));
    }
    if !added.is_empty() {
        clauses.push(format!("added {}", text::join(added, " ")));
    }
    if clauses.is_empty() { None } else { Some(clauses.join("; ")) }
}
