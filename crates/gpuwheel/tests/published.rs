//! `inspect` and `verify` on wheels that other projects published.
#![cfg(target_os = "linux")]

mod support;

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains};

fn download_wheel(requirement: &str, platform: &str) -> Utf8PathBuf {
    gpuwheel_devkit::published(requirement, platform).unwrap()
}

fn inspect(wheel: &Utf8Path) -> Value {
    Sandbox::new().succeeds(&format!("inspect '{wheel}'")).json
}

/// Asserts that `verify` accepts the wheel, and returns its verdict.
#[track_caller]
fn verdict(wheel: &Utf8Path, options: &str) -> String {
    let verified = Sandbox::new().succeeds(&format!("verify '{wheel}' {options}"));
    verified.json["verdict"].as_str().unwrap().to_owned()
}

/// Asserts that `verify` refuses the wheel for this cause, and returns its message.
#[track_caller]
fn refusal(wheel: &Utf8Path, options: &str, cause: &str) -> String {
    let refused = Sandbox::new().fails(&format!("verify '{wheel}' {options}"), 5, cause);
    refused.json["error"]["message"].as_str().unwrap().to_owned()
}

fn binary_at<'a>(inspection: &'a Value, path: &str) -> &'a Value {
    inspection["binaries"].as_array().unwrap().iter().find(|binary| binary["path"] == path).unwrap()
}

fn paths_with_metal_code(inspection: &Value) -> Vec<&Value> {
    let binaries = inspection["binaries"].as_array().unwrap();
    binaries
        .iter()
        .filter(|binary| binary["archs"] == json!(["metal"]))
        .map(|binary| &binary["path"])
        .collect()
}

#[test]
fn windows_dll_has_the_targets_that_cuobjdump_finds() {
    let wheel = download_wheel("nvidia-curand==10.4.5.76", "win_amd64");
    let inspection = inspect(&wheel);
    let dll = binary_at(&inspection, "nvidia/cu13/bin/x86_64/curand64_10.dll");
    assert_eq!(dll["machines"], json!(["x86_64"]));
    assert_eq!(dll["needs"], json!(["KERNEL32.dll"]));

    let sandbox = Sandbox::new();
    sandbox.write("extract_fatbins.py", include_str!("published/extract_fatbins.py"));
    sandbox.shell(&format!("python3 extract_fatbins.py '{wheel}' fatbins.zip"));
    let found = gpuwheel_devkit::cuobjdump_targets(&sandbox.dir.join("fatbins.zip")).unwrap();
    let reported: BTreeSet<String> = serde_json::from_value(inspection["archs"].clone()).unwrap();
    assert_eq!(found, reported);

    assert_snapshot!(
        verdict(&wheel, "--arch h100"),
        @"holds sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_110 sm_120 compute_75 compute_80 compute_86 compute_87 compute_89 compute_90 compute_100 compute_110 compute_120, which serves 9.0"
    );
    assert_snapshot!(
        refusal(&wheel, "--arch 7.0", "no-device-code"),
        @"the wheel has no code for 7.0; it holds only sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_110 sm_120 compute_75 compute_80 compute_86 compute_87 compute_89 compute_90 compute_100 compute_110 compute_120"
    );
}

#[test]
fn windows_programs_for_every_processor_are_read() {
    let inspection = inspect(&download_wheel("distlib==0.4.5", "win_amd64"));

    for (name, processor) in [("t32", "x86"), ("t64", "x86_64"), ("t64-arm", "arm64")] {
        let program = binary_at(&inspection, &format!("distlib/{name}.exe"));
        assert_eq!(program["machines"], json!([processor]));
        assert_eq!(program["needs"], json!(["KERNEL32.dll", "SHLWAPI.dll"]));
    }
}

#[test]
fn mlx_metal_holds_a_metal_library_and_shader_source() {
    let wheel = download_wheel("mlx-metal==0.32.5", "macosx_14_0_arm64");
    let inspection = inspect(&wheel);

    assert_eq!(inspection["archs"], json!(["metal"]));
    assert_eq!(paths_with_metal_code(&inspection), ["mlx/lib/libmlx.dylib", "mlx/lib/mlx.metallib"]);
    assert_eq!(binary_at(&inspection, "mlx/lib/mlx.metallib")["arch_bytes"], json!({ "metal": 153_125_744 }));

    let library = binary_at(&inspection, "mlx/lib/libmlx.dylib");
    assert_eq!(library["machines"], json!(["arm64"]));
    assert_eq!(library["min_os"], "14.0");
    assert_eq!(library["needs"][0], "/System/Library/Frameworks/Metal.framework/Versions/A/Metal");
    assert_eq!(verdict(&wheel, "--arch metal"), "holds metal");
}

