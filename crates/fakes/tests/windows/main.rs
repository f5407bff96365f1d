//! Tests that the fakes behave like the tools that they imitate. `cargo xtask test-windows` runs them.
#![cfg(windows)]

mod compiling;
mod discovery;
mod machine;
mod real_nvcc;
