//! `gpuwheel verify` on wheels with real faults.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{BUILD_FOR_CPU, COMPILE_KERNEL, Sandbox, assert_lacks};

const WHEEL: &str = "dist/demo-1.0-py3-none-linux_x86_64.whl";

#[test]
fn every_problem_is_listed_at_once_and_no_code_of_the_wheel_runs() {
    let sandbox = Sandbox::from_build_script(&format!(
        "echo 'int helper;' | gcc -shared -fPIC -x c - -Wl,-soname,libhelper.so -o helper.lib
         {COMPILE_KERNEL} -Xlinker -rpath=/build/lib,--no-as-needed,helper.lib"
    ));
    sandbox.append("kernel.cu", "#include <stdlib.h>\nstatic int on_load = system(\"touch loaded\");");
    sandbox.succeeds("build-wheel --arch 9.0 --exclude helper");
    let mistagged = sandbox.succeeds(&format!("rename {WHEEL} --out . --platform-tag manylinux_2_5_x86_64"));

    let verified = sandbox.run(&format!("verify {} --arch 8.0 --max-size 1000", mistagged.wheel()));

    assert_eq!(verified.exit_code, 5, "{}", verified.stderr);
    let problems = verified.json["problems"].as_array().unwrap();
    let causes: Vec<_> = problems.iter().map(|problem| problem["cause"].as_str().unwrap()).collect();
    assert_eq!(causes, ["no-device-code", "missing-library", "bad-search-path", "wrong-tag", "too-large"]);
    assert!(!sandbox.exists("loaded"));

    let inspected = sandbox.succeeds(&format!("inspect {WHEEL}")).json;
    assert_eq!(inspected["gpus"], json!(["H100", "H200", "H800", "H20", "GH200"]));
    assert_eq!(inspected["binaries"][0]["search_paths"], json!(["/build/lib"]));
    sandbox.fails("build-wheel --arch 9.0 --max-size 1KiB", 5, "too-large");
}

#[test]
fn changed_added_or_removed_file_makes_the_record_wrong() {
    let sandbox = Sandbox::from_build_script("mkdir -p demo; echo 1 > demo/a.py");
    let built = sandbox.succeeds(BUILD_FOR_CPU);

    let mut errors = String::new();
    for change in ["echo 2 > demo/a.py", "touch demo/b.py", "rm demo/a.py"] {
        sandbox.unzip(built.wheel(), "site");
        sandbox.shell(&format!("cd site; {change}; python3 -m zipfile -c ../changed.whl *; rm -r ../site"));
        errors += &sandbox.fails("verify changed.whl --no-kernels", 5, "wrong-record").error_under(change);
    }
    assert_snapshot!("wrong_records", errors);
}

#[test]
fn bundled_driver_stub_is_refused_under_any_name() {
    let sandbox = Sandbox::from_build_script(&format!(
        r#"{COMPILE_KERNEL}
           mkdir -p demo
           cp "$CUDA_HOME/lib64/stubs/libcuda.so" demo/libhelper.so"#
    ));

    let refused = sandbox.fails("build-wheel --arch 9.0 --accelerator cuda12.9", 5, "bundled-driver");

    assert_snapshot!(refused.error(), @r"
    error demo/libhelper.so is NVIDIA's driver or its stub, and would hide the machine's own
      the rejected wheel is at [CACHE]/rejected/demo-1.0-py3-none-linux_x86_64.whl
    remedy Leave it out. Give the wheel to `repair` as it was built, since that never bundles the driver or a stub.
    ");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn symbol_that_torch_lacks_is_named() {
    let sandbox = Sandbox::from_build_script(&format!(
        "{COMPILE_KERNEL}
         mkdir -p demo
         echo 'int x;' | gcc -shared -fPIC -x c - -Wl,-soname,libc10.so -o c10.lib
         g++ -shared -fPIC ext.cpp -Wl,--no-as-needed c10.lib -o demo/ext.so"
    ));
    // torch's libc10 has `demangle`, but not `withdrawn`.
    sandbox.write(
        "ext.cpp",
        r#"#include <string>
           namespace c10 { std::string demangle(const char*); void withdrawn(); }
           void run() { c10::demangle(""); c10::withdrawn(); }"#,
    );
    sandbox.succeeds("build-wheel --arch 9.0");

    let without_torch = sandbox.succeeds(&format!("verify {WHEEL}"));
    assert_snapshot!(
        without_torch.messages_with("torch's symbols"),
        @"warning torch's symbols are not checked, as no torch that fits is at hand; name one with --torch"
    );

    let with_torch = sandbox.fails(&format!("verify {WHEEL} --torch 2.16"), 5, "torch-abi");
    assert_snapshot!(with_torch.error(), @r"
    error demo/ext.so needs symbols that torch 2.16.0+cu132 lacks:
        _ZN3c109withdrawnEv
    remedy Build it against this torch with `--torch 2.16.0+cu132`, or pin it to its own with `repair --pin-torch`.
    ");
    assert_lacks(&with_torch.stderr, "demangle");
    sandbox.fails("build-wheel --arch 9.0 --torch 2.16", 5, "torch-abi");
}
