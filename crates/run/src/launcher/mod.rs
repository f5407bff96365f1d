//! The launcher: this program, when it is run as a view's `nvcc`, `g++` or `gcc`.
//!
//! It needs only the file beside it, so it also works with no gpuwheel running.
//! What it does not understand goes through unchanged.

mod command_line;
mod host;
mod narrow;
mod nvcc;
mod standard;
mod targets;

use std::{
    env,
    ffi::OsString,
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitCode},
};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::launcher::{C_NAMES, LauncherConfig, REAL_NVCC, THREADS_VARIABLE};

use crate::journal::{Compile, Reporter};

/// Set for a compiler's children: when it calls a compiler, that is no new compile.
const NESTED_VARIABLE: &str = "GPUWHEEL_LAUNCHER_NESTED";

/// A compiler's arguments as they will run.
#[derive(Debug, Default)]
struct Rewritten {
    args: Vec<String>,
    /// None for a question such as `--version`, and for preprocessing.
    compile: Option<Compile>,
}

/// Acts as the compiler that this executable is named after, if it is a launcher.
pub fn run_if_launcher() -> Option<ExitCode> {
    let executable = Utf8PathBuf::try_from(env::current_exe().ok()?).ok()?;
    let outcome = LauncherConfig::beside(&executable)?.and_then(|config| launch(&executable, &config));
    Some(outcome.unwrap_or_else(|error| {
        eprintln!("{executable}: error: {error}; run gpuwheel again to renew its compilers");
        ExitCode::from(127)
    }))
}

fn launch(executable: &Utf8Path, config: &LauncherConfig) -> io::Result<ExitCode> {
    let (name, bin) = (executable.file_name().unwrap_or_default(), executable.parent().unwrap_or(executable));
    let given: Vec<OsString> = env::args_os().skip(1).collect();
    if let Some(real) = config.compiler_caches.get(name) {
        return Err(bypass_cache(real, &given).exec());
    }
    let text: Option<Vec<String>> = given.iter().map(|arg| arg.to_str().map(str::to_owned)).collect();
    let text = text.filter(|_| env::var_os(NESTED_VARIABLE).is_none());
    let (mut command, rewritten) = match &config.cuda {
        Some(cuda) if name == "nvcc" => {
            let threads = env::var(THREADS_VARIABLE).ok().and_then(|value| value.parse().ok());
            let mut command = Command::new(bin.join(REAL_NVCC));
            // nvcc signs its output with this name, and CMake recognises it by that.
            command.arg0(executable);
            (command, text.map(|args| nvcc::rewrite(args, config, cuda, bin, threads)))
        }
        _ => {
            let program = if C_NAMES.contains(&name) { &config.cc } else { &config.cxx };
            let mut command = Command::new(&program.path);
            // A wrapper script that looks its compiler up on PATH must not find us again.
            let others = env::split_paths(&env::var_os("PATH").unwrap_or_default())
                .filter(|dir| dir != bin)
                .collect::<Vec<_>>();
            command.args(&program.args).env("PATH", env::join_paths(others).map_err(io::Error::other)?);
            (command, text.map(|args| host::rewrite(args, config)))
        }
    };
    command.env(NESTED_VARIABLE, "1");
    let Some(Rewritten { args, compile }) = rewritten else { return Err(command.args(given).exec()) };
    command.args(args);
    match compile.map(with_absolute_paths).and_then(Reporter::start) {
        Some(reporter) => run_reported(command, reporter, name),
        None => Err(command.exec()),
    }
}

/// `ccache g++ ...` becomes `g++ ...`; `ccache --show-stats` is left to ccache.
fn bypass_cache(real: &Utf8Path, args: &[OsString]) -> Command {
    let (mut command, args) = match args.split_first() {
        Some((compiler, rest)) if !compiler.as_encoded_bytes().starts_with(b"-") => {
            (Command::new(compiler), rest)
        }
        _ => (Command::new(real), args),
    };
    command.args(args);
    command
}

fn with_absolute_paths(compile: Compile) -> Compile {
    let absolute = |path: Option<Utf8PathBuf>| camino::absolute_utf8(path?).ok();
    Compile { source: absolute(compile.source), output: absolute(compile.output), ..compile }
}

fn run_reported(mut command: Command, reporter: Reporter, name: &str) -> io::Result<ExitCode> {
    let status = command.status();
    reporter.finish(status.as_ref().is_ok_and(|status| status.success()));
    let status = status?;
    if let Some(signal) = status.signal() {
        eprintln!("{name}: error: the compiler died due to signal {signal}");
    }
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

#[cfg(test)]
mod tests;
