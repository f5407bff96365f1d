//! Real toolkits, in the layouts and under the names that machines have them.

use crate::support::{NVCC, Sandbox};

fn chosen(sandbox: &Sandbox, options: &str) -> (String, String) {
    let plan = sandbox.ok(&format!("plan --arch 9.0 --no-provision {options}")).json;
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    (text(&plan["accelerator"]["version"]), text(&plan["origins"]["toolkit"]))
}

#[test]
fn a_toolkit_is_what_it_says_and_not_what_it_is_called() {
    let sandbox = Sandbox::scripted(NVCC).with_empty_cache("unused");
    sandbox.sh(&format!("ln -s '{}' cuda-13.0", Sandbox::toolkit("12.6")));
    let (liar, honest) = (sandbox.dir.join("cuda-13.0"), Sandbox::toolkit("13.0"));
    let sandbox =
        sandbox.with("CUDA_HOME", liar).with("CUDA_PATH_V12_6", honest).with("CUDA_PATH", "/nowhere");
    assert_eq!(chosen(&sandbox, ""), ("12.6".into(), "CUDA_HOME".into()));
    assert_eq!(chosen(&sandbox, "--accelerator cuda13.0"), ("13.0".into(), "CUDA_PATH_V12_6".into()));
    let told = sandbox.sh("$GPUWHEEL plan --accelerator cuda13.0");
    assert!(
        told.contains("/nowhere (CUDA_PATH): it does not exist")
            && told.contains("(CUDA_HOME): it is CUDA 12.6"),
        "{told}"
    );
    assert!(!sandbox.dir.join(".caches").exists());
}

#[test]
fn finds_condas_layout_and_a_wrapper_on_path() {
    let conda = Sandbox::scripted(NVCC).with("CONDA_PREFIX", Sandbox::toolkit("12.8"));
    assert_eq!(chosen(&conda, "--accelerator cu128").1, "conda");

    let wrapped = Sandbox::scripted(NVCC).with_own_bin();
    wrapped.write_script("bin/nvcc", &format!("exec '{}/bin/nvcc' \"$@\"", Sandbox::toolkit("12.9")));
    assert_eq!(chosen(&wrapped, ""), ("12.9".into(), "PATH".into()));
    assert_eq!(wrapped.ok("build-wheel --arch 9.0").targets(), "sm_90");
}

#[test]
fn builds_with_the_toolkit_that_pip_put_in_the_environment() {
    let sandbox = Sandbox::scripted(&format!("{NVCC} -cudart shared")).with_empty_cache("fresh");
    sandbox.sh(&format!(
        "python3 -m venv .venv && ln -s \"$(dirname '{}')\" .venv/lib/python*/site-packages/",
        Sandbox::toolkit("13.0")
    ));
    assert_eq!(chosen(&sandbox, "--python .venv --accelerator cu130").1, "pip");
    let built = sandbox.ok("build-wheel --python .venv --accelerator cu130 --arch 9.0 --no-provision");
    assert!(built.targets() == "sm_90" && built.stderr.contains("finds libcudart.so.13"), "{}", built.stderr);
}

#[test]
fn builds_with_a_distributions_scattered_layout() {
    let sandbox = Sandbox::scripted(&format!("{NVCC} -lcudart"));
    sandbox.sh(&format!(
        "real='{}'; home=.usr/lib/nvidia-cuda-toolkit; mkdir -p .usr/bin .usr/include .usr/lib/$(uname -m)-linux-gnu $home/bin
         cp $real/bin/nvcc $home/bin; touch $home/bin/nvcc.profile .usr/include/stdio.h
         ln -s $real/nvvm/bin/cicc $real/bin/crt $home/bin; ln -s $real/nvvm/libdevice $home
         for tool in cudafe++ fatbinary nvlink ptxas; do ln -s $real/bin/$tool .usr/bin; done
         ln -s $real/targets/*/include/* .usr/include; ln -s $real/targets/*/lib/* .usr/lib/*-linux-gnu",
        Sandbox::toolkit("12.6")
    ));
    sandbox.write_script(
        ".usr/bin/nvcc",
        &format!("exec {}/.usr/lib/nvidia-cuda-toolkit/bin/nvcc \"$@\"", sandbox.dir),
    );
    assert_eq!(
        sandbox.ok("plan --toolkit .usr").json["accelerator"]["root"],
        sandbox.dir.join(".usr").as_str()
    );
    // The empty stdio.h breaks this build if the view takes more than CUDA's own headers.
    sandbox.write("kernel.cu", "#include <stdio.h>\n__global__ void kernel() { printf(\"%d\", BUFSIZ); }\n");
    assert_eq!(sandbox.ok("build-wheel --toolkit .usr --arch 9.0").targets(), "sm_90");
}

#[test]
fn the_visible_gpu_and_its_driver_decide_and_doctor_describes_them() {
    let sandbox = Sandbox::scripted(NVCC)
        .with_own_bin()
        .with_empty_cache("unused")
        .with("CUDA_ACCESS_TOKEN", "hunter2");
    sandbox.write_script("bin/nvidia-smi", "echo '0, GPU-1, 570.86.10, 8.9, NVIDIA L4'");
    let mut host = sandbox.ok("doctor").json;
    assert!(!host.to_string().contains("hunter2"));

    host["cuda"]["toolkits"] = serde_json::json!([]);
    host["cpus"]["usable"] = 96.into();
    sandbox.write("host.json", &host.to_string());
    let plan = sandbox.ok("plan --host host.json --memory 24GiB --job-memory 3GiB").json;
    assert_eq!((&plan["archs"][0], &plan["accelerator"]["version"]), (&"sm_89".into(), &"12.8".into()));
    assert_eq!((&plan["jobs"]["max_jobs"], &plan["env"]["MAX_JOBS"]), (&8.into(), &"8".into()));
    sandbox.fails("plan --host kernel.cu", 2, "bad-input");
}

#[test]
fn a_library_in_torchs_cuda_12_packages_completes_the_toolkit() {
    let sandbox = Sandbox::scripted(&format!("{NVCC} -lcurand"));
    sandbox.write("kernel.cu", &format!("#include <curand.h>\n{}", crate::support::KERNEL));
    sandbox.ok("setup --accelerator cuda12.6 --arch 9.0");
    // NVIDIA's real package, beside just enough of a torch to be found.
    sandbox.sh("python3 -m venv --without-pip .venv; cd .venv/lib/python*/site-packages; mkdir torch
                touch torch/__init__.py; printf \"__version__ = '2.7.1'\\ncuda = '12.6'\\n\" > torch/version.py
                ln -s \"$GPUWHEEL_CACHE_DIR/toolkits/cuda-12.6-curand/nvidia\" .");
    sandbox.write("pyproject.toml", &sandbox.read("pyproject.toml").replace("[]", "['torch']"));
    let build = format!(
        "build-wheel --python .venv --arch 9.0 --no-provision --toolkit '{}'",
        Sandbox::toolkit("12.6")
    );
    let sandbox = sandbox.with_empty_cache("fresh");
    assert_eq!(sandbox.ok(&build).targets(), "sm_90");
}
