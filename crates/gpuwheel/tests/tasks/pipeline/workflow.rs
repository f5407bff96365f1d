//! The generated GitHub workflow passes its linters, and its Linux steps work.

use crate::support::{GIT, Sandbox, assert_contains, python_version};

/// The `pipeline` example as a git repository that has gpuwheel's action where the workflow expects it.
fn example_repository() -> Sandbox {
    let sandbox = Sandbox::from_example("pipeline");
    let action_dir = gpuwheel_devkit::repository().join("ci");
    sandbox.shell(&format!("git init -q; mkdir -p .github/gpuwheel; cp -R '{action_dir}' .github/gpuwheel"));
    sandbox
}

#[test]
fn workflow_passes_actionlint_and_zizmor_and_check_notices_a_stale_one() {
    let actionlint = gpuwheel_devkit::from_conda(&["actionlint"]).unwrap().join("actionlint");
    let zizmor = gpuwheel_devkit::from_pypi(&["zizmor"]).unwrap().join("bin/zizmor");
    let sandbox = example_repository();
    let config = sandbox.read("gpuwheel.toml");
    assert!(config.lines().count() <= 25, "a whole pipeline should need only a short configuration");
    sandbox.fails("workflow --check", 1, "stale-workflow");

    let original_setting = "publish = \"cuda13.0\"";
    // This environment's name needs quoting in YAML, and looks like a placeholder of the template.
    let awkward_settings = "environment = \"a: 'b' #@@TAGS@@\"\npublish = 'cpu'";
    for settings in [awkward_settings, "", original_setting] {
        sandbox.write("gpuwheel.toml", &config.replace(original_setting, settings));
        sandbox.fails("workflow --check", 1, "stale-workflow");
        sandbox.succeeds("workflow");
        sandbox.shell(actionlint.as_str());
        sandbox.shell(&format!(
            "{zizmor} --offline .github/workflows/wheels.yml .github/gpuwheel/ci/action.yml"
        ));
    }

    // A checkout with Windows line ends is not stale.
    sandbox.replace_in(".github/workflows/wheels.yml", "\n", "\r\n");
    sandbox.succeeds("workflow --check");

    // The configuration cannot inject a GitHub expression.
    sandbox.append("gpuwheel.toml", "environment = '${{ secrets.KEY }}'");
    sandbox.fails("workflow", 2, "bad-config");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn workflows_linux_steps_go_from_the_matrix_to_an_installable_wheel() {
    let sandbox = example_repository();
    sandbox.replace_in("gpuwheel.toml", "3.11", python_version());
    // One small package replaces FFmpeg here. The acceptance check `ffmpeg` uses all five versions.
    sandbox.replace_in("gpuwheel.toml", r#"ffmpeg = ["4", "5", "6", "7", "8"]"#, "yaml = ['0.2']");
    sandbox.replace_in("gpuwheel.toml", "--verbose", "-k inverts");
    sandbox.succeeds("workflow");
    sandbox.write(".github/run_workflow.py", include_str!("run_workflow.py"));
    sandbox.shell(&format!("git add .; {GIT} commit -qm release; git tag v1.2.0"));
    let pyyaml_dir = gpuwheel_devkit::from_pypi(&["pyyaml"]).unwrap();

    let output =
        sandbox.shell(&format!("PYTHONPATH={pyyaml_dir} python3 .github/run_workflow.py cuda13_0 2>&1"));

    for phrase in [
        "11 build jobs",
        "::group::Build frames",
        "Ran 1 test",
        "| frames-1.2.0+cu130-",
        "published frames-1.2.0-cp3",
    ] {
        assert_contains(&output, phrase);
    }
    sandbox.shell(
        r#"python3 -m pip install --quiet --target site --index-url "file://$PWD/.runs/artifacts/index/cu130" frames
           test -f site/frames/_core.*.so"#,
    );
}
