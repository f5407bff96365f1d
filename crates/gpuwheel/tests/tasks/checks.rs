//! No wheel reaches `--out` unless the requested GPUs can run it.

use crate::support::{NVCC, Sandbox};

#[test]
fn a_gpu_before_the_projects_list_fails_until_the_list_is_replaced() {
    // The link step adds an empty sm_86 cubin, which must not count.
    let sandbox = Sandbox::scripted(
        "nvcc -c -Xcompiler -fPIC -gencode arch=compute_90,code=sm_90 kernel.cu\nnvcc -shared kernel.o -o kernel.so",
    );
    let told = sandbox.fails("build-wheel --arch '8.6;9.0'", 5, "no-device-code");
    assert!(
        told.contains("no code for 8.6; it holds only sm_90") && told.contains("--replace-archs"),
        "{told}"
    );
    assert!(!sandbox.dir.join("dist").exists());
    assert_eq!(sandbox.ok("build-wheel --arch '8.6;9.0' --replace-archs").targets(), "sm_86 sm_90");
}

#[test]
fn a_file_for_other_gpus_is_listed_and_not_refused() {
    let sandbox = Sandbox::scripted(&format!(
        "{NVCC} -arch=sm_80\nnvcc -shared -Xcompiler -fPIC -gencode arch=compute_90a,code=sm_90a hopper.cu -o hopper.so"
    ));
    sandbox.write("hopper.cu", crate::support::KERNEL);
    let built = sandbox.ok("build-wheel --arch 8.0");
    assert_eq!(built.targets(), "sm_80 sm_90a");
    assert!(built.stderr.contains("no code for it in hopper.cu"), "{}", built.stderr);
}

#[test]
fn a_quiet_cpu_build_is_refused_even_when_it_links_cuda() {
    let sandbox = Sandbox::scripted("gcc -shared -fPIC host.c -o host.so -lcudart");
    sandbox.write(
        "host.c",
        "#include <cuda_runtime_api.h>\nint sync_all(void) { return cudaDeviceSynchronize(); }",
    );
    sandbox.fails("build-wheel --arch 9.0", 5, "no-device-code");
    sandbox.ok("build-wheel --arch 9.0 --no-kernels");
}

#[test]
fn a_project_that_only_calls_the_driver_links_and_passes_without_one() {
    let sandbox = Sandbox::scripted(
        "gcc -shared -fPIC -Wl,--no-undefined host.c -o host.so -lcuda\ngcc main.c host.so -o main",
    );
    sandbox.sh("mkdir tests && mv kernel.cu tests");
    sandbox.write(
        "host.c",
        "#include <cuda.h>\nint start(CUdeviceptr* p) { return cuInit(0) + cuMemAlloc(p, 1); }",
    );
    sandbox.write("main.c", "int start(void*);\nint main(void) { return start(0); }");
    for version in ["12.9", "13.0"] {
        let built = sandbox.ok(&format!("build-wheel --accelerator cuda{version}"));
        assert!(
            built.stderr.contains("has no kernels of its own, and calls libcuda.so.1"),
            "{}",
            built.stderr
        );
        sandbox.ok(&format!("verify {} --arch 9.0", built.wheel()));
    }
}

#[test]
fn a_wheel_that_was_not_compiled_here_is_refused() {
    let donor = Sandbox::scripted(NVCC);
    donor.ok("build-wheel --arch 9.0");
    let sandbox = Sandbox::scripted(&format!("cp {}/kernel.so .", donor.dir));
    assert!(sandbox.fails("build-wheel --arch 9.0", 5, "stale-build").contains("nothing was compiled"));
}

#[test]
fn compressed_suffixed_and_relocatable_code_reads_as_cuobjdump_reads_it() {
    let sandbox = Sandbox::scripted(&format!("{NVCC} -rdc=true -Xfatbin -compress-all"));
    // CUDA 12.6 compresses with LZ4, and 13 with Zstandard.
    assert_eq!(
        sandbox.ok("build-wheel --accelerator cu126 --arch '7.0+PTX;9.0a'").targets(),
        "compute_70 sm_70 sm_90a"
    );
    let built = sandbox.ok("build-wheel --accelerator cu130 --arch '10.0f;12.0a'");
    assert_eq!(built.targets(), "sm_100f sm_120a");

    let verify = |archs: &str| sandbox.run(&format!("verify {} --arch {archs}", built.wheel())).code;
    assert_eq!(["b300,12.0", "12.1", "9.0", "10.0+PTX"].map(verify), [0, 5, 5, 5]);
    let inspected = sandbox.ok("inspect kernel.so").json;
    assert_eq!(inspected["binaries"][0]["archs"], serde_json::json!(["sm_100f", "sm_120a"]));
    assert!(inspected["binaries"][0]["needs"].as_array().unwrap().contains(&"libc.so.6".into()));
}

#[test]
fn a_damaged_wheel_is_bad_input_and_never_a_crash() {
    let sandbox = Sandbox::scripted(NVCC);
    let whole = fs_err::read(sandbox.ok("build-wheel --arch 9.0").wheel()).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 0xff;
    for bytes in [&whole[..whole.len() / 2], &flipped, b"", b"plain text"] {
        fs_err::write(sandbox.dir.join("bad.whl"), bytes).unwrap();
        sandbox.fails("inspect bad.whl", 2, "bad-input");
        sandbox.fails("verify bad.whl", 2, "bad-input");
    }
    sandbox.fails("inspect missing.whl", 2, "bad-input");

    let library = fs_err::read(sandbox.dir.join("kernel.so")).unwrap();
    let mut random = fastrand::Rng::with_seed(10);
    for _ in 0..200 {
        let mut bytes = library.clone();
        // The file's header, and the section headers at its end.
        for at in
            [random.usize(5..64), bytes.len() - random.usize(1..2500), bytes.len() - random.usize(1..2500)]
        {
            bytes[at] = random.u8(..);
        }
        fs_err::write(sandbox.dir.join("bad.so"), bytes).unwrap();
        assert!([0, 2].contains(&sandbox.run("inspect bad.so").code));
    }
}

#[test]
fn a_quiet_cpu_build_is_refused_with_what_it_said_and_what_to_try() {
    let sandbox = Sandbox::scripted(&format!(
        "python -c 'import wheel' || exit 0\n[ \"$DEMO_BUILD_OLD_CUDA\" = 1 ] || {{ echo 'CUDA is disabled'; exit 0; }}\n{NVCC}"
    ));
    sandbox.write(
        "setup.py",
        "os.environ.get('DEMO_BUILD_OLD_CUDA'), os.getenv('CUDA_HOME'), os.getenv('NO_CUDA')",
    );
    let told = sandbox.fails("build-wheel --arch 9.0", 5, "no-device-code");
    assert!(told.contains("Try `--build-requires wheel --env DEMO_BUILD_OLD_CUDA=1`"), "{told}");
    assert!(
        sandbox
            .fails("build-wheel --arch 9.0 --build-requires wheel", 5, "no-device-code")
            .contains("CUDA is disabled")
    );
    sandbox.ok("build-wheel --arch 9.0 --build-requires wheel --env DEMO_BUILD_OLD_CUDA=1");
    sandbox.fails("build-wheel --build-requires=--no-deps", 2, "bad-usage");
}
