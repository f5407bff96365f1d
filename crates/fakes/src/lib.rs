//! Fakes for what the Windows tests cannot install: Visual Studio, and additional CUDA toolkits.
//!
//! The fake tools follow Microsoft's documented behaviour, and use MinGW's gcc to compile and link.
//! Each call of a fake tool is logged to the file that [`LOG_VARIABLE`] names.
//!
//! A test can control the fake `cl /c` with comments in the source file. It executes them in order:
//!
//! ```text
//! // fake: hold-mib 300            Allocates and touches 300 MiB, and keeps it until the end.
//! // fake: sleep-seconds 1.5       Sleeps.
//! // fake: append-pid FILE         Appends a line with its process id to FILE.
//! // fake: wait-while FILE         Waits as long as FILE exists.
//! // fake: out-of-heap-once FILE   If FILE does not exist, creates it and fails with error C1060.
//! ```

#![forbid(unsafe_code)]

mod call_log;
mod cuda;
mod fake_tool;
mod files;
mod program_files;
mod test_kit;
mod visual_studio;

pub use call_log::{LOG_VARIABLE, logged_calls};
pub use cuda::CudaToolkit;
pub use fake_tool::{FakeTool, Toolset, ToolsetTarget};
pub use program_files::ProgramFiles;
pub use test_kit::TestKit;
pub use visual_studio::{VisualStudio, VisualStudioEdition};
