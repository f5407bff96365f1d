//! `completions`: prints the script with which a shell completes tasks, options and their values.

use clap::{Arg, Command, ValueHint, builder::PossibleValuesParser};
use clap_complete::Shell;
use gpuwheel_model::Result;
use serde_json::json;

use crate::{
    cli::{self, suggested_values},
    output::Console,
};

pub(super) fn run(shell: Shell, console: &Console) -> Result<()> {
    let mut command = cli::command().mut_subcommands(add_value_completions);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "gpuwheel", &mut script);

    let script = String::from_utf8(script)?;
    console.result(json!({ "script": script }), &script);
    Ok(())
}

/// Tells clap what to offer as the value of each argument of `task` and of its nested tasks.
fn add_value_completions(task: Command) -> Command {
    let task_name = task.get_name().to_owned();
    task.mut_args(|argument| add_value_completion(&task_name, argument))
        .mut_subcommands(add_value_completions)
}

/// Offers the argument's usual words if it has any, and otherwise paths if it takes one.
fn add_value_completion(task_name: &str, argument: Arg) -> Arg {
    let words = suggested_values::of_flag(task_name, &argument);
    if !words.is_empty() {
        return argument.value_parser(PossibleValuesParser::new(words));
    }
    match suggested_values::value_name(&argument) {
        "DIR" => argument.value_hint(ValueHint::DirPath),
        "FILE" => argument.value_hint(ValueHint::FilePath),
        _ if argument.is_positional() && argument.get_possible_values().is_empty() => {
            argument.value_hint(ValueHint::AnyPath)
        }
        _ => argument,
    }
}
