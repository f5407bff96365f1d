//! Runs a command without asking the governor: outside a gpuwheel build, or when it compiles nothing.

use std::{
    env,
    io::{self, Write},
    process::Command,
};

use gpuwheel_model::{launcher::THREADS_VARIABLE, text};

use super::{EXIT_FAILURE, EXIT_SUCCESS, child, compiler::Compiler, invocation::Invocation};
use crate::protocol::{CompileJob, NESTED_VARIABLE, ResultVisibility, UNGOVERNED};

/// Runs the real compiler at once, and returns the launcher's exit code.
pub(super) fn run(
    compiler: &Compiler,
    job: Option<&CompileJob>,
    visibility: ResultVisibility,
) -> io::Result<i32> {
    let threads = env::var(THREADS_VARIABLE).ok().and_then(|value| value.parse().ok()).unwrap_or(1);
    let mut invocation = Invocation::new(compiler, &compiler.args, job, threads, None)?;
    if job.is_some() {
        invocation.command.env(NESTED_VARIABLE, UNGOVERNED);
    }

    if visibility != ResultVisibility::Always {
        return run_with_captured_output(&mut invocation.command, visibility);
    }
    if let Some(job) = job {
        report_omitted_gpus(job);
    }
    child::exec_or_wait(&mut invocation.command)
}

/// Runs a compile whose failure the build system must not see.
fn run_with_captured_output(command: &mut Command, visibility: ResultVisibility) -> io::Result<i32> {
    let output = command.output()?;
    if !output.status.success() {
        return Ok(EXIT_FAILURE);
    }
    if visibility.shows_success() {
        io::stdout().write_all(&output.stdout)?;
        io::stderr().write_all(&output.stderr)?;
    }
    Ok(EXIT_SUCCESS)
}

fn report_omitted_gpus(job: &CompileJob) {
    if let Some(source) = &job.source
        && !job.omitted_gpus.is_empty()
    {
        let gpus = text::join(job.omitted_gpus.iter().map(|sm| sm.dotted()), ", ");
        eprintln!("{source}: note: it does not compile for {gpus}, so it keeps its own targets");
    }
}
