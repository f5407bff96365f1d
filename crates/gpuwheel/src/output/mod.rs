//! Everything that people and scripts read. Progress goes to standard error,
//! and only a task's result goes to standard output.

mod console;
pub(crate) mod contents;
pub(crate) mod describe;
mod github;
pub(crate) mod html;
mod progress;
mod secrets;
pub(crate) mod shell;
pub(crate) mod timings;

use std::io::{self, Write};

pub(crate) use console::Console;
use gpuwheel_host::Variables;
use gpuwheel_model::Cause;
pub(crate) use progress::Progress;
use serde_json::{Value, json};

pub(crate) const JSON_SCHEMA: u32 = 1;

fn print_json(mut object: Value) {
    object["schema"] = JSON_SCHEMA.into();
    print(&format!("{object:#}\n"));
}

/// A reader that has gone away, such as `head`, is no error.
fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

/// A command line that clap refused, or a request for help.
pub(crate) fn print_usage(error: &clap::Error) {
    let message = error.to_string();
    let shown = secrets::of_process(&Variables::of_process()).hide(&message).into_owned();
    // Only clap knows how to colour it.
    let _ = if shown == message || !error.use_stderr() {
        error.print()
    } else {
        io::stderr().write_all(shown.as_bytes())
    };
    if error.use_stderr() && std::env::args_os().any(|arg| arg == "--json") {
        print_json(json!({ "error": { "cause": Cause::BadUsage, "message": shown.trim() } }));
    }
}

/// The JSON schema of the configuration, which holds nothing of the user's.
pub(crate) fn print_schema(schema: &str) {
    print(schema);
}
