//! Whether a GPU is served is judged for each file.

use serde_json::{Value, json};

use crate::support::{NVCC, Outcome, Sandbox};

/// Each file gets one kernel, unless it is written afterwards, and is compiled with its flags.
fn with_files(files: &[(&str, &str)]) -> Sandbox {
    let compiles = files.iter().map(|(name, flags)| format!("nvcc -c -Xcompiler -fPIC {flags} {name}.cu\n"));
    let sandbox = Sandbox::scripted(&(compiles.collect::<String>() + "nvcc -shared *.o -o kernels.so"));
    for (name, _) in files {
        sandbox.write(&format!("{name}.cu"), &format!("__global__ void {name}(int* x) {{ *x = 1; }}\n"));
    }
    sandbox
}

fn only(sm: &str) -> String {
    format!("-gencode arch=compute_{sm},code=sm_{sm}")
}

fn row(gpu: &str, served: u32, total: u32, missing: &[&str]) -> Value {
    json!({ "gpu": gpu, "served": served, "total": total, "missing": missing })
}

fn coverage(built: &Outcome) -> &Value {
    &built.json["wheels"][0]["coverage"]
}

#[test]
fn a_newer_gpu_is_added_and_a_file_for_newer_gpus_is_reported() {
    let sandbox = with_files(&[("old", "-arch=sm_80"), ("hopper", &only("90a")), ("host", &only("90a"))]);
    sandbox.write("host.cu", "int no_kernel_here;");
    let expected = json!([row("8.0", 1, 2, &["hopper.cu"]), row("9.0", 2, 2, &[])]);
    for from_the_cache in [0, 3] {
        let built = sandbox.ok("build-wheel --arch '8.0;9.0'");
        assert_eq!((coverage(&built), built.counts()), (&expected, (3, from_the_cache)));
        assert_eq!(built.targets(), "sm_80 sm_90 sm_90a");
        assert!(
            built
                .stderr
                .contains("8.0 is served by 1 of 2 files with kernels; there is no code for it in hopper.cu")
        );
    }
    // `verify` has no sources, so it names the binary.
    let verified = sandbox.ok("verify dist/demo-1.0-py3-none-linux_x86_64.whl --arch 8.0");
    assert_eq!(verified.json["coverage"], json!([row("8.0", 1, 2, &["kernels.so"])]));
    assert!(verified.json["warnings"].to_string().contains("kernels.so"));
    assert!(
        sandbox
            .ok("verify dist/demo-1.0-py3-none-linux_x86_64.whl")
            .stderr
            .contains("8.0 is served by 1 of 2")
    );
}

