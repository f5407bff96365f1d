//! Tests of the engine, run in this process with a fake backend and no console.
//! Planning, postprocessing and the wheel's checks are the real ones.

mod cells;
mod fakes;
mod fixes;
mod order;
mod outcomes;
