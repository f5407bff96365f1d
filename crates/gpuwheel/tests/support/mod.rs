//! Helpers for the Linux test programs that run the real `gpuwheel` command.
#![allow(dead_code, unused_imports, reason = "each test program uses only some of the helpers")]

mod masking;
mod outcome;
mod processes;
mod projects;
mod sandbox;
mod wheels;

pub(crate) use masking::mask;
pub(crate) use outcome::{Compiles, Outcome, assert_contains, assert_lacks, lines_with};
pub(crate) use processes::{is_alive, send_signal, wait_until};
pub(crate) use projects::{BUILD_FOR_CPU, COMPILE_KERNEL, COMPILE_MODULE, GIT, KERNEL};
pub(crate) use sandbox::{GPUWHEEL, Sandbox, cuda_toolkit_root, python_version};
