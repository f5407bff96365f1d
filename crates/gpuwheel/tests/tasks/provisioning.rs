//! What is missing is fetched, once, whatever else is going on.

use crate::support::{KERNEL, NVCC, Outcome, Sandbox, eventually};

#[test]
fn two_runs_share_one_fetch_after_a_third_was_killed_in_it() {
    let sandbox = Sandbox::scripted(NVCC).with_empty_cache("fresh");
    let build = "build-wheel --accelerator cuda13.0 --arch 9.0";
    if !sandbox.ok("plan --accelerator cuda13.0").json["origins"]["toolkit"]
        .as_str()
        .unwrap()
        .contains("provisioned")
    {
        return eprintln!("skipped: this machine has CUDA 13.0 installed");
    }
    let killed = sandbox.command(build).start().unwrap();
    let entry = sandbox.dir.join(".caches/fresh/toolkits/cuda-13.0");
    eventually(|| entry.exists());
    killed.kill().unwrap();
    sandbox.write(".caches/fresh/toolkits/cuda-13.0/nvidia/cu13/bin/nvcc", "half a download");

    let runs = ["one", "two"].map(|out| sandbox.command(&format!("{build} --out {out}")).start().unwrap());
    for run in &runs {
        let outcome = Outcome::of(run.wait().unwrap());
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        assert_eq!(outcome.targets(), "sm_90");
    }
    assert_eq!(sandbox.sh("cat .caches/fresh/logs/* | grep -c '^ + nvidia-cuda-nvcc'"), "1");
    sandbox.ok(&format!("{build} --offline"));
    sandbox.fails("build-wheel --accelerator cuda13.3 --offline", 3, "toolkit-not-found");
}

#[test]
fn a_library_is_fetched_when_the_sources_show_it() {
    let sandbox = Sandbox::scripted(&format!("{NVCC} -lcurand"));
    sandbox.write(
        "kernel.cu",
        &format!("#include <curand.h>\n{KERNEL}int version(int* v) {{ return curandGetVersion(v); }}"),
    );
    for version in ["12.6", "13.0"] {
        let built = sandbox.ok(&format!("build-wheel --arch 9.0 --accelerator cuda{version}"));
        assert!(
            built.stderr.contains("finds libcurand.so.10") && !built.stderr.contains("again"),
            "{}",
            built.stderr
        );
    }
}

#[test]
fn a_library_that_only_a_failure_reveals_is_fetched_and_remembered() {
    let sandbox = Sandbox::scripted(NVCC);
    let name = sandbox.dir.file_name().unwrap();
    sandbox.write("pyproject.toml", &sandbox.read("pyproject.toml").replace("demo", &format!("demo{name}")));
    sandbox.write("kernel.cu", &format!("#define HIDDEN <nvjpeg.h>\n#include HIDDEN\n{KERNEL}"));
    let build = format!("build-wheel --arch 9.0 --toolkit '{}'", Sandbox::toolkit("13.0"));
    assert!(sandbox.ok(&build).stderr.contains("the project needs nvjpeg"));
    assert!(!sandbox.ok(&build).stderr.contains("the project needs nvjpeg"));

    sandbox.write("kernel.cu", "#include <no_such_header.h>\n");
    sandbox.fails(&build, 1, "missing-header");
}

#[test]
fn a_fitting_gcc_is_fetched_when_the_machines_is_too_new() {
    let sandbox =
        Sandbox::scripted(&format!("{NVCC}\nreadelf --dynamic --string-dump=.comment kernel.so > facts"));
    // A PATH with everything but the real compilers, and a g++ that claims to be version 99.
    sandbox.sh(r"mkdir .bin; ln -s /usr/bin/* .bin; rm -f .bin/*g++* .bin/c++ .bin/python*
                 ln -s $(python3 -c 'import sys; print(sys.executable)') .bin/python3");
    sandbox.write_script(".bin/g++", "echo '#define __GNUC__ 99\n#define __GNUC_MINOR__ 1'");
    let path = sandbox.dir.join(".bin");
    let sandbox = sandbox.with("PATH", path);
    let built = sandbox.ok("build-wheel --arch 9.0 --accelerator cuda12.6");
    assert!(built.stderr.contains("accepts versions up to 13, and this is 99"), "{}", built.stderr);
    let facts = sandbox.read("facts");
    assert!(facts.contains("conda-forge gcc 12") && !facts.contains("PATH"), "{facts}");
}
