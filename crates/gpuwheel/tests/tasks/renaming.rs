//! Renaming as part of a build, and installing renamed wheels with pip and uv.

use gpuwheel_devkit::{INSTALLERS, install_with, published};
use insta::assert_snapshot;

use crate::support::{COMPILE_KERNEL, Sandbox, assert_lacks};

#[test]
fn build_delivers_only_the_renamed_wheel_and_only_after_checking_it() {
    let sandbox = Sandbox::from_build_script(&format!("{COMPILE_KERNEL} -arch=sm_90"))
        .with_env("GPUWHEEL_LOCAL", "cu130");
    sandbox.write("gpuwheel.toml", "name = 'New.Demo'\nversion = '2'");
    sandbox.fails("build-wheel --arch 8.0", 5, "no-device-code");

    let built = sandbox.succeeds("build-wheel --arch 9.0 --version 3.0");

    assert_eq!(sandbox.shell("ls -A dist"), "new_demo-3.0+cu130-py3-none-linux_x86_64.whl");
    assert_eq!(sandbox.shell("sha256sum dist/* | cut -d ' ' -f 1"), built.wheel_sha256());
    assert_eq!(built.cuda_targets(), "sm_90");
}

#[test]
fn bad_rename_option_is_refused_before_anything_is_built() {
    let sandbox = Sandbox::from_build_script("touch built");
    let other_project = Sandbox::from_build_script("true");

    sandbox.fails("build-wheel --arch 9.0 --local a/b", 2, "bad-usage");
    sandbox.fails("build-wheel --arch 9.0 --local a --env SOURCE_DATE_EPOCH=today", 2, "bad-config");
    let one_name_for_two = format!("build-wheel . {} --arch 9.0 --name one", other_project.dir);
    assert_snapshot!(sandbox.fails(&one_name_for_two, 2, "bad-usage").error(), @r"
    error demo and demo would both be named one
    remedy Build them one at a time, or give each its own `name` in its gpuwheel.toml.
    ");

    assert!(!sandbox.exists("built"));
}

#[test]
fn pip_and_uv_install_the_program_in_a_renamed_wheels_data_folder() {
    let ninja_wheel = published("ninja==1.13.0", "manylinux2014_x86_64").unwrap();
    let sandbox = Sandbox::new();

    let renamed =
        sandbox.succeeds(&format!("rename '{ninja_wheel}' --out dist --name Our.Ninja --local site.1"));

    assert_lacks(&renamed.stderr, "warning");
    for installer in INSTALLERS {
        let site_dir = sandbox.dir.join(installer);
        assert_eq!(install_with(installer, renamed.wheel(), &site_dir).unwrap(), "Our.Ninja 1.13.0+site.1");
        assert!(site_dir.join("bin/ninja").is_file());
        if cfg!(target_arch = "x86_64") {
            assert!(sandbox.shell(&format!("{site_dir}/bin/ninja --version")).starts_with("1.13.0"));
        }
    }
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn pip_and_uv_install_the_real_triton_after_two_renames() {
    let triton_wheel = published("triton==3.9.0", "manylinux_2_28_x86_64").unwrap();
    let sandbox = Sandbox::new();

    let renamed = sandbox.succeeds(&format!("rename '{triton_wheel}' --out . --name pytorch-triton-rocm"));
    let renamed_back =
        sandbox.succeeds(&format!("rename {} --out . --name triton --local rocm7.1.0", renamed.wheel()));

    for installer in INSTALLERS {
        let site_dir = sandbox.dir.join(installer);
        assert_eq!(
            install_with(installer, renamed_back.wheel(), &site_dir).unwrap(),
            "triton 3.9.0+rocm7.1.0"
        );
        sandbox.shell(&format!("test -x {site_dir}/triton/backends/nvidia/bin/ptxas"));
        fs_err::remove_dir_all(site_dir).unwrap();
    }
}
