//! After `gpuwheel setup` and `gpuwheel env`, pip and CMake work in an ordinary shell.

use crate::support::{Sandbox, assert_lacks, cuda_toolkit_root, lines_with};

const ACTIVATE_VENV: &str = "test -d .venv || python3 -m venv .venv; . .venv/bin/activate";

/// The `archs` line of `gpuwheel inspect` for a module that is installed in `.venv`.
fn archs_of_installed(sandbox: &Sandbox, module: &str, shell_setup: &str) -> String {
    let output = sandbox.shell(&format!(
        r#"{ACTIVATE_VENV}
           {shell_setup}
           cd tests
           $GPUWHEEL inspect "$(python -c 'import {module}; print({module}.__file__)')""#
    ));
    lines_with(&output, "archs ")
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn pip_installs_each_kind_of_project_as_editable() {
    for (example, module) in [("saxpy", "saxpy"), ("meson", "square_sum"), ("setuptools", "horner")] {
        let sandbox = Sandbox::from_example(example);
        let list_packages = || sandbox.shell(&format!("{ACTIVATE_VENV}; pip list"));
        let packages_before = list_packages();
        sandbox.shell(&format!("{ACTIVATE_VENV}; $GPUWHEEL setup --arch 8.6"));
        assert_eq!(list_packages(), packages_before, "`setup` should install nothing into the environment");

        let install = "load_env --arch 8.6 --shell sh; pip install --quiet --no-build-isolation -e .";
        assert_eq!(archs_of_installed(&sandbox, module, install), "archs sm_86", "{example}");
    }
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn cmake_works_after_the_gpuwheel_executable_is_deleted() {
    let output = Sandbox::from_example("saxpy").shell(
        r#"cp $GPUWHEEL ./copy
           exports=$(./copy env --arch 9.0+PTX)
           eval "$exports"
           rm copy
           cmake -S . -B build -DPython_EXECUTABLE=$(command -v python3) > log
           cmake --build build >> log
           $GPUWHEEL inspect build/*.so"#,
    );

    assert_eq!(lines_with(&output, "archs "), "archs sm_90 compute_90");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn setup_editable_installs_into_the_active_environment() {
    let sandbox = Sandbox::from_example("meson");
    for arch in ["80", "90"] {
        let install = format!("$GPUWHEEL setup --editable --arch {arch} > /dev/null");
        assert_eq!(archs_of_installed(&sandbox, "square_sum", &install), format!("archs sm_{arch}"));
    }
}

#[test]
fn second_env_replaces_the_first_and_plan_finds_the_real_tools_behind_it() {
    let sandbox = Sandbox::from_example("setuptools");

    let variables = sandbox.shell(
        "load_env --accelerator cu126 --arch 8.0
         load_env --accelerator cu129 --arch 9.0
         echo $PATH $LD_LIBRARY_PATH $PYTHONPATH $CC $CMAKE_ARGS",
    );
    assert_lacks(&variables, "80-real");
    assert_eq!(variables.matches("/views/").count(), 3, "{variables}");

    let plan = sandbox.shell("load_env --accelerator cu129 --arch 9.0; $GPUWHEEL plan --json");
    let plan: serde_json::Value = serde_json::from_str(&plan).unwrap();
    assert_eq!(plan["accelerator"]["root"], cuda_toolkit_root("12.9"));
    assert_lacks(plan["compiler"]["cxx"]["path"].as_str().unwrap(), "/views/");
}
