//! Builds the command that runs the real compiler: its program, its environment and its final arguments.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::Command,
};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{
    Os,
    launcher::REAL_NVCC,
    paths::{TEMPORARY_VARIABLES, tool_safe_path, tool_safe_temp_dir},
    reproducing::PathPrefixMap,
};
use tempfile::TempPath;

use super::{child, compiler::Compiler, msvc, nvcc_threads, reproducible, response_file};
use crate::{
    protocol::{CompileJob, NESTED_VARIABLE, SccacheClient},
    sccache::RECACHE_VARIABLE,
};

/// A command for the real compiler that is ready to run. Keep this value until the compiler has exited.
pub(super) struct Invocation {
    pub(super) command: Command,
    /// Holds the arguments if they are too long for a command line. Dropping it removes the file.
    _response_file: Option<TempPath>,
}

impl Invocation {
    /// Builds the command for `args`. nvcc may use up to `threads` threads, unless `job` fixes their number.
    pub(super) fn new(
        compiler: &Compiler,
        args: &[String],
        job: Option<&CompileJob>,
        threads: usize,
        sccache: Option<&SccacheClient>,
    ) -> io::Result<Self> {
        let mut final_args: Vec<_> =
            args.iter().map(|arg| respell_argument(arg, compiler, sccache)).collect();
        if let Some(job) = job
            && let Some(path_map) = PathPrefixMap::from_env()
        {
            let options = reproducible::extra_options(compiler, args, job, &path_map)?;
            let insert_at = if compiler.takes_msvc_options() {
                msvc::count_compiler_words(&final_args)
            } else {
                final_args.len()
            };
            final_args.splice(insert_at..insert_at, options);
        }
        let response_file = response_file::spill_if_too_long(&mut final_args, compiler.quoting_style())?;

        let mut command = base_command(compiler, sccache);
        command.args(final_args);
        if let Some(passes) = job.and_then(|job| job.device)
            && passes.fixed_threads.is_none()
        {
            nvcc_threads::set_thread_count(&mut command, threads.min(passes.count));
        }
        Ok(Self { command, _response_file: response_file })
    }
}

/// Returns a command for the real compiler with its environment set up, but with none of the
/// project's arguments.
pub(super) fn base_command(compiler: &Compiler, sccache: Option<&SccacheClient>) -> Command {
    let mut command = select_program(compiler, sccache);
    let configured_args = &compiler.program().args;

    if let Some(toolkit) = compiler.clang_toolkit() {
        command.envs(toolkit.root_variables.iter().map(|name| (name, &toolkit.root)));
        // Some of the configured arguments are for compiling and some for linking. With `-Werror`,
        // clang would treat an unused one as an error.
        if !configured_args.is_empty() {
            command.arg("--start-no-unused-arguments").args(configured_args).arg("--end-no-unused-arguments");
        }
        remove_launchers_from_path(&mut command, compiler, None);
    } else if !compiler.is_nvcc() {
        command.args(configured_args);
        remove_launchers_from_path(&mut command, compiler, None);
    } else if compiler.config.os == Os::Windows {
        configure_windows_nvcc(&mut command, compiler);
    }

    command.env(NESTED_VARIABLE, env::var_os(NESTED_VARIABLE).unwrap_or_else(|| "1".into()));
    command
}

