//! Runs the compiler once, in a process group or job object of its own.
//!
//! The compiler's messages go to files, because the build system must not see those of an attempt that
//! is stopped and repeated.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    process::{Command, ExitStatus},
    time::Duration,
};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_explain::{MemoryFailure, find_memory_failure, is_compiler_error};
use gpuwheel_model::paths::TEMPORARY_VARIABLES;
use gpuwheel_process::tree::remove_partial_output;
use gpuwheel_schedule::{CompileOutcome, ResourceUsage};

use super::{
    EXIT_FAILURE,
    child::{self, ProcessGroup},
    connection::Connection,
};

/// The result of running the compiler once.
pub(super) struct FinishedAttempt {
    pub(super) status: ExitStatus,
    /// Whether the compiler succeeded, failed by itself, ran out of memory or was killed.
    pub(super) outcome: CompileOutcome,
    /// The CPU time and memory that the compiler used.
    pub(super) usage: ResourceUsage,
    /// The metadata of a file that was created just before the compiler started. It gives the start
    /// time on the file system's own clock, so it can be compared with the times of other files.
    pub(super) start_marker: fs::Metadata,
    /// The file that holds the compiler's standard output.
    pub(super) stdout_file: Utf8PathBuf,
    /// The file that holds the compiler's standard error.
    pub(super) stderr_file: Utf8PathBuf,
}

/// Runs `command` with its messages and temporary files in `scratch_dir`. If the compiler is killed,
/// whatever it wrote of `output` is removed.
pub(super) fn run(
    command: &mut Command,
    output: Option<&Utf8Path>,
    scratch_dir: &Utf8Path,
    governor: &Connection,
) -> io::Result<FinishedAttempt> {
    let stdout_file = scratch_dir.join("stdout");
    let stderr_file = scratch_dir.join("stderr");
    let stdout = File::create(&stdout_file)?;
    let start_marker = stdout.metadata()?;
    command.stdout(stdout).stderr(File::create(&stderr_file)?);
    command.envs(TEMPORARY_VARIABLES.iter().map(|name| (name, scratch_dir)));

    let group = ProcessGroup::spawn(command, output)?;
    governor.compiler_started(group.id())?;
    let (status, usage) = group.wait()?;
    governor.compiler_ended();

    // Both files are searched for the cause of a failure, because MSVC reports errors on standard output.
    let message_files = [stderr_file.as_path(), stdout_file.as_path()];
    let outcome =
        if status.success() { CompileOutcome::Succeeded } else { classify_failure(status, &message_files) };

    // After an ordinary error, nothing is removed. The compiler has cleaned up by itself, and may even
    // have refused to touch the output file.
    let has_crashed = child::describe_crash(status).is_some();
    if has_crashed || matches!(outcome, CompileOutcome::Killed | CompileOutcome::OutOfMemory) {
        if let Some(output) = output {
            remove_partial_output(output);
        }
        remove_temporary_files(scratch_dir, &message_files)?;
    }
    Ok(FinishedAttempt { status, outcome, usage, start_marker, stdout_file, stderr_file })
}

impl FinishedAttempt {
    /// Whether `output` was written during this attempt, judging by its modification time.
    pub(super) fn wrote(&self, output: &Utf8Path) -> bool {
        /// The FAT file system rounds modification times to this precision.
        const TIMESTAMP_PRECISION: Duration = Duration::from_secs(2);

        let Ok(started_at) = self.start_marker.modified() else { return true };
        let written_at = output.metadata().and_then(|metadata| metadata.modified());
        written_at.is_ok_and(|time| time + TIMESTAMP_PRECISION >= started_at)
    }

    /// Copies the compiler's messages to the launcher's own output, and adds a line if the compiler crashed.
    pub(super) fn print_messages(&self, compiler_name: &str) -> io::Result<()> {
        copy_file_to(&self.stdout_file, &mut io::stdout())?;
        copy_file_to(&self.stderr_file, &mut io::stderr())?;
        if let Some(crash) = child::describe_crash(self.status) {
            eprintln!("{compiler_name}: error: the compiler {crash}");
        }
        Ok(())
    }

    /// Returns the compiler's exit code if it fits in a byte, and otherwise a plain failure.
    pub(super) fn exit_code(&self) -> i32 {
        match child::exit_code(self.status) {
            Some(code @ 0..=255) => code,
            _ => EXIT_FAILURE,
        }
    }
}

fn copy_file_to(path: &Utf8Path, stream: &mut impl Write) -> io::Result<()> {
    io::copy(&mut File::open(path)?, stream)?;
    stream.flush()
}

/// Removes the files that a killed compiler left in `scratch_dir`. nvcc's can take up gigabytes.
fn remove_temporary_files(scratch_dir: &Utf8Path, files_to_keep: &[&Utf8Path]) -> io::Result<()> {
    for entry in scratch_dir.read_dir_utf8()?.flatten() {
        if !files_to_keep.contains(&entry.path()) {
            remove_partial_output(entry.path());
        }
    }
    Ok(())
}

/// Decides whether a compiler ran out of memory, was killed, or failed by itself.
fn classify_failure(status: ExitStatus, message_files: &[&Utf8Path]) -> CompileOutcome {
    let message_lines = || read_lines(message_files).chain(child::describe_crash(status));
    match find_memory_failure(message_lines()) {
        Some(MemoryFailure::OutOfMemory) => CompileOutcome::OutOfMemory,
        Some(MemoryFailure::Killed) => CompileOutcome::Killed,
        None => {
            let printed_an_error = message_lines().any(|line| is_compiler_error(&line));
            if child::was_killed(status, printed_an_error) {
                CompileOutcome::Killed
            } else {
                CompileOutcome::Failed
            }
        }
    }
}

/// Returns the lines of all of `paths`, skipping any file that cannot be opened.
fn read_lines(paths: &[&Utf8Path]) -> impl Iterator<Item = String> {
    paths
        .iter()
        .filter_map(|path| File::open(path).ok())
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
        .map(|line| String::from_utf8_lossy(&line).into_owned())
}
