//! Runs the real Windows command with Windows Python and NVIDIA's nvcc.exe. MSVC is a fake.
//!
//! `cargo xtask test-windows` runs these tests, under Wine on Linux.
#![cfg(windows)]

mod building;
mod discovery;
mod recovery;
mod sandbox;
