//! Runs the example xtask in folders outside this checkout, as another repository would.
#![cfg(target_os = "linux")]

use std::{fs, os::unix::fs::PermissionsExt};

use gpuwheel_devkit::{cache_dir, cuobjdump_targets, repository};
use serde_json::Value;
use tempfile::TempDir;

/// A fake `docker`. For `docker run`, it runs the executable that gpuwheel asked to mount, with no container.
const FAKE_DOCKER: &str = r#"#!/bin/sh
case $1 in
  --version) echo 'Docker version 28'; exit;;
  run) ;;
  *) exit;;
esac

# Skip Docker's options up to the `-c` of the container's shell, noting which executable is mounted.
while [ "$1" != -c ]; do
  case $1 in *:/.gpuwheel/gpuwheel:ro) mounted_executable=${1%%:*};; esac
  shift
done

# What is left is: -c SCRIPT sh SHARED_FOLDER /.gpuwheel/gpuwheel ARGUMENTS...
script=$2
shared_folder=$4
shift 5
exec sh -c "$script" sh "$shared_folder" "$mounted_executable" "$@"
"#;

struct Output {
    exit_code: i32,
    stdout: String,
    stderr: String,
}

/// Copies a project from `examples/` to a temporary folder.
fn copy_example(name: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let contents = repository().join("examples").join(name).join(".");
    duct::cmd!("cp", "-R", contents, dir.path()).run().unwrap();
    dir
}

/// Runs the example xtask in `dir`. `args` are separated by spaces.
fn run_xtask(dir: &TempDir, args: &str) -> Output {
    let output = duct::cmd(env!("CARGO_BIN_EXE_example-xtask"), args.split(' '))
        .dir(dir.path())
        .env("GPUWHEEL_CACHE_DIR", cache_dir().unwrap())
        .stdout_capture()
        .stderr_capture()
        .unchecked()
        .run()
        .unwrap();
    Output {
        exit_code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[test]
fn own_subcommands_keep_their_names_flags_and_exit_codes() {
    let dir = tempfile::tempdir().unwrap();

    // `-q` is the subcommand's own flag here, and not gpuwheel's `--quiet`.
    let greeting = run_xtask(&dir, "greet you -q");
    assert_eq!(greeting.exit_code, 0);
    assert_eq!(greeting.stdout, "Hello, you?\n");
    assert_eq!(greeting.stderr, "");
    assert_eq!(run_xtask(&dir, "-q greet you").exit_code, 2);

    // The example's `inspect` hides gpuwheel's, and fails until there is a licence to read.
    assert_eq!(run_xtask(&dir, "inspect").exit_code, 1);
    fs::write(dir.path().join("LICENSE"), "First line\nSecond line").unwrap();
    assert_eq!(run_xtask(&dir, "inspect").stdout, "First line\n");
}

#[test]
fn help_and_suggestions_cover_own_subcommands_and_gpuwheel_tasks() {
    let dir = tempfile::tempdir().unwrap();

    let help = run_xtask(&dir, "--help").stdout;
    assert!(help.contains("\n  greet "), "{help}");
    assert!(help.contains("\n  build-wheel "), "{help}");
    assert_eq!(help.matches("\n  inspect ").count(), 1, "{help}");

    for (typo, suggestion) in [("gret", "'greet'"), ("build-whel", "'build-wheel'")] {
        let output = run_xtask(&dir, typo);
        assert_eq!(output.exit_code, 2, "{}", output.stderr);
        assert!(output.stderr.contains(suggestion), "{}", output.stderr);
    }
}

#[test]
fn xtask_acts_as_the_launcher_in_a_cuda_build() {
    let project = copy_example("setuptools");

    let output = run_xtask(&project, "build-wheel --arch 9.0 --no-cache --json");

    assert_eq!(output.exit_code, 0, "{}", output.stderr);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let wheel = report["wheels"][0]["path"].as_str().unwrap();
    // The project hard-codes further targets, and only the launcher can have dropped them.
    assert_eq!(Vec::from_iter(cuobjdump_targets(wheel.into()).unwrap()), ["sm_90"]);
}

#[test]
fn xtask_writes_and_checks_the_github_workflow() {
    let project = copy_example("pipeline");

    assert_eq!(run_xtask(&project, "workflow --check").exit_code, 1);
    assert_eq!(run_xtask(&project, "workflow").exit_code, 0);
    assert_eq!(run_xtask(&project, "workflow --check").exit_code, 0);
}

#[test]
fn xtask_mounts_and_runs_itself_in_a_container() {
    let project = copy_example("saxpy");
    let docker = project.path().join("docker");
    fs::write(&docker, FAKE_DOCKER).unwrap();
    fs::set_permissions(&docker, PermissionsExt::from_mode(0o755)).unwrap();

    let build = "build-wheel --container builder --container-engine ./docker --cache-dir cache --json";
    let output = run_xtask(&project, &format!("{build} --python 3.99"));

    // Only the gpuwheel inside the container looks for a Python, so this failure proves that it ran.
    assert_eq!(output.exit_code, 3, "{}", output.stderr);
    assert!(output.stdout.contains("found no working Python `3.99`"), "{}", output.stderr);
}