#[test]
fn a_file_keeps_each_added_target_that_it_compiles_for() {
    let sandbox = with_files(&[("fine", &only("80")), ("picky", &only("80"))]);
    sandbox.write(
        "picky.cu",
        &format!("#if __CUDA_ARCH__ == 900\n#error not for Hopper\n#endif\n{}", sandbox.read("picky.cu")),
    );
    let built = sandbox.ok("build-wheel --arch '9.0;12.0'");
    assert_eq!(*coverage(&built), json!([row("9.0", 1, 2, &["picky.cu"]), row("12.0", 2, 2, &[])]));
    assert!(built.stderr.contains("picky.cu does not compile for 9.0"), "{}", built.stderr);
    assert_eq!(built.counts().0, 2);

    // The same holds in a developer's shell, and an error of the file's own is shown once.
    let told = sandbox.sh("eval \"$(\"$GPUWHEEL\" env --arch 9.0)\"; nvcc -c -arch=sm_80 picky.cu 2>&1
                           echo '#error broken' > picky.cu; ! nvcc -c -arch=sm_80 picky.cu 2>&1");
    assert!(told.contains("does not compile for 9.0") && !told.contains("Hopper"), "{told}");
    assert_eq!(told.matches("error: #error broken").count(), 1, "{told}");
}

#[test]
fn a_device_link_does_not_hide_a_file_that_lacks_a_target() {
    let sandbox = with_files(&[("both", "-dc"), ("newer", &format!("-dc {}", only("90")))]);
    sandbox.write("build.sh", &sandbox.read("build.sh").replace("nvcc -c ", "nvcc "));
    let built = sandbox.ok("build-wheel --arch '8.0;9.0'");
    assert_eq!(*coverage(&built), json!([row("8.0", 1, 2, &["newer.cu"]), row("9.0", 2, 2, &[])]));
}

#[test]
fn with_no_gpu_named_the_projects_own_targets_stay() {
    let sandbox = with_files(&[("fp8", &format!("{} -arch=sm_90", only("89")))]);
    let built = sandbox.ok("build-wheel");
    assert!(built.stderr.contains("holds sm_89 sm_90 compute_90\n"), "{}", built.stderr);
    assert_eq!(coverage(&built)[0], row("7.5", 0, 1, &["fp8.cu"]));

    sandbox.write(
        "CMakeLists.txt",
        "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\n  set(CMAKE_CUDA_ARCHITECTURES 70 89)\nendif()",
    );
    assert_eq!(sandbox.ok("plan").json["archs"], json!(["sm_89", "compute_89"]));
}

#[test]
fn a_jetson_gets_code_of_its_own() {
    let sandbox = with_files(&[("ampere", &format!("{} {}", only("80"), only("90")))]);
    let for_servers = sandbox.ok("build-wheel --arch 8.0 --out servers");
    sandbox.fails(&format!("verify {} --arch orin", for_servers.wheel()), 5, "no-device-code");
    assert_eq!(sandbox.ok("build-wheel --arch orin").targets(), "sm_87");
}

#[test]
fn ptx_that_is_newer_than_the_driver_serves_none_of_its_gpus() {
    let sandbox = Sandbox::scripted(NVCC).with_own_bin();
    let wheel = sandbox.ok("build-wheel --arch compute_80 --accelerator cuda13.2").wheel().to_owned();
    let with_driver = |version: &str| {
        sandbox.write_script("bin/nvidia-smi", &format!("echo '0, GPU-1, {version}, 12.0, RTX 5090'"))
    };
    with_driver("595.45.04");
    sandbox.ok(&format!("verify {wheel} --arch native"));
    with_driver("580.65.06");
    assert!(
        sandbox
            .fails(&format!("verify {wheel} --arch native"), 5, "no-device-code")
            .contains("newer than this machine's driver")
    );
    sandbox.ok(&format!("verify {wheel} --arch 9.0"));
    assert!(sandbox.ok("plan --accelerator cuda13.2").json["warnings"].to_string().contains("PTX"));
}

#[test]
fn torchs_names_for_generations_include_ptx() {
    let sandbox = Sandbox::scripted(NVCC).with("TORCH_CUDA_ARCH_LIST", "Ampere;Ampere+Tegra");
    assert_eq!(sandbox.ok("plan").json["archs"], json!(["sm_80", "sm_86", "sm_87", "compute_86"]));
}

#[test]
fn no_profile_excuses_torchcodec_from_having_kernels() {
    let sandbox = Sandbox::scripted("echo 'int x;' | gcc -shared -fPIC -x c - -o plain.so");
    let built = sandbox.ok("build-wheel --accelerator cpu");
    let wheel = "torchcodec-1.0-py3-none-linux_x86_64.whl";
    sandbox.sh(&format!(
        "python3 -m zipfile -e '{}' site && cd site && mv demo-1.0.dist-info torchcodec-1.0.dist-info
         sed -i 's/^Name: .*/Name: torchcodec/' *.dist-info/METADATA && python3 -m zipfile -c ../{wheel} *",
        built.wheel()
    ));
    let problems = sandbox.run(&format!("verify {wheel} --arch 9.0")).json["problems"].take();
    assert!(problems.as_array().unwrap().iter().any(|it| it["cause"] == "no-device-code"), "{problems}");
}
