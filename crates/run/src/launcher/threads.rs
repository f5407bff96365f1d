//! nvcc's `--threads`, on its command line and in the variables that extend it.

use std::{env, process::Command};

use super::command_line::CommandLine;

pub(super) const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
const NAMES: [&str; 2] = ["-t", "--threads"];

/// Removes the option, and returns its number. To nvcc, 0 means every CPU.
pub(super) fn take(line: &mut CommandLine) -> Option<usize> {
    let mut last = None;
    line.0.retain(|argument| {
        let value = argument.value_of(&NAMES).or_else(|| argument.0[0].strip_prefix("-t"));
        let number = value.and_then(|value| value.parse().ok());
        last = number.or(last);
        number.is_none()
    });
    last
}

pub(super) fn flags_in(variable: &str) -> CommandLine {
    CommandLine::parse(env::var(variable).unwrap_or_default().split_whitespace().map(str::to_owned).collect())
}

pub(super) fn give(command: &mut Command, threads: usize) {
    for variable in FLAG_VARIABLES {
        let mut flags = flags_in(variable);
        if take(&mut flags).is_some() {
            command.env(variable, flags.into_words().join(" "));
        }
    }
    command.args((threads > 1).then(|| format!("--threads={threads}")));
}
