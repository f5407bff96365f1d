//! The command line of this repository's chores: the lints, tests, benchmarks and releases.
//!
//! xtask lists these subcommands in its help and checks their arguments. `crates/chores` runs them.

#![forbid(unsafe_code)]

use std::path::PathBuf;

/// This repository's chores, and then every gpuwheel task
#[derive(clap::Subcommand)]
pub enum Chore {
    /// Check format and lints, and run all tests
    Ci,
    /// Type-check and lint for Windows and macOS
    CheckTargets,
    /// Run the tests as Windows programs: natively, or on Linux under Wine
    TestWindows {
        /// Arguments for `cargo test`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<String>,
    },
    /// Refresh the JSON schema and the generated part of the reference
    Generate,
    /// Make gpuwheel's own wheel and release archive for this system, with checksums
    Dist {
        /// Where they go
        #[arg(long, short, value_name = "DIR", default_value = "dist")]
        out: PathBuf,
    },
    /// Measure the speed and memory targets
    Bench {
        /// Run only these measurements
        names: Vec<String>,
    },
    /// Run the slow checks, such as builds of published packages, which take hours
    Acceptance {
        /// Run only these checks
        names: Vec<String>,
    },
}
