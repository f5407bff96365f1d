//! `gpuwheel init` writes a valid starting configuration, and never overwrites one.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::{
    schema::schema_errors,
    support::{Sandbox, assert_contains, lines_with},
};

/// The parts of the plan that `init` must not change.
fn plan(sandbox: &Sandbox) -> Value {
    // The memory is fixed, because free memory changes from one moment to the next.
    let full_plan = sandbox.succeeds("plan --memory 1GiB --job-memory 1GiB").json;

    let mut plan = json!({});
    for key in ["accelerator", "archs", "env", "origins", "provision", "view", "warnings"] {
        plan[key] = full_plan[key].clone();
    }
    plan
}

#[test]
fn written_configuration_is_valid_and_does_not_change_the_plan() {
    for example in ["saxpy", "torch"] {
        // In the shared cache, another test might fetch something between two plans.
        let sandbox = Sandbox::from_example(example).with_empty_cache("own");
        let plan_before = plan(&sandbox);

        assert_eq!(sandbox.succeeds("init").json["path"], sandbox.dir.join("gpuwheel.toml").as_str());

        assert_eq!(plan(&sandbox), plan_before, "{example}");
        assert_eq!(sandbox.shell("$GPUWHEEL matrix").matches(r#""gpu_arch_type":"cuda""#).count(), 1);
        let config = sandbox.read("gpuwheel.toml");
        assert_eq!(lines_with(&config, "command = "), r#"command = "python -m pytest tests""#);

        // The settings that are commented out pin the same choices.
        sandbox.shell(r"sed -i 's/^# \([a-z]* = \)/\1/' gpuwheel.toml");
        let pinned_plan = plan(&sandbox);
        assert_eq!(pinned_plan["accelerator"]["version"], plan_before["accelerator"]["version"], "{config}");
        assert_eq!(pinned_plan["archs"], plan_before["archs"], "{config}");
        assert_contains(pinned_plan["origins"]["archs"].as_str().unwrap(), "gpuwheel.toml");
        assert_eq!(schema_errors(&sandbox, "gpuwheel.toml"), "");
    }
}

#[test]
fn written_matrix_and_test_command_work() {
    let sandbox = Sandbox::from_pure_project();
    sandbox.write("test/unit/test_plain.py", "import plain\ndef test_version(): assert plain.version == '1'");

    let output = sandbox.shell("$GPUWHEEL init; $GPUWHEEL build-wheel --all; $GPUWHEEL test dist/*.whl 2>&1");

    // pytest prints this.
    assert_contains(&output, "1 passed");
}

#[test]
fn machine_that_cannot_build_the_project_still_gets_a_file() {
    let sandbox = Sandbox::from_pure_project();
    sandbox.append("pyproject.toml", "requires-python = '>=4'");

    assert_snapshot!(
        sandbox.succeeds("init").messages_with("needs >=4"),
        @"warning the file says nothing of this machine, which cannot build the project: [PYTHON] is Python [VERSION], and plain needs >=4"
    );
    assert_snapshot!(sandbox.read("gpuwheel.toml"), @r"
    # gpuwheel's configuration. Its keys are the options of `gpuwheel build-wheel --help`.
    # `gpuwheel schema` prints a JSON schema, with which editors complete them.
    schema = 1
    ");

    // The schema's number may also be written as a string.
    sandbox.replace_in("gpuwheel.toml", "schema = 1", "schema = \"1\"");
    sandbox.shell("$GPUWHEEL matrix");
}

#[test]
fn init_changes_no_file_when_it_refuses() {
    for (shell_setup, cause) in [
        ("echo 'not toml' > gpuwheel.toml", "bad-usage"),
        ("touch GPUWheel.toml", "bad-usage"),
        ("ln -s nowhere gpuwheel.toml", "bad-usage"),
        ("echo '[tool.gpuwheel]' >> pyproject.toml", "bad-usage"),
        ("echo '[' >> pyproject.toml", "bad-config"),
        ("rm pyproject.toml", "bad-input"),
    ] {
        let sandbox = Sandbox::from_pure_project();
        sandbox.shell(shell_setup);
        let names_and_contents = || sandbox.shell("ls -A; find . -type f -exec cat {} +");
        let before = names_and_contents();

        sandbox.fails("init", 2, cause);

        assert_eq!(names_and_contents(), before, "{shell_setup}");
    }
    Sandbox::new().fails("init flash-attn", 2, "bad-input");
}
