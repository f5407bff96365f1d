//! After `setup` and `env`, ordinary tools work in an ordinary shell.

use crate::support::Sandbox;

const IN_VENV: &str = "test -d .venv || python3 -m venv .venv; . .venv/bin/activate";

#[test]
fn pip_installs_each_kind_of_project_as_editable() {
    for (example, module) in [("saxpy", "saxpy"), ("meson", "square_sum"), ("setuptools", "horner")] {
        let sandbox = Sandbox::example(example);
        let told = sandbox.sh(&format!(
            "{IN_VENV}; pip list > before; $GPUWHEEL setup --arch 8.6; pip list | cmp - before
             eval \"$($GPUWHEEL env --arch 8.6 --shell sh)\"
             pip install --quiet --no-build-isolation -e .
             cd tests; $GPUWHEEL inspect \"$(python -c 'import {module}; print({module}.__file__)')\""
        ));
        assert!(told.contains("archs sm_86\n"), "{example}: {told}");
    }
}

#[test]
fn cmake_works_after_the_program_itself_is_gone() {
    let sandbox = Sandbox::example("saxpy");
    let told = sandbox.sh(
        "cp $GPUWHEEL ./copy; eval \"$(./copy env --arch 9.0+PTX)\"; rm copy
         cmake -S . -B build -DPython_EXECUTABLE=$(command -v python3) > log; cmake --build build >> log; $GPUWHEEL inspect build/*.so"
    );
    assert!(told.contains("archs sm_90 compute_90\n"), "{told}");
}

#[test]
fn setup_editable_installs_into_the_chosen_python() {
    let sandbox = Sandbox::example("meson");
    for arch in ["80", "90"] {
        let told = sandbox.sh(&format!(
            "{IN_VENV}; $GPUWHEEL setup --editable --arch {arch}
             cd tests; $GPUWHEEL inspect \"$(python -c 'import square_sum; print(square_sum.__file__)')\""
        ));
        assert!(told.contains(&format!("archs sm_{arch}\n")), "{told}");
    }
}

#[test]
fn a_second_env_replaces_the_first_and_sees_through_it() {
    let sandbox = Sandbox::example("setuptools");
    let once = "eval \"$($GPUWHEEL env --accelerator cu129 --arch 9.0)\"";
    let show = "echo $PATH $LD_LIBRARY_PATH $PYTHONPATH $CC $CMAKE_ARGS";
    let after_another =
        sandbox.sh(&format!("eval \"$($GPUWHEEL env --accelerator cu126 --arch 8.0)\"; {once}; {show}"));
    assert!(!after_another.contains("80-real"), "{after_another}");
    assert_eq!(after_another.matches("/views/").count(), 3, "{after_another}");

    let plan: serde_json::Value =
        serde_json::from_str(&sandbox.sh(&format!("{once}; $GPUWHEEL plan --json"))).unwrap();
    assert_eq!(plan["accelerator"]["root"], Sandbox::toolkit("12.9"));
    assert!(!plan["compiler"]["cxx"]["path"].as_str().unwrap().contains("/views/"));
}
