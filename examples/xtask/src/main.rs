//! An example of another repository's xtask. It has two subcommands of its own, and every gpuwheel task.

#![forbid(unsafe_code)]

use std::{fs, io, process::ExitCode};

#[derive(clap::Subcommand)]
enum Chore {
    /// Say hello
    Greet {
        name: String,
        /// End with a question mark
        #[arg(long, short)]
        question: bool,
    },
    /// Print the licence's first line, in place of gpuwheel's task of this name
    Inspect,
}

fn main() -> ExitCode {
    // gpuwheel runs its own tasks, and calls `run_chore` for the subcommands above.
    gpuwheel::main_with(run_chore)
}

fn run_chore(chore: Chore) -> io::Result<()> {
    match chore {
        Chore::Greet { name, question } => {
            let ending = if question { "?" } else { "" };
            println!("Hello, {name}{ending}");
        }
        Chore::Inspect => {
            let licence = fs::read_to_string("LICENSE")?;
            println!("{}", licence.lines().next().unwrap_or_default());
        }
    }
    Ok(())
}