/// Returns a command that runs the real compiler, either directly or through sccache.
fn select_program(compiler: &Compiler, sccache: Option<&SccacheClient>) -> Command {
    // hipcc and icpx never go through sccache, which would miss a header that only device code includes.
    if let Some(sccache) = sccache
        && !compiler.is_from_clang_toolkit()
    {
        // sccache recognises nvcc by its file name, so it is given this launcher. When sccache calls
        // the launcher, that is a nested call, which passes straight through to the real nvcc.
        let wrapped = if compiler.is_nvcc() { compiler.executable } else { &compiler.program().path };
        let mut command = Command::new(&sccache.program);
        command.arg(wrapped).envs(sccache.variables.iter().cloned()).env_remove(RECACHE_VARIABLE);
        return command;
    }

    if compiler.is_nvcc() {
        let mut command = Command::new(ascii_path(&compiler.launcher_dir().with_file_name(REAL_NVCC)));
        // nvcc prints the name that it was run by, and CMake recognises it by that name.
        child::set_program_name(&mut command, compiler.executable);
        command
    } else if compiler.is_msvc_linker() {
        Command::new(compiler.config.cxx.path.with_file_name("link.exe"))
    } else {
        Command::new(&compiler.program().path)
    }
}

fn configure_windows_nvcc(command: &mut Command, compiler: &Compiler) {
    // nvcc takes `cl` from PATH, whatever `-ccbin` says, and looks for Visual Studio in the folders above it.
    remove_launchers_from_path(command, compiler, compiler.config.cxx.path.parent());
    if let Ok(working_dir) = camino::absolute_utf8(".") {
        command.current_dir(ascii_path(&working_dir));
    }
    command.envs(TEMPORARY_VARIABLES.iter().map(|name| (name, tool_safe_temp_dir())));
}

/// Removes the view's launchers from the command's PATH, and puts `first_dir` at its front.
///
/// The real compiler may be a wrapper script that looks up a compiler on PATH. It must not find this
/// launcher again.
fn remove_launchers_from_path(command: &mut Command, compiler: &Compiler, first_dir: Option<&Utf8Path>) {
    let is_launcher_dir =
        |dir: &Path| dir.to_str().is_some_and(|dir| Os::CURRENT.is_same_path(dir, compiler.launcher_dir()));
    let old_path = env::var_os("PATH").unwrap_or_default();

    let mut dirs = Vec::new();
    if let Some(dir) = first_dir {
        dirs.push(PathBuf::from(dir));
    }
    dirs.extend(env::split_paths(&old_path).filter(|dir| !is_launcher_dir(dir)));
    command.env("PATH", env::join_paths(dirs).unwrap_or(old_path));
}

/// Returns `arg` in a spelling that the program that receives it can handle.
fn respell_argument(arg: &str, compiler: &Compiler, sccache: Option<&SccacheClient>) -> String {
    // Before version 0.16, sccache takes the value of the long option for a second source, and then
    // caches nothing.
    if arg == "--dependency-output" && sccache.is_some() {
        return "-MF".to_owned();
    }
    if cfg!(windows)
        && compiler.is_nvcc()
        && !arg.is_ascii()
        && let Some(respelled) = with_ascii_folder(arg)
    {
        return respelled;
    }
    arg.to_owned()
}

/// Returns an ASCII spelling of `path`, if it has one.
///
/// On Windows, nvcc reads every path in the system's code page: its own path, its working folder and
/// its arguments. It misreads any character that the code page lacks.
fn ascii_path(path: &Utf8Path) -> Utf8PathBuf {
    if path.as_str().is_ascii() { path.to_owned() } else { tool_safe_path(path) }
}

/// Respells the folder of the absolute Windows path in `arg`, such as `-IC:\José`, in ASCII. Returns
/// `None` if `arg` holds no such path, or if it defines a macro.
fn with_ascii_folder(arg: &str) -> Option<String> {
    let colon = arg.find(":\\").or(arg.find(":/"))?;
    let drive_letter = colon.checked_sub(1)?;
    let (option, path) = arg.split_at_checked(drive_letter)?;
    if option.starts_with("-D") {
        return None;
    }

    // A file keeps its own name, because nvcc's behaviour depends on it.
    let path = Utf8Path::new(path);
    let respelled = if path.is_dir() {
        tool_safe_path(path)
    } else {
        tool_safe_path(path.parent()?).join(path.file_name()?)
    };
    Some(format!("{option}{respelled}"))
}
