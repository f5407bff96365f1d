//! The `explain` command, on every system.

use insta::assert_snapshot;
use serde_json::{Value, json};

/// A linker error, as Docker's build log shows it.
const LOG: &str =
    "#9 4.210 /usr/bin/ld: cannot find -lcublas\n#9 4.211 collect2: error: ld returned 1 exit status\n";

/// Runs `gpuwheel explain` in a folder whose `build.log` holds `LOG`, checks its exit code, and returns its stdout.
#[track_caller]
fn explain(args: &str, stdin: &str, exit_code: i32) -> String {
    let dir = tempfile::tempdir().unwrap();
    fs_err::write(dir.path().join("build.log"), LOG).unwrap();

    let all_args = format!("explain {args}");
    let command = duct::cmd(env!("CARGO_BIN_EXE_gpuwheel"), all_args.split_whitespace()).dir(dir.path());
    let output = command.stdin_bytes(stdin).stdout_capture().stderr_null().unchecked().run().unwrap();

    assert_eq!(output.status.code(), Some(exit_code), "{all_args}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn explain_as_json(args: &str, stdin: &str, exit_code: i32) -> Value {
    serde_json::from_str(&explain(&format!("{args} --json"), stdin, exit_code)).unwrap()
}

#[test]
fn reads_a_file_or_standard_input() {
    let from_file = explain_as_json("build.log", "", 0);

    assert_snapshot!(format!("{from_file:#}"), @r#"
    {
      "cause": "missing-library",
      "evidence": [
        "/usr/bin/ld: cannot find -lcublas"
      ],
      "remedy": "Install this library's development package, or add its folder to LIBRARY_PATH (LIB on Windows).",
      "schema": 1
    }
    "#);
    assert_eq!(explain_as_json("-", LOG, 0), from_file);
    assert_eq!(explain_as_json("", LOG, 0), from_file);
}

#[test]
fn unknown_cause_is_null_and_not_a_failure() {
    assert_eq!(
        explain_as_json("", "", 0),
        json!({ "schema": 1, "cause": null, "evidence": [], "remedy": null })
    );

    let error = "a.cpp:1:2: error: expected ';'";
    assert_eq!(explain("", error, 0), format!("   cause unknown\nevidence {error}\n"));
}

#[test]
fn log_that_cannot_be_read_is_bad_input() {
    for path in ["absent.log", "."] {
        assert_eq!(explain_as_json(path, "", 2)["error"]["cause"], "bad-input", "{path}");
    }
}
