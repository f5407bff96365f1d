//! Fixes that the project's own error asks for: a variable that it wants set, or an option that its GPU build needs.
//!
//! A name from the error counts only if the project's build files also have it.

use gpuwheel_host::{project::is_enabling_name, read_text};
use gpuwheel_model::Change;

use super::candidate::{Candidate, FailedAttempt};

pub(super) fn candidates(attempt: &FailedAttempt) -> Vec<Candidate> {
    if !attempt.failure.clues.is_from_backend || attempt.is_compile_error() {
        return Vec::new();
    }
    let text = attempt.text();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-=".contains(c));
    let changes = words.filter_map(|word| toolkit_variable(attempt, word).or_else(|| option(attempt, word)));
    changes.map(|change| Candidate::cure([change])).collect()
}

/// A variable of the project's own, such as `DEMO_CUDA_HOME`. The plan knows from its name which value it wants.
fn toolkit_variable(attempt: &FailedAttempt, word: &str) -> Option<Change> {
    let name = word.split('=').next()?;
    let code = &attempt.workspace.project().scripts.code;
    let is_read = name.contains("CUDA") && code.split(['"', '\'']).any(|literal| literal == name);
    is_read.then(|| Change::ToolkitVariable(name.to_owned()))
}

/// An option such as `-Dint32=true`. Advice to turn something off is never followed, because the wheel would lack it.
fn option(attempt: &FailedAttempt, word: &str) -> Option<Change> {
    let (name, value) = word.strip_prefix("-D")?.split_once('=')?;
    let message = attempt.failure.message.to_uppercase();
    let is_for_gpu = message.split(|c: char| !c.is_alphabetic()).any(|word| ["GPU", "CUDA"].contains(&word));
    let turns_on = ["on", "true", "1", "enabled"].contains(&value.to_lowercase().as_str());
    if !is_for_gpu || !turns_on || !is_enabling_name(name) {
        return None;
    }

    let root = &attempt.workspace.project().root;
    let declares = |file: &str, declaration: String| {
        let content = read_text(&root.join(file)).unwrap_or_default().to_lowercase();
        content.replace(char::is_whitespace, "").contains(&declaration.to_lowercase())
    };
    let is_meson_option =
        ["meson.options", "meson_options.txt"].iter().any(|file| declares(file, format!("option('{name}'")));
    if is_meson_option {
        return Some(Change::ConfigSetting { key: "setup-args".to_owned(), value: word.to_owned() });
    }
    declares("CMakeLists.txt", format!("option({name}\"")).then(|| Change::CmakeOption(name.to_owned()))
}
