//! The launcher: this program, when it is run as a view's `nvcc`, `hipcc`, `g++`, `cl` or the like.
//!
//! It needs only the file beside it, so it also works with no gpuwheel running.
//! What it does not understand goes through unchanged.

mod cache;
mod child;
mod clang;
mod command_line;
mod compiler;
mod connection;
mod fallback;
mod governed;
mod host;
mod msvc;
mod narrow;
mod native_cpu;
mod nvcc;
mod reproducing;
mod response_file;
#[cfg(target_os = "linux")]
mod shed;
mod standard;
mod targets;
mod threads;
mod trial;

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    fmt::Display,
    io::{self, Write},
    process::{Command, ExitCode},
};

use camino::{Utf8Path, Utf8PathBuf};
use child::become_program;
use compiler::Compiler;
use gpuwheel_model::{
    cuda::Sm,
    launcher::{LauncherConfig, THREADS_VARIABLE},
    paths::real_path,
    text,
};

use crate::protocol::{Compile, GOVERNOR_VARIABLE, NESTED_VARIABLE, Purpose, UNGOVERNED};

/// A compiler's arguments as they will run, but for nvcc's threads.
#[derive(Debug, Default)]
struct Rewritten {
    args: Vec<String>,
    /// None for a question such as `--version`, and for preprocessing.
    compile: Option<Compile>,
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
    // On Windows this is spelt as the caller spelt it, and with the extension.
    let name = &executable.file_name().unwrap_or_default().to_lowercase();
    let name = name.trim_end_matches(env::consts::EXE_SUFFIX);
    let given: Vec<OsString> = env::args_os().skip(1).collect();
    if let Some(real) = config.compiler_caches.get(name) {
        return become_program(&mut bypass_cache(real, &given), ());
    }
    if let Some(outcome) = reproducing::run_phase(executable, &given) {
        return outcome;
    }
    let compiler = Compiler { name, executable, config, args: Vec::new() };
    let text: Option<Vec<String>> = given.iter().map(|arg| arg.to_str().map(str::to_owned)).collect();
    let Some(args) = text.filter(|_| env::var_os(NESTED_VARIABLE).is_none()) else {
        return become_program(compiler.command(None).args(given), ());
    };
    let first = rewrite(&compiler, args.clone(), &[]);
    let added = first.compile.as_ref().map(|it| it.added.clone()).unwrap_or_default();
    if added.is_empty() {
        return run(&compiler, first, Purpose::Final);
    }
    fallback::run(&added, |left_out, purpose| {
        run(&compiler, rewrite(&compiler, args.clone(), left_out), purpose)
    })
}

fn rewrite(compiler: &Compiler, args: Vec<String>, left_out: &[Sm]) -> Rewritten {
    let config = compiler.config;
    match (&config.cuda, compiler.clang_toolkit()) {
        (Some(cuda), _) if compiler.is_nvcc() => nvcc::rewrite(args, config, cuda, compiler.bin(), left_out),
        (_, Some(toolkit)) => clang::rewrite(compiler.name, args, config, toolkit),
        _ if compiler.is_msvc() => msvc::rewrite(args, config),
        _ if compiler.is_msvc_linker() => Rewritten { compile: msvc::link(&args), args },
        _ => host::rewrite(args, config),
    }
}

fn run(
    compiler: &Compiler,
    Rewritten { args, compile }: Rewritten,
    purpose: Purpose,
) -> io::Result<ExitCode> {
    let compiler = Compiler { args, ..*compiler };
    let compile = compile.map(with_absolute_paths);
    if let (Some(compile), Ok(address)) = (&compile, env::var(GOVERNOR_VARIABLE)) {
        let is_for_this_cpu =
            native_cpu::is_asked_for(&[&compiler.program().args[..], &compiler.args].concat());
        return governed::run(&address, &compiler, &Compile { is_for_this_cpu, purpose, ..compile.clone() });
    }
    let threads = env::var(THREADS_VARIABLE).ok().and_then(|value| value.parse().ok()).unwrap_or(1);
    let (mut command, response_file) =
        compiler.command_for(&compiler.args, compile.as_ref(), threads, None)?;
    command.envs(compile.as_ref().map(|_| (NESTED_VARIABLE, UNGOVERNED)));
    if purpose == Purpose::Final {
        if let Some(Compile { source: Some(source), left_out, .. }) =
            compile.filter(|it| !it.left_out.is_empty())
        {
            let gpus = text::join(left_out.iter().map(|sm| sm.dotted()), ", ");
            eprintln!("{source}: note: it does not compile for {gpus}, so it keeps its own targets");
        }
        return become_program(&mut command, response_file);
    }
    let output = command.output()?;
    if purpose.is_shown(output.status.success()) {
        io::stdout().write_all(&output.stdout)?;
        io::stderr().write_all(&output.stderr)?;
    }
    Ok(if output.status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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

/// How a compile's list of targets was changed, if it was.
fn describe_change<T: Display + Ord>(listed: &[T], kept: &[T]) -> Option<String> {
    let missing = |verb: &str, from: &[T], other: &[T]| {
        let targets: BTreeSet<_> = from.iter().filter(|it| !other.contains(it)).collect();
        (!targets.is_empty()).then(|| format!("{verb} {}", text::join(targets, " ")))
    };
    let parts = [missing("dropped", listed, kept), missing("added", kept, listed)];
    Some(text::join(parts.into_iter().flatten(), "; ")).filter(|change| !change.is_empty())
}

fn with_absolute_paths(compile: Compile) -> Compile {
    let absolute = |path: Option<Utf8PathBuf>| camino::absolute_utf8(path?).ok();
    // A source must have one name, whichever of Windows' spellings the build system chose.
    let source = absolute(compile.source)
        .map(|path| cfg!(windows).then(|| real_path(&path).ok()).flatten().unwrap_or(path));
    Compile { source, output: absolute(compile.output), ..compile }
}

#[cfg(test)]
mod tests;
