//! Finds the first real error in a build log, and its cause. Memory use does not grow with the log.
//!
//! A log passes through these modules in order:
//!
//! 1. `decode` turns bytes into lines.
//! 2. `clean` and `prefix` remove colours, timestamps and similar additions from each line.
//! 3. `window` collects the lines in a buffer of bounded size.
//! 4. `index` finds the places in that buffer where a phrase from `data/` may start.
//! 5. `classifier` matches the phrases there, and decides whether each line is an error, a warning
//!    or a sign of progress.
//! 6. `selector` chooses the one error that made the build fail.

#![forbid(unsafe_code)]

mod classifier;
mod clean;
mod compiler_output;
mod decode;
mod evidence;
mod explanation;
mod index;
mod matcher;
mod phrase;
mod phrase_syntax;
mod prefix;
mod quoted_source;
mod rules;
mod scanner;
mod selector;
mod signs;
mod window;

use std::io::{self, Read};

pub use compiler_output::{MemoryFailure, find_memory_failure, is_compiler_error};
pub use explanation::Explanation;
pub use scanner::LogScanner;

/// Reads a log to its end and explains the failure in it. The log may come from any tool and have
/// any encoding.
// This function is not generic, so that its loops are compiled at this crate's optimisation level
// and not at the caller's.
pub fn explain(log: &mut dyn Read) -> io::Result<Explanation> {
    let mut scanner = LogScanner::default();
    decode::read_lines(log, |line| scanner.read_line_bytes(line))?;
    Ok(scanner.finish())
}
