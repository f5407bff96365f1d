//! gpuwheel turns a Python project with GPU code into a checked wheel.
//!
//! The whole offered interface is two entry points. With [`main`], any program becomes the `gpuwheel`
//! command, and [`main_with`] puts the program's own subcommands beside the tasks.

mod cli;
mod output;
mod session;
mod tasks;

use std::process::{ExitCode, Termination};

use clap::ArgMatches;
use gpuwheel_host::Variables;
use gpuwheel_model::{Cause, Failure};

use crate::{
    cli::{Invocation, NoSubcommands, Task},
    output::Console,
};

/// Runs the task that the process's arguments name, and returns its exit code.
///
/// Call it before doing anything else: during a build, copies of the calling
/// program stand in for the compilers, and this is where they do their work.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     gpuwheel::main()
/// }
/// ```
pub fn main() -> ExitCode {
    main_with(|_: NoSubcommands| ())
}

/// As [`main`], but if the arguments name one of the clap 4 subcommands `C`, calls `run` with it.
///
/// `run` may return whatever a `main` function may. A subcommand hides the task of the same name.
/// Do the program's own setting up inside `run`, which the compilers' stand-ins never reach.
///
/// ```no_run
/// #[derive(clap::Subcommand)]
/// enum Chore {
///     /// Say hello
///     Greet { name: String },
/// }
///
/// fn main() -> std::process::ExitCode {
///     gpuwheel::main_with(|chore| match chore {
///         Chore::Greet { name } => println!("Hello, {name}"),
///     })
/// }
/// ```
pub fn main_with<C: clap::Subcommand, T: Termination>(run: impl FnOnce(C) -> T) -> ExitCode {
    if let Some(code) = gpuwheel_run::launcher::run_if_launcher() {
        return code;
    }
    match cli::parse() {
        Ok(Invocation::Task { task, output, matches }) => {
            run_task(*task, &matches, &Console::new(output, &Variables::of_process()))
        }
        Ok(Invocation::Adopters(subcommand)) => run(subcommand).report(),
        Err(error) => {
            output::print_usage(&error);
            ExitCode::from(error.exit_code() as u8)
        }
    }
}

fn run_task(task: Task, matches: &ArgMatches, console: &Console) -> ExitCode {
    let Err(error) = tasks::run(task, console) else { return ExitCode::SUCCESS };
    // Ctrl-C also reaches the tools being asked, whose failure is then no news.
    let mut failure = gpuwheel_run::interrupt::check_signals().err().unwrap_or_else(|| as_failure(error));
    if [Cause::BadUsage, Cause::MissingTool].contains(&failure.cause) {
        failure.message += &cli::values::hint(matches, &failure.message).unwrap_or_default();
    }
    console.fail(&failure);
    ExitCode::from(failure.exit as u8)
}

/// What is not a planned failure is a file or process operation that went wrong.
fn as_failure(error: anyhow::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| {
        let (cause, remedy) = match gpuwheel_model::is_disk_full(error.chain()) {
            true => (
                Cause::DiskFull,
                "Free some space, or point the temporary folder and --cache-dir at a larger volume.",
            ),
            false => (Cause::IoError, "Check that the path exists and that you may use it."),
        };
        Failure::new(cause, format!("{error:#}"), remedy)
    })
}
