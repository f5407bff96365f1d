//! Executes the comments with which a test's source file makes its compile slow, large or failing.
//!
//! The documentation in this crate's `lib.rs` lists these directives.

use std::{path::Path, process, thread, time::Duration};

use anyhow::{Result, bail};

use crate::{diagnostics::cl_error, files::append_line};

const DIRECTIVE_PREFIX: &str = "// fake: ";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Executes every directive in a source file, in order.
pub(crate) fn execute_all(source_path: &str) -> Result<()> {
    let source = fs_err::read(source_path)?;
    for line in String::from_utf8_lossy(&source).lines() {
        if let Some(directive) = line.trim().strip_prefix(DIRECTIVE_PREFIX) {
            execute(directive, source_path)?;
        }
    }
    Ok(())
}

fn execute(directive: &str, source_path: &str) -> Result<()> {
    match directive.split_once(' ').unwrap_or_default() {
        ("hold-mib", mib) => {
            // Filling the memory with ones makes the system commit it, and leaking keeps it until exit.
            let byte_count = mib.parse::<usize>()? << 20;
            std::hint::black_box(vec![1_u8; byte_count].leak());
        }
        ("sleep-seconds", seconds) => thread::sleep(Duration::try_from_secs_f64(seconds.parse()?)?),
        ("append-pid", file) => append_line(file.as_ref(), &process::id().to_string())?,
        ("wait-while", file) => {
            while Path::new(file).exists() {
                thread::sleep(POLL_INTERVAL);
            }
        }
        ("out-of-heap-once", marker_file) => {
            if !Path::new(marker_file).exists() {
                fs_err::write(marker_file, "")?;
                return Err(cl_error(format!(
                    "{source_path}(1): fatal error C1060: compiler is out of heap space"
                )));
            }
        }
        _ => bail!("`{directive}` is not a known directive"),
    }
    Ok(())
}
