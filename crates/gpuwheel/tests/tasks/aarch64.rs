//! Cross builds for aarch64. `scripts/install-packages.sh` installs Debian's cross compiler and QEMU.

use crate::support::{Outcome, Sandbox, assert_contains, python_version};

/// Builds for aarch64, unpacks the wheel into `.unpacked`, and checks its tag and its module's processor.
fn cross_build(sandbox: &Sandbox, options: &str) -> Outcome {
    let built = sandbox.succeeds(&format!("build-wheel --target linux-aarch64 {options}"));
    assert!(built.wheel_name().ends_with("_aarch64.whl"), "{}", built.wheel());

    sandbox.unzip(built.wheel(), ".unpacked");
    assert_contains(&sandbox.shell("readelf -h .unpacked/*-aarch64-linux-gnu.so"), "AArch64");
    built
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn cmake_project_is_built_and_tagged_for_aarch64() {
    let sandbox = Sandbox::from_example("saxpy");
    let built = cross_build(&sandbox, "--arch 'gh200;orin'");

    assert_eq!(built.cuda_targets(), "sm_87 sm_90");
    sandbox.succeeds(&format!("verify {}", built.wheel()));
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn cross_build_follows_its_lock_file() {
    let sandbox = Sandbox::from_example("saxpy");
    sandbox.succeeds("lock --target linux-aarch64 --arch 9.0");

    assert_eq!(cross_build(&sandbox, "--locked --arch 9.0").cuda_targets(), "sm_90");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn cross_built_wheels_pass_their_tests_under_qemu() {
    let python_sandbox = Sandbox::new();
    let python_prefix = python_sandbox.dir.join("python");
    let python_package = format!("python={}", python_version());
    gpuwheel_devkit::from_conda_for("linux-aarch64", &[&python_package], &python_prefix).unwrap();
    let emulated_python = format!("qemu-aarch64 -L /usr/aarch64-linux-gnu {python_prefix}/bin/python3");

    for (example, options) in
        [("saxpy", ""), ("saxpy", "--manylinux 2_28"), ("setuptools", ""), ("meson", "")]
    {
        let sandbox = Sandbox::from_example(example);
        let built = cross_build(&sandbox, &format!("--arch 9.0 {options}"));

        assert_eq!(built.wheel_name().contains("manylinux"), options.contains("manylinux"));
        sandbox.shell(&format!("cd tests && PYTHONPATH=../.unpacked {emulated_python} -B -m unittest"));
    }
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn prerequisite_is_built_again_for_another_processor() {
    let sandbox = Sandbox::from_example("prerequisite");
    // Unique content keeps the shared cache from supplying an earlier run's build of the prerequisite.
    sandbox.write("tinyblas/unique.txt", sandbox.dir.as_str());

    for processor in ["x86_64", "aarch64"] {
        let built = sandbox.succeeds(&format!("build-wheel --arch 9.0 --target linux-{processor}"));
        assert_contains(&built.stderr, "Build tinyblas");
        assert_contains(built.wheel_name(), processor);
    }
}
