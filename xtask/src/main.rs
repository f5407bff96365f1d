//! `cargo xtask`: every gpuwheel task, and this repository's chores.

mod acceptance;
mod bench;
mod ci;
mod gpuwheel_command;

use std::{env, process::ExitCode};

use clap::{CommandFactory, Parser};

#[derive(Parser)]
#[command(name = "cargo xtask", disable_help_subcommand = true)]
enum Chore {
    /// Check format and lints, and run all tests
    Ci,
    /// Measure the speed and memory targets
    Bench {
        /// Run only these measurements
        names: Vec<String>,
    },
    /// Build published packages, which takes over an hour
    Acceptance {
        /// Build only these packages
        names: Vec<String>,
    },
}

fn main() -> ExitCode {
    let first = env::args_os().nth(1).unwrap_or_default();
    if Chore::command().find_subcommand(&first).is_none() {
        let code = gpuwheel::main();
        let is_xtask =
            env::current_exe().is_ok_and(|path| path.file_stem().is_some_and(|name| name == "xtask"));
        if is_xtask && ["--help", "-h", "help"].iter().any(|flag| first == *flag) && env::args_os().len() == 2
        {
            println!(
                "\n{}",
                Chore::command().help_template("In this repository:\n{subcommands}").render_help()
            );
        }
        return code;
    }
    let outcome = xshell::Shell::new().map_err(Into::into).and_then(|shell| {
        shell.change_dir(gpuwheel_devkit::repository());
        match Chore::parse() {
            Chore::Ci => ci::run(&shell),
            Chore::Bench { names } => bench::run(&shell, &names),
            Chore::Acceptance { names } => acceptance::run(&shell, &names),
        }
    });
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
