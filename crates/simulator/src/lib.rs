//! Runs the scheduling policy on a simulated machine, with compiles of known cost. Only tests and
//! benchmarks use this crate.
//!
//! The model is simple:
//!
//! - A build system offers the files in order, a limited number at a time.
//! - Each thread's memory rises evenly to its peak during the first half of its first target, and then
//!   stays there. That is harsher than a real compiler.
//! - When there are more threads than CPUs, the threads share the CPUs equally.

#![forbid(unsafe_code)]

mod report;
mod scenario;
mod simulation;

pub use report::{CompileStart, SimulationReport};
pub use scenario::{SimulatedFile, SimulatedMachine, lower_bound_seconds};
pub use simulation::simulate_build;
