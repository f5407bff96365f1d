//! `cargo xtask`: every gpuwheel task, and this repository's chores.
//!
//! The chores' code is in `crates/chores`, which Cargo compiles only when a chore is asked for.
//! A user who wants a wheel therefore compiles nothing but gpuwheel.

#![forbid(unsafe_code)]

use std::{
    env, io,
    path::Path,
    process::{Command, ExitCode},
};

use xtask::Chore;

fn main() -> ExitCode {
    gpuwheel::main_with(|_: Chore| match run_chore() {
        Ok(exit_code) => exit_code,
        Err(error) => {
            eprintln!("error: cannot start the chores with Cargo: {error}");
            ExitCode::FAILURE
        }
    })
}

/// Compiles `gpuwheel-chores` and runs it with this program's arguments.
fn run_chore() -> io::Result<ExitCode> {
    // Naming the manifest keeps the current folder, against which `dist --out` is resolved.
    let workspace_manifest = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("Cargo.toml");

    let mut cargo = Command::new("cargo");
    cargo.args(["run", "--locked", "--package", "gpuwheel-chores"]);
    cargo.arg("--manifest-path").arg(workspace_manifest);
    cargo.arg("--");
    cargo.arg("--xtask").arg(env::current_exe()?);
    cargo.args(env::args_os().skip(1));
    hand_over_to(cargo)
}

/// Replaces this process with `command`, so that a signal sent to xtask reaches the chore.
#[cfg(unix)]
fn hand_over_to(mut command: Command) -> io::Result<ExitCode> {
    use std::os::unix::process::CommandExt;

    // `exec` returns only if it fails.
    Err(command.exec())
}

/// Runs `command` and returns its exit code, because Windows cannot replace a process.
#[cfg(not(unix))]
fn hand_over_to(mut command: Command) -> io::Result<ExitCode> {
    let exit_code = command.status()?.code().and_then(|code| u8::try_from(code).ok());
    Ok(exit_code.map_or(ExitCode::FAILURE, ExitCode::from))
}
