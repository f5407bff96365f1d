//! Runs a short command, such as `nvcc --version`, to learn about a tool.

use std::{fmt, io, time::Duration};

use camino::Utf8Path;

use crate::Env;

/// How long a probe may take, so that a tool that hangs does not hang gpuwheel.
///
/// The limit allows for a cold network disk. macOS and Windows get longer: after a reboot, xcrun's first
/// run or a virus scanner's first check of a program can alone take most of the Linux limit.
const TIMEOUT: Duration = Duration::from_secs(if cfg!(target_os = "linux") { 20 } else { 120 });

/// The reason why a tool or toolkit cannot be used, such as "it has no bin/nvcc".
///
/// The text is written to follow the tool's name or path and a colon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeError {
    reason: String,
}

impl ProbeError {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into() }
    }

    /// Returns the error for a toolkit folder that lacks `compiler`, or that does not exist at all.
    pub(crate) fn missing_compiler(root: &Utf8Path, compiler: &str) -> Self {
        if root.exists() {
            Self::new(format!("it has no bin/{compiler}"))
        } else {
            Self::new("it does not exist")
        }
    }

    /// Puts `context` and a colon in front of the reason.
    pub(crate) fn context(self, context: &str) -> Self {
        Self::new(format!("{context}: {self}"))
    }
}

impl fmt::Display for ProbeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for ProbeError {}

/// Runs `program` and returns its standard output and standard error together.
///
/// Fails if the program cannot be started, exits with an error or takes too long.
pub fn run_probe(program: &Utf8Path, args: &[&str], env: &Env) -> Result<String, ProbeError> {
    run_probe_with_input(program, args, "", env)
}

/// Does the same as [`run_probe`], and writes `input` to the program's standard input.
pub(crate) fn run_probe_with_input(
    program: &Utf8Path,
    args: &[&str],
    input: &str,
    env: &Env,
) -> Result<String, ProbeError> {
    let cannot_run = |error: io::Error| ProbeError::new(format!("it cannot be run: {error}"));

    let child = duct::cmd(program.as_std_path(), args)
        .env("LC_ALL", "C.UTF-8")
        .full_env(env.for_child_process())
        .stdin_bytes(input)
        .stderr_to_stdout()
        .stdout_capture()
        .unchecked()
        .start()
        .map_err(cannot_run)?;
    let Some(finished) = child.wait_timeout(TIMEOUT).map_err(cannot_run)? else {
        child.kill().map_err(cannot_run)?;
        return Err(ProbeError::new(format!("it gave no answer in {} s", TIMEOUT.as_secs())));
    };

    let output = String::from_utf8_lossy(&finished.stdout).into_owned();
    if finished.status.success() {
        return Ok(output);
    }

    // Prefer the first error to the last line: a wrapper such as hipcc ends by saying only that the
    // compiler failed.
    let first_error = output.lines().find(|line| line.contains("error: "));
    let reason = first_error.or(last_line(&output)).unwrap_or("no output");
    Err(ProbeError::new(format!("it failed ({}): {reason}", finished.status)))
}

/// Returns the last line of a tool's output that is not blank.
pub(crate) fn last_line(output: &str) -> Option<&str> {
    output.trim().lines().last()
}
