//! Tests of the rules that every task and option must follow. They cover a new task or option automatically.

use std::collections::BTreeSet;

use clap::{Args, Command, error::ErrorKind};
use gpuwheel_config::{Options, catalog};

use super::command;

/// Every task and nested task, each with its full name, such as `cache clean`.
pub(super) fn all_tasks() -> Vec<(String, Command)> {
    let mut root = command();
    root.build();
    tasks_under(&root, "")
}

fn tasks_under(parent: &Command, name_prefix: &str) -> Vec<(String, Command)> {
    let mut tasks = Vec::new();
    for task in parent.get_subcommands().filter(|task| task.get_name() != "help") {
        let name = format!("{name_prefix}{}", task.get_name());
        tasks.push((name.clone(), task.clone()));
        tasks.extend(tasks_under(task, &format!("{name} ")));
    }
    tasks
}

/// The error that clap returns for a command line whose words are separated by single spaces.
fn parse_error(command_line: &str) -> clap::Error {
    command().try_get_matches_from(command_line.split(' ')).unwrap_err()
}

#[test]
fn every_task_has_an_example_that_parses() {
    for (name, task) in all_tasks() {
        let help = task.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.starts_with("Example: "), "{name} has no example");
        let Some(start) = help.find(&format!("gpuwheel {name}")) else {
            panic!("the example of {name} does not run it");
        };

        // The command ends at a redirection, or at the end of a `$(...)`.
        let example = help[start..].split(['>', ')']).next().unwrap();
        if let Err(error) = command().try_get_matches_from(shlex::split(example).unwrap()) {
            panic!("{example}\n{error}");
        }
    }
}

#[test]
fn every_argument_has_help_text() {
    for (name, task) in all_tasks() {
        for argument in task.get_arguments() {
            let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
            // Help that starts with a bracket holds only a note such as `[default: ...]`.
            assert!(!help.is_empty() && !help.starts_with('['), "{name}: {}", argument.get_id());
        }
    }
}

#[test]
fn every_misspelt_task_and_flag_gets_a_suggestion() {
    for (name, task) in all_tasks() {
        let message = parse_error(&format!("gpuwheel {name}x")).to_string();
        assert!(message.contains(&format!("'{}'", task.get_name())), "{message}");

        for flag in task.get_arguments().filter_map(|argument| argument.get_long()) {
            let message = parse_error(&format!("gpuwheel {name} --{flag}x")).to_string();
            assert!(message.contains(&format!("similar argument exists: '--{flag}'")), "{message}");
        }
    }
}

#[test]
fn output_options_are_accepted_before_and_after_every_task() {
    for (name, _) in all_tasks() {
        let error = parse_error(&format!("gpuwheel -v -v --json {name} -q --verbose --json --json --help"));
        assert_eq!(error.kind(), ErrorKind::DisplayHelp, "{name}");
    }
}

#[test]
fn build_flags_and_configuration_keys_have_the_same_names() {
    let flags = Options::augment_args(Command::new("options"));
    let flag_names: BTreeSet<_> = flags.get_arguments().filter_map(|flag| flag.get_long()).collect();
    assert_eq!(flag_names, catalog::names().collect());
}
