//! Reads and replaces nvcc's `--threads` option, on its command line and in its environment variables.

use std::{env, process::Command};

use super::command_line::{Argument, CommandLine};

/// nvcc adds the flags in these two variables before and after those on its command line.
pub(super) const NVCC_FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
const THREADS_OPTIONS: [&str; 2] = ["-t", "--threads"];

/// Returns the value of the last `--threads` option. To nvcc, 0 means one thread for each CPU.
pub(super) fn threads_option(line: &CommandLine) -> Option<usize> {
    line.arguments.iter().rev().find_map(parse_threads)
}

/// Removes every `--threads` option, and returns the value of the last one.
pub(super) fn remove_threads_option(line: &mut CommandLine) -> Option<usize> {
    let threads = threads_option(line)?;
    line.arguments.retain(|argument| parse_threads(argument).is_none());
    Some(threads)
}

/// Returns the number in an argument such as `--threads 4` or `-t4`.
fn parse_threads(argument: &Argument) -> Option<usize> {
    let value = argument.value_of(&THREADS_OPTIONS).or_else(|| argument.first_word().strip_prefix("-t"))?;
    value.parse().ok()
}

/// Returns the flags in one of the [`NVCC_FLAG_VARIABLES`].
pub(super) fn parse_flag_variable(name: &str) -> CommandLine {
    let flags = env::var(name).unwrap_or_default();
    CommandLine::parse(flags.split_whitespace().map(str::to_owned).collect())
}

/// Makes nvcc use `threads` threads. Any `--threads` in its variables is removed, so that it cannot
/// interfere.
pub(super) fn set_thread_count(command: &mut Command, threads: usize) {
    for variable in NVCC_FLAG_VARIABLES {
        let mut flags = parse_flag_variable(variable);
        if remove_threads_option(&mut flags).is_some() {
            command.env(variable, flags.into_words().join(" "));
        }
    }
    if threads > 1 {
        command.arg(format!("--threads={threads}"));
    }
}
