//! The executable behind every fake tool. It acts as the tool that a test installed it as.

mod cl;
mod cl_options;
mod command_line;
mod diagnostics;
mod directives;
mod files;
mod librarian;
mod link;
mod linker_args;
mod mingw;
mod nvcc;
mod vswhere;

use std::{env, process};

use anyhow::Result;
use gpuwheel_fakes::{FakeTool, LOG_VARIABLE};

use crate::diagnostics::ToolFailure;

fn main() -> Result<()> {
    let command_line: Vec<_> = env::args().collect();
    if let Some(log) = env::var_os(LOG_VARIABLE) {
        files::append_line(log.as_ref(), &serde_json::to_string(&command_line)?)?;
    }

    let args = &command_line[1..];
    let result = match FakeTool::from_current_executable()? {
        FakeTool::Cl(toolset) => cl::run(&toolset, args),
        FakeTool::Link(toolset) => link::run(&toolset, args),
        FakeTool::Lib(toolset) => librarian::run(&toolset, args),
        FakeTool::Nvcc { version, gpu_codes } => nvcc::run(version, &gpu_codes, args),
        FakeTool::Vswhere => vswhere::run(args),
    };

    // A failure that the real tool would also have is reported in that tool's way. Any other error is
    // a problem with the fake itself.
    if let Err(error) = &result
        && let Some(ToolFailure { message, exit_code }) = error.downcast_ref()
    {
        diagnostics::print_lines(message);
        process::exit(*exit_code);
    }
    result
}
