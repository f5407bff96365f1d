//! Each example builds, holds exactly the requested targets, installs, and passes its own tests.

use crate::{reproducing::built_twice, support::Sandbox};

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
    sandbox.run_example_tests(&built, "");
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
    let (sandbox, built) = built_twice("meson", "--arch 'a100,rtx4090'");
    assert_eq!(built.targets(), "sm_80 sm_89");
    sandbox.run_example_tests(&built, "");
}

#[test]
fn setuptools_is_narrowed_from_nine_targets() {
    let (sandbox, built) = built_twice("setuptools", "--arch '8.6;9.0'");
    // Some Pythons would have it search their own folder.
    sandbox.ok(&format!("verify {}", built.wheel()));
    assert_eq!(built.targets(), "sm_86 sm_90");
    assert!(
        built.stderr.contains("dropped sm_75 sm_80 sm_89 sm_100 sm_103 sm_120 sm_121 (1 file)"),
        "{}",
        built.stderr
    );
    sandbox.run_example_tests(&built, "");
}

#[test]
fn cublas_is_repaired_and_imports_after_a_plain_install() {
    let (sandbox, built) = built_twice("cublas", "--arch 9.0");
    assert_eq!(built.targets(), "sm_90");
    assert!(built.json["wheels"][0]["size_bytes"].as_u64().unwrap() < 1 << 20);
    sandbox.ok(&format!("verify {}", built.wheel()));
    assert!(sandbox.judge("-m twine check --strict dist/*.whl").contains("PASSED"));
    // auditwheel knows no GPU library, and has to be told of these two.
    let patchelf = gpuwheel_devkit::from_pypi(&["patchelf"]).unwrap().join("bin");
    let sandbox = sandbox.with("PATH", format!("{patchelf}:{}", std::env::var("PATH").unwrap()));
    sandbox.judge("-m auditwheel repair --plat manylinux_2_17_x86_64 --exclude 'libcublas*' --exclude 'libcudart*' dist/*.whl");
    assert!(!sandbox.sh("python3 -m zipfile -l wheelhouse/*.whl").contains(".libs/lib"));
    sandbox.sh("python3 -m venv .venv && .venv/bin/pip install --quiet dist/*.whl && cd tests && ../.venv/bin/python -B -m unittest");
}

const PRIVATE_TORCH: &str = "--torch 2.16 --arch 9.0";

fn private_torch_dir(sandbox: &Sandbox) -> String {
    sandbox.ok(&format!("setup {PRIVATE_TORCH}"));
    sandbox.ok(&format!("plan {PRIVATE_TORCH}")).json["torch"]["site_dir"].as_str().unwrap().to_owned()
}

#[test]
fn torch_builds_for_manylinux_against_a_private_copy_twice_to_the_same_bytes() {
    let (sandbox, built) = built_twice("torch", &format!("{PRIVATE_TORCH} --manylinux 2_28 --pin-torch"));
    assert!(built.wheel().as_str().ends_with("-manylinux_2_28_x86_64.whl"));
    assert_eq!(
        sandbox.ok(&format!("inspect {}", built.wheel())).json["requires"],
        serde_json::json!(["torch==2.16.0"])
    );
    assert_eq!(sandbox.ok(&format!("verify {}", built.wheel())).json["torch"], "2.16.0+cu132");
    assert_eq!(built.targets(), "sm_90");
    assert!(built.stderr.contains("raised -std=c++17 to c++20"), "{}", built.stderr);
    let tested =
        sandbox.ok(&format!("test {} --command 'python -m unittest discover -s tests'", built.wheel()));
    assert!(tested.stderr.contains("Ran 4 tests"), "{}", tested.stderr);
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
    assert!(!built.stderr.contains("only checked by reading"), "{}", built.stderr);
    assert_eq!(sandbox.requirements_of(built.wheel()), ["torch==2.16.*"]);

    let old = Sandbox::toolkit("12.6");
    let told = sandbox.fails(
        &format!("build-wheel --python .venv/bin/python --toolkit '{old}'"),
        3,
        "toolkit-mismatch",
    );
    assert!(told.contains("it is CUDA 12.6, and torch was built with CUDA 13.2"), "{told}");
}
