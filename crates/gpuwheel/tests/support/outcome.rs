//! The result of one run of `gpuwheel --json`, and assertions on output.

use std::{collections::BTreeSet, process::Output};

use camino::Utf8Path;
use serde_json::Value;

use super::masking::mask;

/// What a finished `gpuwheel --json` returned and printed.
pub(crate) struct Outcome {
    pub(crate) exit_code: i32,
    /// The standard output, parsed.
    pub(crate) json: Value,
    /// The messages for people.
    pub(crate) stderr: String,
}

/// How many files a build compiled.
#[derive(Debug, PartialEq)]
pub(crate) struct Compiles {
    pub(crate) total: u64,
    /// How many of the total came from the object cache.
    pub(crate) cached: u64,
}

impl Outcome {
    pub(crate) fn from_output(output: &Output) -> Self {
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let json: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}\n{stderr}"));
        assert_eq!(json["schema"], 1);
        Self { exit_code: output.status.code().unwrap(), json, stderr }
    }

    #[track_caller]
    pub(crate) fn assert_success(&self) {
        assert_eq!(self.exit_code, 0, "{}", self.stderr);
    }

    #[track_caller]
    pub(crate) fn assert_failure(&self, exit_code: i32, cause: &str) {
        assert_eq!(self.json["error"]["cause"], cause, "{}", self.stderr);
        assert_eq!(self.exit_code, exit_code, "{}", self.stderr);
    }

    /// The errors and remedies as the user sees them, masked for a snapshot. The log's path is left out.
    #[track_caller]
    pub(crate) fn error(&self) -> String {
        let from_first_error = self.stderr.lines().skip_while(|line| !line.trim_start().starts_with("error"));
        let lines: Vec<_> = from_first_error.map(unindent).filter(|line| !line.starts_with("log ")).collect();
        assert!(!lines.is_empty(), "no error in:\n{}", self.stderr);
        mask(&lines.join("\n"))
    }

    /// The error under a heading, for a snapshot that collects the errors of several cases.
    #[track_caller]
    pub(crate) fn error_under(&self, heading: &str) -> String {
        format!("# {}\n{}\n\n", mask(heading), self.error())
    }

    /// The messages that contain `phrase`, masked for a snapshot.
    #[track_caller]
    pub(crate) fn messages_with(&self, phrase: &str) -> String {
        lines_with(&self.stderr, phrase)
    }

    /// The content of the run's log file.
    pub(crate) fn log(&self) -> String {
        fs_err::read_to_string(self.json["log"].as_str().unwrap()).unwrap()
    }

    /// The path of the first wheel.
    pub(crate) fn wheel(&self) -> &Utf8Path {
        self.json["wheels"][0]["path"].as_str().unwrap().into()
    }

    /// The file name of the first wheel.
    pub(crate) fn wheel_name(&self) -> &str {
        self.wheel().file_name().unwrap()
    }

    /// The SHA-256 that gpuwheel reported for the first wheel.
    pub(crate) fn wheel_sha256(&self) -> &str {
        self.json["wheels"][0]["sha256"].as_str().unwrap()
    }

    pub(crate) fn compiles(&self) -> Compiles {
        let count = |key| self.json["compiles"][key].as_u64().unwrap_or_else(|| panic!("{}", self.stderr));
        Compiles { total: count("total"), cached: count("cached") }
    }

    /// The CUDA targets that NVIDIA's `cuobjdump` finds in the first wheel, sorted and joined by spaces.
    /// Panics if gpuwheel reported other targets.
    pub(crate) fn cuda_targets(&self) -> String {
        let found = gpuwheel_devkit::cuobjdump_targets(self.wheel()).unwrap();
        let reported: BTreeSet<String> =
            serde_json::from_value(self.json["wheels"][0]["archs"].clone()).unwrap();
        assert_eq!(found, reported);
        Vec::from_iter(found).join(" ")
    }
}

/// Removes the padding that right-aligns gpuwheel's labels, which an inline snapshot cannot hold.
/// A line that continues a message is indented by two spaces.
fn unindent(line: &str) -> String {
    match line.strip_prefix("         ") {
        Some(continuation) => format!("  {continuation}"),
        None => line.trim_start().to_owned(),
    }
}

/// The lines of `output` that contain `phrase`, trimmed and masked for a snapshot. Panics if there are none.
#[track_caller]
pub(crate) fn lines_with(output: &str, phrase: &str) -> String {
    assert_contains(output, phrase);
    let lines: Vec<_> = output.lines().filter(|line| line.contains(phrase)).map(str::trim).collect();
    mask(&lines.join("\n"))
}

/// For another program's output, or for a value that masking would hide. Otherwise use a snapshot.
#[track_caller]
pub(crate) fn assert_contains(output: &str, phrase: &str) {
    assert!(output.contains(phrase), "`{phrase}` is missing from:\n{output}");
}

#[track_caller]
pub(crate) fn assert_lacks(output: &str, phrase: &str) {
    assert!(!output.contains(phrase), "`{phrase}` should not be in:\n{output}");
}
