//! The launcher: this program, when it is run as a view's `nvcc`, `g++` or `gcc`.
//!
//! It needs only the file beside it, so it also works with no gpuwheel running.
//! What it does not understand goes through unchanged.

mod cache;
mod command_line;
mod governed;
mod host;
mod narrow;
mod nvcc;
mod shed;
mod standard;
mod targets;
mod threads;
mod trial;

use std::{
    env,
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::launcher::{C_NAMES, LauncherConfig, Program, REAL_NVCC, THREADS_VARIABLE};

use crate::protocol::{Compile, GOVERNOR_VARIABLE, NESTED_VARIABLE, Sccache, UNGOVERNED};

/// A compiler's arguments as they will run, but for nvcc's threads.
#[derive(Debug, Default)]
struct Rewritten {
    args: Vec<String>,
    /// None for a question such as `--version`, and for preprocessing.
    compile: Option<Compile>,
}

/// The compiler that this launcher stands for, and its arguments.
struct Compiler<'a> {
    name: &'a str,
    executable: &'a Utf8Path,
    config: &'a LauncherConfig,
    args: Vec<String>,
}

/// Acts as the compiler that this executable is named after, if it is a launcher.
pub fn run_if_launcher() -> Option<ExitCode> {
    if let Some(code) = cache::answer_ccache() {
        return Some(code);
    }
    let executable = Utf8PathBuf::try_from(env::current_exe().ok()?).ok()?;
    let outcome = LauncherConfig::beside(&executable)?.and_then(|config| launch(&executable, &config));
    Some(outcome.unwrap_or_else(|error| {
        eprintln!("{executable}: error: {error}; run gpuwheel again to renew its compilers");
        ExitCode::from(127)
    }))
}

fn launch(executable: &Utf8Path, config: &LauncherConfig) -> io::Result<ExitCode> {
    let name = executable.file_name().unwrap_or_default();
    let given: Vec<OsString> = env::args_os().skip(1).collect();
    if let Some(real) = config.compiler_caches.get(name) {
        return Err(bypass_cache(real, &given).exec());
    }
    let mut compiler = Compiler { name, executable, config, args: Vec::new() };
    let text: Option<Vec<String>> = given.iter().map(|arg| arg.to_str().map(str::to_owned)).collect();
    let Some(args) = text.filter(|_| env::var_os(NESTED_VARIABLE).is_none()) else {
        return Err(compiler.command(None).args(given).exec());
    };
    let Rewritten { args, compile } = match config.cuda.as_ref().filter(|_| compiler.is_nvcc()) {
        Some(cuda) => nvcc::rewrite(args, config, cuda, compiler.bin()),
        None => host::rewrite(args, config),
    };
    let Some(compile) = compile.map(with_absolute_paths) else {
        return Err(compiler.command(None).args(args).exec());
    };
    compiler.args = args;
    if let Ok(address) = env::var(GOVERNOR_VARIABLE) {
        return governed::run(&address, &compiler, &compile);
    }
    let threads = env::var(THREADS_VARIABLE).ok().and_then(|value| value.parse().ok()).unwrap_or(1);
    Err(compiler.command_for(&compiler.args, &compile, threads, None).env(NESTED_VARIABLE, UNGOVERNED).exec())
}

impl Compiler<'_> {
    fn is_nvcc(&self) -> bool {
        self.name == "nvcc"
    }

    fn bin(&self) -> &Utf8Path {
        self.executable.parent().unwrap_or(self.executable)
    }

    fn host_program(&self) -> &Program {
        if C_NAMES.contains(&self.name) { &self.config.cc } else { &self.config.cxx }
    }

    /// The real compiler, with none of the project's arguments yet.
    fn command(&self, sccache: Option<&Sccache>) -> Command {
        let mut command = match (sccache, self.is_nvcc()) {
            (Some(sccache), is_nvcc) => {
                let mut command = Command::new(&sccache.program);
                // sccache knows nvcc by its name, under which it finds us, and we pass it through.
                command.arg(if is_nvcc { self.executable } else { &self.host_program().path });
                command.envs(sccache.variables.iter().cloned()).env_remove(crate::sccache::RECACHE_VARIABLE);
                command
            }
            (None, true) => {
                let mut command = Command::new(self.bin().join(REAL_NVCC));
                // nvcc signs its output with this name, and CMake recognises it by that.
                command.arg0(self.executable);
                command
            }
            (None, false) => Command::new(&self.host_program().path),
        };
        if !self.is_nvcc() {
            // A wrapper script that looks its compiler up on PATH must not find us again.
            let path = env::var_os("PATH").unwrap_or_default();
            let others = env::join_paths(env::split_paths(&path).filter(|dir| dir != self.bin()));
            command.args(&self.host_program().args).env("PATH", others.unwrap_or_default());
        }
        command.env(NESTED_VARIABLE, env::var_os(NESTED_VARIABLE).unwrap_or_else(|| "1".into()));
        command
    }

    fn command_for(
        &self,
        args: &[String],
        compile: &Compile,
        threads: usize,
        sccache: Option<&Sccache>,
    ) -> Command {
        let mut command = self.command(sccache);
        // Before 0.16, sccache takes the long form's value for a second source, and caches nothing.
        command.args(
            args.iter()
                .map(|arg| if sccache.is_some() && arg == "--dependency-output" { "-MF" } else { arg }),
        );
        if let Some(passes) = compile.device.filter(|passes| passes.fixed_threads.is_none()) {
            threads::give(&mut command, threads.min(passes.count));
        }
        command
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

#[cfg(test)]
mod tests;
