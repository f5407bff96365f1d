//! Each example builds, holds exactly the requested targets, installs, and passes its own tests.

use crate::support::{Outcome, Sandbox};

fn run_its_tests(sandbox: &Sandbox, built: &Outcome, python_path: &str) {
    sandbox.sh(&format!(
        "python3 -m venv .venv && .venv/bin/pip install --quiet --no-deps --no-index '{}'
         cd tests && PYTHONPATH='{python_path}' ../.venv/bin/python -B -m unittest",
        built.wheel()
    ));
}

fn saxpy_with(accelerator: &str) {
    let sandbox = Sandbox::example("saxpy");
    let built = sandbox.ok(&format!("build-wheel --arch '8.0;9.0+PTX' --accelerator {accelerator}"));
    assert_eq!(built.targets(), "compute_90 sm_80 sm_90");
    assert_eq!(built.json["compiles"]["total"], 2);
    assert_eq!(sandbox.sh("sha256sum dist/* | cut -d ' ' -f 1"), built.json["wheels"][0]["sha256"]);
    let log = fs_err::read_to_string(built.json["log"].as_str().unwrap()).unwrap();
    assert!(
        log.contains(&format!("identification is NVIDIA {}", accelerator.trim_start_matches("cuda"))),
        "{log}"
    );
    run_its_tests(&sandbox, &built, "");
}

#[test]
fn saxpy_with_cuda_12_6() {
    saxpy_with("cuda12.6");
}

#[test]
fn saxpy_with_cuda_12_8() {
    saxpy_with("cuda12.8");
}

#[test]
fn saxpy_with_cuda_12_9() {
    saxpy_with("cuda12.9");
}

#[test]
fn saxpy_with_cuda_13_0() {
    saxpy_with("cuda13.0");
}

#[test]
fn meson_gets_the_targets_that_it_never_names() {
    let sandbox = Sandbox::example("meson");
    let built = sandbox.ok("build-wheel --arch 'a100,rtx4090'");
    assert_eq!(built.targets(), "sm_80 sm_89");
    run_its_tests(&sandbox, &built, "");
}

#[test]
fn setuptools_is_narrowed_from_nine_targets() {
    let sandbox = Sandbox::example("setuptools");
    let built = sandbox.ok("build-wheel --arch '8.7;9.0'");
    assert_eq!(built.targets(), "sm_86 sm_90");
    assert!(
        built.stderr.contains("dropped sm_75 sm_80 sm_89 sm_100 sm_103 sm_120 sm_121 (1 file)"),
        "{}",
        built.stderr
    );
    run_its_tests(&sandbox, &built, "");
}

const PRIVATE_TORCH: &str = "--torch 2.16 --arch 9.0";

fn private_torch_dir(sandbox: &Sandbox) -> String {
    sandbox.ok(&format!("setup {PRIVATE_TORCH}"));
    sandbox.ok(&format!("plan {PRIVATE_TORCH}")).json["torch"]["site_dir"].as_str().unwrap().to_owned()
}

#[test]
fn torch_builds_against_a_private_copy_with_its_standard_raised() {
    let sandbox = Sandbox::example("torch");
    let built = sandbox.ok(&format!("build-wheel {PRIVATE_TORCH}"));
    assert_eq!(built.targets(), "sm_90");
    assert!(built.stderr.contains("raised -std=c++17 to c++20"), "{}", built.stderr);
    run_its_tests(&sandbox, &built, &private_torch_dir(&sandbox));
}

#[test]
fn a_script_that_hides_its_imports_and_asks_torch_for_gpus_is_told_the_request() {
    let sandbox = Sandbox::new();
    sandbox.write("kernel.cu", crate::support::KERNEL);
    sandbox.write("setup.py", include_str!("gpu_seeking_setup.py"));
    let built = sandbox.ok("build-wheel --torch 2.16 --arch 8.6");
    assert_eq!(built.targets(), "sm_86");
    assert!(
        built.stderr.contains("the project needs psutil") && built.stderr.contains("torch.cuda told"),
        "{}",
        built.stderr
    );
}

#[test]
fn torch_builds_against_the_users_own_and_leaves_it_untouched() {
    let sandbox = Sandbox::example("torch").with("PYTHONDONTWRITEBYTECODE", "");
    let torch = private_torch_dir(&sandbox);
    sandbox.sh(&format!(
        "python3 -m venv --without-pip .venv && ln -s '{torch}'/* .venv/lib/python*/site-packages/"
    ));
    // Bytecode from an earlier run would hide that this one writes some.
    sandbox.sh("find -L .venv/lib -name __pycache__ -prune -exec rm -r {} +");
    let listing = "find -L .venv/bin .venv/lib -printf '%p %s %T@\\n' | sort | sha256sum";
    let before = sandbox.sh(listing);

    let built = sandbox.ok("build-wheel --python .venv/bin/python --arch 8.6");
    assert_eq!(built.targets(), "sm_86");
    assert!(built.stderr.contains(&format!("(installed in {}/.venv", sandbox.dir)), "{}", built.stderr);
    assert_eq!(sandbox.sh(listing), before);

    let old = Sandbox::toolkit("12.6");
    let told = sandbox.fails(
        &format!("build-wheel --python .venv/bin/python --toolkit '{old}'"),
        3,
        "toolkit-mismatch",
    );
    assert!(told.contains("it is CUDA 12.6, and torch was built with CUDA 13.2"), "{told}");
}
