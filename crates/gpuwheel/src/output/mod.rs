//! Everything that people and scripts read. Progress goes to standard error,
//! and only a task's result goes to standard output.

mod console;
pub(crate) mod describe;
mod progress;
pub(crate) mod shell;

use std::{
    io::{self, Write},
    time::Duration,
};

pub(crate) use console::Console;
pub(crate) use progress::Progress;
use serde_json::Value;

pub(crate) const JSON_SCHEMA: u32 = 1;

pub(crate) fn print_json(mut object: Value) {
    object["schema"] = JSON_SCHEMA.into();
    print(&format!("{object:#}\n"));
}

/// A reader that has gone away, such as `head`, is no error.
fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

/// `0.4s`, `12s`, `3m05s`, `1h02m`.
pub(crate) fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}