#[test]
fn mlx_bindings_only_call_metal() {
    let wheel = download_wheel("mlx==0.32.5", "macosx_14_0_arm64");

    // A docstring in the bindings quotes part of a shader, which must not count as device code.
    assert_eq!(inspect(&wheel)["archs"], json!([]));
    assert_eq!(verdict(&wheel, "--arch metal"), "has no kernels of its own, and calls Metal.framework");
}

#[test]
fn torchvision_holds_its_shaders_as_a_string() {
    let wheel = download_wheel("torchvision==0.29.2", "macosx_14_0_arm64");
    let inspection = inspect(&wheel);

    assert_eq!(paths_with_metal_code(&inspection), ["torchvision/_C_stable.so"]);
    assert_eq!(
        binary_at(&inspection, "torchvision/_C_stable.so")["needs"],
        json!([
            "@rpath/libc10.dylib",
            "@rpath/libtorch.dylib",
            "@rpath/libtorch_cpu.dylib",
            "@loader_path/.dylibs/libc++.1.0.dylib",
            "/usr/lib/libSystem.B.dylib",
        ])
    );
    assert_eq!(verdict(&wheel, ""), "holds metal");
    assert_eq!(verdict(&wheel, "--arch METAL"), "holds metal");
    assert_eq!(
        refusal(&wheel, "--arch 9.0", "no-device-code"),
        "the wheel has no CUDA code; it holds only metal"
    );
}

#[test]
fn ggml_holds_its_shaders_in_a_section() {
    let inspection = inspect(&download_wheel("pywhispercpp==1.5.1", "macosx_14_0_arm64"));

    assert_eq!(
        paths_with_metal_code(&inspection),
        [
            "libggml-metal.0.13.1.dylib",
            "libggml-metal.0.dylib",
            "libggml-metal.dylib",
            "pywhispercpp/.dylibs/libggml-metal.0.13.1.dylib",
        ]
    );
}

#[test]
fn universal2_wheel_without_device_code_is_refused_unless_none_is_expected() {
    let wheel = download_wheel("charset-normalizer==3.4.0", "macosx_11_0_universal2");

    assert_eq!(
        binary_at(&inspect(&wheel), "charset_normalizer/md.cpython-312-darwin.so"),
        &json!({
            "path": "charset_normalizer/md.cpython-312-darwin.so",
            "format": "mach-o",
            "gpus": [],
            "search_paths": [],
            "size_bytes": 115_664,
            "machines": ["x86_64", "arm64"],
            "min_os": "10.13",
            "archs": [],
            "arch_bytes": {},
            "needs": ["/usr/lib/libSystem.B.dylib"],
        })
    );
    for options in ["", "--arch metal"] {
        assert_eq!(
            refusal(&wheel, options, "no-device-code"),
            "the wheel's own binaries hold no device code"
        );
    }
    assert_eq!(verdict(&wheel, "--no-kernels"), "needs no device code");
}

#[test]
fn published_cuda_wheels_pass() {
    verdict(&download_wheel("torchvision==0.29.2", "manylinux_2_28_x86_64"), "--arch h100");
    verdict(&download_wheel("cupy-cuda13x==14.2.0", "manylinux2014_x86_64"), "--arch h100");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn torch_symbols_are_checked_in_windows_and_macos_wheels() {
    for platform in ["win_amd64", "macosx_14_0_arm64"] {
        let torchvision = download_wheel("torchvision==0.29.2", platform);
        let against =
            |torch: &str| format!("--no-kernels --torch-wheel '{}'", download_wheel(torch, platform));

        verdict(&torchvision, &against("torch==2.16.0"));
        let message = refusal(&torchvision, &against("torch==2.9.1"), "torch-abi");
        assert_contains(&message, "needs symbols that torch 2.9.1 lacks");
    }
}
