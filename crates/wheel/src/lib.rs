//! Reads wheels and the binaries in them. It knows nothing of compilers, runs
//! none of a wheel's code, and holds no binary in memory.

mod archive;
mod binary;
mod check;
mod elf;
mod fatbin;

pub use archive::{Inspection, inspect, sha256};
pub use binary::Binary;
pub use check::{Expectation, Shortfall, Verdict, check};
