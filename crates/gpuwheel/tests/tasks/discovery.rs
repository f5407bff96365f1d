//! gpuwheel finds real CUDA toolkits in the layouts and under the names that machines have them.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{COMPILE_KERNEL, KERNEL, Sandbox, assert_lacks, cuda_toolkit_root, lines_with};

/// The version of the toolkit that `plan` chooses and how it was found, as in `12.6 from CUDA_HOME`.
fn chosen_toolkit(sandbox: &Sandbox, options: &str) -> String {
    let plan = sandbox.succeeds(&format!("plan --arch 9.0 --no-provision {options}")).json;
    let version = plan["accelerator"]["version"].as_str().unwrap();
    let origin = plan["origins"]["toolkit"].as_str().unwrap();
    format!("{version} from {origin}")
}

#[test]
fn toolkit_version_comes_from_the_toolkit_and_not_from_its_name() {
    let sandbox = Sandbox::from_build_script(COMPILE_KERNEL).with_empty_cache("unused");
    let misnamed_link = sandbox.dir.join("cuda-13.0");
    sandbox.shell(&format!("ln -s '{}' '{misnamed_link}'", cuda_toolkit_root("12.6")));
    let sandbox = sandbox
        .with_env("CUDA_HOME", misnamed_link)
        .with_env("CUDA_PATH_V12_6", cuda_toolkit_root("13.0"))
        .with_env("CUDA_PATH", "/nowhere");

    assert_eq!(chosen_toolkit(&sandbox, ""), "12.6 from CUDA_HOME");
    assert_eq!(chosen_toolkit(&sandbox, "--accelerator cuda13.0"), "13.0 from CUDA_PATH_V12_6");

    let plan = sandbox.shell("$GPUWHEEL plan --accelerator cuda13.0");
    assert_snapshot!(lines_with(&plan, "(CUDA_PATH):"), @"not used /nowhere (CUDA_PATH): it does not exist");
    assert_snapshot!(
        lines_with(&plan, "(CUDA_HOME):"),
        @"not used [CACHE]/toolkits/cuda-12.6 (CUDA_HOME): it is CUDA 12.6, and --accelerator asks for 13.0"
    );
    assert!(!sandbox.exists(".caches"));
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn finds_a_conda_toolkit_and_a_wrapper_on_path() {
    let in_conda =
        Sandbox::from_build_script(COMPILE_KERNEL).with_env("CONDA_PREFIX", cuda_toolkit_root("12.8"));
    assert_eq!(chosen_toolkit(&in_conda, "--accelerator cu128"), "12.8 from conda");

    let with_wrapper = Sandbox::from_build_script(COMPILE_KERNEL).with_dir_on_path("bin");
    with_wrapper.write_script("bin/nvcc", &format!("exec '{}/bin/nvcc' \"$@\"", cuda_toolkit_root("12.9")));
    assert_eq!(chosen_toolkit(&with_wrapper, ""), "12.9 from PATH");
    assert_eq!(with_wrapper.succeeds("build-wheel --arch 9.0").cuda_targets(), "sm_90");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn builds_with_a_toolkit_that_pip_installed() {
    let sandbox =
        Sandbox::from_build_script(&format!("{COMPILE_KERNEL} -cudart shared")).with_empty_cache("fresh");
    let toolkit = cuda_toolkit_root("13.0");
    sandbox.shell(&format!(
        r#"python3 -m venv --without-pip .venv
           ln -s "$(dirname '{toolkit}')" .venv/lib/python*/site-packages/"#
    ));
    assert_eq!(chosen_toolkit(&sandbox, "--python .venv --accelerator cu130"), "13.0 from pip");

    let built = sandbox.succeeds("build-wheel --python .venv --accelerator cu130 --arch 9.0 --no-provision");

    assert_eq!(built.cuda_targets(), "sm_90");
    assert_snapshot!(
        built.messages_with("finds libcudart"),
        @"repair so that the installed wheel finds libcudart.so.13"
    );
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn builds_with_a_toolkit_spread_over_usr_as_debian_packages_it() {
    let sandbox = Sandbox::from_build_script(&format!("{COMPILE_KERNEL} -lcudart"));
    let toolkit = cuda_toolkit_root("12.6");
    sandbox.shell(&format!(
        "real='{toolkit}'
         home=.usr/lib/nvidia-cuda-toolkit
         mkdir -p .usr/bin .usr/include .usr/lib/$(uname -m)-linux-gnu $home/bin
         cp $real/bin/nvcc $home/bin
         touch $home/bin/nvcc.profile
         ln -s $real/nvvm/bin/cicc $real/bin/crt $home/bin
         ln -s $real/nvvm/libdevice $home
         for tool in cudafe++ fatbinary nvlink ptxas; do ln -s $real/bin/$tool .usr/bin; done
         ln -s $real/targets/*/include/* .usr/include
         ln -s $real/targets/*/lib/* .usr/lib/*-linux-gnu"
    ));
    let usr_dir = sandbox.dir.join(".usr");
    sandbox.write_script(".usr/bin/nvcc", &format!("exec {usr_dir}/lib/nvidia-cuda-toolkit/bin/nvcc \"$@\""));
    assert_eq!(sandbox.succeeds("plan --toolkit .usr").json["accelerator"]["root"], usr_dir.as_str());

    // This empty header breaks the build if the view takes more from `include` than CUDA's own headers.
    sandbox.write(".usr/include/stdio.h", "");
    sandbox.write("kernel.cu", "#include <stdio.h>\n__global__ void kernel() { printf(\"%d\", BUFSIZ); }\n");
    assert_eq!(sandbox.succeeds("build-wheel --toolkit .usr --arch 9.0").cuda_targets(), "sm_90");
}

#[test]
fn plan_for_a_host_file_from_doctor_follows_its_gpu_and_driver() {
    let sandbox = Sandbox::from_build_script(COMPILE_KERNEL)
        .with_dir_on_path("bin")
        .with_empty_cache("unused")
        .with_env("CUDA_ACCESS_TOKEN", "hunter2");
    sandbox.write_script("bin/nvidia-smi", "echo '0, GPU-1, 570.86.10, 8.9, NVIDIA L4'");
    let mut host = sandbox.succeeds("doctor").json;
    assert_lacks(&host.to_string(), "hunter2");

    host["cuda"]["toolkits"] = json!([]);
    host["cpus"]["usable"] = json!(96);
    sandbox.write("host.json", &host.to_string());
    let plan = sandbox.succeeds("plan --host host.json --memory 24GiB --job-memory 3GiB").json;

    assert_eq!(plan["archs"][0], "sm_89");
    assert_eq!(plan["accelerator"]["version"], "12.8");
    assert_eq!(plan["jobs"]["max_jobs"], 8);
    assert_eq!(plan["env"]["MAX_JOBS"], "8");
    sandbox.fails("plan --host kernel.cu", 2, "bad-input");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn library_missing_from_the_toolkit_comes_from_torchs_cuda_12_packages() {
    let sandbox = Sandbox::from_build_script(&format!("{COMPILE_KERNEL} -lcurand"));
    sandbox.write("kernel.cu", &format!("#include <curand.h>\n{KERNEL}"));
    sandbox.succeeds("setup --accelerator cuda12.6 --arch 9.0");
    // Put NVIDIA's real cuRAND package beside just enough of a torch for gpuwheel to find it.
    sandbox.shell(
        r#"python3 -m venv --without-pip .venv
           cd .venv/lib/python*/site-packages
           mkdir torch
           touch torch/__init__.py
           printf "__version__ = '2.7.1'\ncuda = '12.6'\n" > torch/version.py
           ln -s "$GPUWHEEL_CACHE_DIR/toolkits/cuda-12.6-curand/nvidia" ."#,
    );
    sandbox.set_build_requires(".", &["torch"]);

    let toolkit = cuda_toolkit_root("12.6");
    let sandbox = sandbox.with_empty_cache("fresh");
    let built = sandbox
        .succeeds(&format!("build-wheel --python .venv --arch 9.0 --no-provision --toolkit '{toolkit}'"));

    assert_eq!(built.cuda_targets(), "sm_90");
}
