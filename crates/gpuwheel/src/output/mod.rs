//! Formats and prints everything that people and scripts read.
//!
//! Only a task's result goes to standard output. Progress, warnings and errors go to standard error.

mod console;
pub(crate) mod contents;
pub(crate) mod describe;
mod github;
pub(crate) mod html;
mod progress;
mod secrets;
pub(crate) mod shell;
pub(crate) mod timings;
pub(crate) mod wheel_result;

use std::io::{self, Write};

pub(crate) use console::Console;
use gpuwheel_host::Env;
use gpuwheel_model::Cause;
pub(crate) use secrets::secrets_of_process;
use serde_json::{Value, json};

/// The version of the `--json` format. Every JSON result has it under the key `schema`.
pub(crate) const JSON_SCHEMA: u32 = 1;

fn print_json(mut object: Value) {
    object["schema"] = JSON_SCHEMA.into();
    print(&format!("{object:#}\n"));
}

/// Writes to standard output. Errors are ignored, because a reader such as `head` may close the pipe early.
fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

/// Prints clap's message about a bad command line, or the help or version that the user asked for.
pub(crate) fn print_usage(error: &clap::Error) {
    let message = error.to_string();
    let redacted = secrets_of_process(&Env::from_process()).redact(&message).into_owned();
    let is_bad_usage = error.use_stderr();

    if is_bad_usage && redacted != message {
        let _ = io::stderr().write_all(redacted.as_bytes());
    } else {
        // Only clap can colour the message, so clap prints it whenever there is no secret to hide.
        let _ = error.print();
    }

    // Parsing has failed, so `--json` can only be looked for among the raw arguments.
    if is_bad_usage && std::env::args_os().any(|argument| argument == "--json") {
        print_json(json!({ "error": { "cause": Cause::BadUsage, "message": redacted.trim() } }));
    }
}

/// Prints the configuration's JSON schema. It holds no user data, so there are no secrets to hide.
pub(crate) fn print_schema(schema: &str) {
    print(schema);
}
