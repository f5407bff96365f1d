//! gpuwheel reports, for each requested GPU, which source files have no code for it.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{BUILD_FOR_CPU, COMPILE_KERNEL, Compiles, Outcome, Sandbox, assert_lacks, lines_with};

/// A project that links several CUDA files, of one kernel each, into `kernels.so`.
/// `files` has each file's name and nvcc flags.
fn project_with_files(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::from_build_script("");
    for (name, flags) in files {
        sandbox.write(&format!("{name}.cu"), &format!("__global__ void {name}(int* x) {{ *x = 1; }}\n"));
        sandbox.append("build.sh", &format!("nvcc -c -Xcompiler -fPIC {flags} {name}.cu\n"));
    }
    sandbox.append("build.sh", "nvcc -shared *.o -o kernels.so");
    sandbox
}

/// The nvcc flag for one target's machine code, without PTX.
fn gencode(target: &str) -> String {
    format!("-gencode arch=compute_{target},code=sm_{target}")
}

/// The JSON which says that `served` of `total` files have code for `gpu`.
fn coverage_row(gpu: &str, served: u32, total: u32, missing: &[&str]) -> Value {
    json!({ "gpu": gpu, "served": served, "total": total, "missing": missing })
}

fn coverage_of(built: &Outcome) -> Value {
    built.json["wheels"][0]["coverage"].clone()
}

