//! What the search for a fix starts from, and what it tries.

use gpuwheel_model::{Cause, Change, Exit, Failure};
use gpuwheel_plan::Plan;

use crate::workspace::Workspace;

/// An error is cut to this length where it is given as the reason for a fix.
const MAX_QUOTED_BYTES: usize = 160;

pub(super) struct FailedAttempt<'a> {
    pub(super) workspace: &'a Workspace<'a>,
    pub(super) plan: &'a Plan,
    pub(super) failure: &'a Failure,
}

impl FailedAttempt<'_> {
    /// The failure's message, with every kind of quotation mark made a plain `'`.
    pub(super) fn text(&self) -> String {
        self.failure.message.replace(['"', '‘', '’', '`'], "'")
    }

    pub(super) fn is_compile_error(&self) -> bool {
        is_compile_error(self.failure)
    }
}

/// Whether a compiler or linker reported the error.
pub(super) fn is_compile_error(failure: &Failure) -> bool {
    [": error", ": fatal error", "undefined reference"].iter().any(|label| failure.message.contains(label))
}

/// Changes that are tried together.
pub(super) struct Candidate {
    /// The first is for the error itself. Any others would be needed next.
    pub(super) changes: Vec<Change>,
    /// Whether nothing shows that it cures the error. If it leads to another error, the first one is still the real one.
    pub(super) is_guess: bool,
}

impl Candidate {
    pub(super) fn cure(changes: impl IntoIterator<Item = Change>) -> Self {
        Self { changes: changes.into_iter().collect(), is_guess: false }
    }

    pub(super) fn guess(changes: impl IntoIterator<Item = Change>) -> Self {
        Self { changes: changes.into_iter().collect(), is_guess: true }
    }
}

/// The error in one line. It has no folders, so that it is the same in every attempt and on every machine.
pub(super) fn first_error(failure: &Failure) -> String {
    let lines: Vec<_> = failure.message.lines().map(str::trim).collect();
    let line = match lines[..] {
        // The first line only says which command failed. The log's last lines follow if no error was recognised.
        [_, ref evidence @ .., last] if failure.exit == Exit::BuildFailed => {
            let says_error =
                |line: &&str| line.to_lowercase().contains("error") && !line.starts_with("CMake Error");
            let after_heading = lines.iter().skip_while(|line| !line.starts_with("CMake Error")).nth(1);
            after_heading.copied().or(evidence.iter().copied().find(says_error)).unwrap_or(last)
        }
        [first, ..] if failure.cause == Cause::NoDeviceCode => first.split(';').next().unwrap_or(first),
        [first, ..] => first,
        [] => "",
    };

    let words: Vec<_> = line.split_whitespace().map(without_folders).collect();
    let line = words.join(" ");
    line[..line.floor_char_boundary(MAX_QUOTED_BYTES)].to_owned()
}

fn without_folders(word: &str) -> String {
    let path = word.trim_start_matches(['(', '\'', '"']);
    let is_absolute =
        path.starts_with('/') || path.get(1..3).is_some_and(|start| start == ":\\" || start == ":/");
    let Some((_, name)) = path.rsplit_once(['/', '\\']).filter(|_| is_absolute) else {
        return word.to_owned();
    };
    format!("{}{name}", &word[..word.len() - path.len()])
}