#[test]
fn newer_gpu_is_added_and_a_file_for_newer_gpus_only_is_reported() {
    let hopper_only = gencode("90a");
    let sandbox =
        project_with_files(&[("old", "-arch=sm_80"), ("hopper", &hopper_only), ("host", &hopper_only)]);
    sandbox.write("host.cu", "int no_kernel_here;");
    let expected = json!([coverage_row("8.0", 1, 2, &["hopper.cu"]), coverage_row("9.0", 2, 2, &[])]);

    // The report is the same when the objects come from the cache. `--verbose` explains an unexpected miss.
    let warnings = [0, 3].map(|cached| {
        let built = sandbox.succeeds("build-wheel --arch '8.0;9.0' --verbose");
        assert_eq!(coverage_of(&built), expected);
        assert_eq!(built.compiles(), Compiles { total: 3, cached }, "{}", built.stderr);
        assert_eq!(built.cuda_targets(), "sm_80 sm_90 sm_90a");
        built.messages_with("is served by")
    });
    assert_snapshot!(warnings.join("\n"), @r"
    warning 8.0 is served by 1 of 2 files with kernels; there is no code for it in hopper.cu
    warning 8.0 is served by 1 of 2 files with kernels; there is no code for it in hopper.cu
    ");

    // `verify` has no sources, so it names the binary.
    let verify = "verify dist/demo-1.0-py3-none-linux_x86_64.whl";
    let verified = sandbox.succeeds(&format!("{verify} --arch 8.0"));
    assert_eq!(verified.json["coverage"], json!([coverage_row("8.0", 1, 2, &["kernels.so"])]));
    assert_snapshot!(
        verified.json["warnings"],
        @r#"["8.0 is served by 1 of 2 files with kernels; there is no code for it in kernels.so"]"#
    );
    assert_snapshot!(
        sandbox.succeeds(verify).messages_with("is served by"),
        @"coverage 8.0 is served by 1 of 2 files with kernels; there is no code for it in kernels.so"
    );
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn file_keeps_only_the_added_targets_that_it_compiles_for() {
    let sandbox = project_with_files(&[("fine", &gencode("80")), ("picky", &gencode("80"))]);
    sandbox.append("picky.cu", "#if __CUDA_ARCH__ == 900\n#error not for Hopper\n#endif\n");

    let built = sandbox.succeeds("build-wheel --arch '9.0;12.0'");
    let expected = json!([coverage_row("9.0", 1, 2, &["picky.cu"]), coverage_row("12.0", 2, 2, &[])]);
    assert_eq!(coverage_of(&built), expected);
    assert_snapshot!(
        built.messages_with("does not compile for"),
        @"warning picky.cu does not compile for 9.0, so it keeps the project's own targets; --replace-archs shows the error"
    );
    assert_eq!(built.compiles().total, 2);

    // The same holds in a developer's shell. An error that every target has is shown only once.
    let output = sandbox.shell(
        "load_env --arch 9.0
         nvcc -c -arch=sm_80 picky.cu 2>&1
         echo '#error broken' > picky.cu
         ! nvcc -c -arch=sm_80 picky.cu 2>&1",
    );
    assert_snapshot!(lines_with(&output, "does not compile for"), @r"
    [TMP]/picky.cu: note: it does not compile for 9.0, so it keeps its own targets
    [TMP]/picky.cu: note: it does not compile for 9.0, so it keeps its own targets
    ");
    assert_lacks(&output, "Hopper");
    assert_eq!(output.matches("error: #error broken").count(), 1, "{output}");
}

#[test]
fn device_link_does_not_hide_a_file_that_lacks_a_target() {
    let sandbox = project_with_files(&[("both", ""), ("newer", &gencode("90"))]);
    sandbox.replace_in("build.sh", "nvcc -c ", "nvcc -dc ");

    let built = sandbox.succeeds("build-wheel --arch '8.0;9.0'");

    let expected = json!([coverage_row("8.0", 1, 2, &["newer.cu"]), coverage_row("9.0", 2, 2, &[])]);
    assert_eq!(coverage_of(&built), expected);
}

#[test]
fn project_keeps_its_own_targets_when_no_gpu_is_requested() {
    let sandbox = project_with_files(&[("fp8", &format!("{} -arch=sm_90", gencode("89")))]);
    let built = sandbox.succeeds("build-wheel");
    assert_snapshot!(built.messages_with("holds"), @"holds sm_89 sm_90 compute_90");
    assert_eq!(coverage_of(&built)[0], coverage_row("7.5", 0, 1, &["fp8.cu"]));

    sandbox.write(
        "CMakeLists.txt",
        "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\n  set(CMAKE_CUDA_ARCHITECTURES 70 89)\nendif()",
    );
    assert_eq!(sandbox.succeeds("plan").json["archs"], json!(["sm_89", "compute_89"]));
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn jetson_needs_code_for_its_own_target() {
    let sandbox = project_with_files(&[("ampere", &format!("{} {}", gencode("80"), gencode("90")))]);

    let for_servers = sandbox.succeeds("build-wheel --arch 8.0 --out servers");
    sandbox.fails(&format!("verify {} --arch orin", for_servers.wheel()), 5, "no-device-code");

    assert_eq!(sandbox.succeeds("build-wheel --arch orin").cuda_targets(), "sm_87");
}

#[test]
fn ptx_newer_than_the_driver_does_not_serve_the_local_gpu() {
    let sandbox = Sandbox::from_build_script(COMPILE_KERNEL).with_dir_on_path("bin");
    let built = sandbox.succeeds("build-wheel --arch compute_80 --accelerator cuda13.2");
    let verify = format!("verify {}", built.wheel());

    sandbox.write_script("bin/nvidia-smi", "echo '0, GPU-1, 595.45.04, 12.0, RTX 5090'");
    sandbox.succeeds(&format!("{verify} --arch native"));

    sandbox.write_script("bin/nvidia-smi", "echo '0, GPU-1, 580.65.06, 12.0, RTX 5090'");
    let refused = sandbox.fails(&format!("{verify} --arch native"), 5, "no-device-code");
    assert_snapshot!(refused.error(), @r"
    error the wheel serves 12.0 only through PTX that is newer than this machine's driver, which takes CUDA 13.0's
    remedy Build machine code for it with `--arch 12.0 --replace-archs`, use `--accelerator cuda13.0`, or update the driver.
    ");
    sandbox.succeeds(&format!("{verify} --arch 9.0"));

    let plan = sandbox.succeeds("plan --accelerator cuda13.2").json;
    assert_snapshot!(
        lines_with(&format!("{:#}", plan["warnings"]), "PTX"),
        @r#""this machine's driver compiles PTX only up to CUDA 13.0, so from CUDA 13.2 it runs machine code alone""#
    );
}

#[test]
fn torch_generation_names_include_ptx() {
    let sandbox =
        Sandbox::from_build_script(COMPILE_KERNEL).with_env("TORCH_CUDA_ARCH_LIST", "Ampere;Ampere+Tegra");

    assert_eq!(sandbox.succeeds("plan").json["archs"], json!(["sm_80", "sm_86", "sm_87", "compute_86"]));
}

#[test]
fn torchcodec_profile_does_not_excuse_a_wheel_without_kernels() {
    let sandbox = Sandbox::from_build_script("echo 'int x;' | gcc -shared -fPIC -x c - -o plain.so");
    sandbox.unzip(sandbox.succeeds(BUILD_FOR_CPU).wheel(), "site");
    let wheel = "torchcodec-1.0-py3-none-linux_x86_64.whl";
    sandbox.shell(&format!(
        "cd site
         mv demo-1.0.dist-info torchcodec-1.0.dist-info
         sed -i 's/^Name: .*/Name: torchcodec/' *.dist-info/METADATA
         python3 -m zipfile -c ../{wheel} *"
    ));

    let verified = sandbox.run(&format!("verify {wheel} --arch 9.0"));

    let problems = verified.json["problems"].as_array().unwrap();
    assert!(problems.iter().any(|problem| problem["cause"] == "no-device-code"), "{problems:?}");
}
