//! `verify` on wheels with real faults.

use serde_json::json;

use crate::support::{NVCC, Sandbox};

const WHEEL: &str = "dist/demo-1.0-py3-none-linux_x86_64.whl";

fn causes(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let outcome = sandbox.run(command);
    let problems = outcome.json["problems"].as_array().unwrap_or_else(|| panic!("{}", outcome.stderr));
    assert_eq!(outcome.code, if problems.is_empty() { 0 } else { 5 });
    problems.iter().map(|it| it["cause"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_problem_is_listed_at_once_and_no_code_runs() {
    let sandbox = Sandbox::scripted(&format!(
        "echo 'int helper;' | gcc -shared -fPIC -x c - -Wl,-soname,libhelper.so -o helper.lib
         {NVCC} -Xlinker -rpath=/build/lib,--no-as-needed,helper.lib"
    ));
    sandbox.write(
        "kernel.cu",
        "#include <stdlib.h>\n__global__ void kernel() {}\nstatic int ran = system(\"touch ran\");",
    );
    sandbox.ok("build-wheel --arch 9.0 --exclude helper");
    sandbox.ok(&format!("rename {WHEEL} --out . --platform-tag manylinux_2_5_x86_64"));
    let command = "verify demo-1.0-py3-none-manylinux_2_5_x86_64.whl --arch 8.0 --max-size 1000";
    assert_eq!(
        causes(&sandbox, command),
        ["no-device-code", "missing-library", "bad-search-path", "wrong-tag", "too-large"]
    );
    assert!(!sandbox.dir.join("ran").exists());
    let inspected = sandbox.ok(&format!("inspect {WHEEL}")).json;
    assert_eq!(inspected["gpus"], json!(["H100", "H200", "H800", "H20", "GH200"]));
    assert_eq!(inspected["binaries"][0]["search_paths"], json!(["/build/lib"]));
    sandbox.fails("build-wheel --arch 9.0 --max-size 1KiB", 5, "too-large");
}

#[test]
fn a_file_that_was_changed_added_or_removed_makes_the_record_wrong() {
    let sandbox = Sandbox::scripted(&format!("{NVCC}\nmkdir -p demo && echo 1 > demo/a.py"));
    sandbox.ok("build-wheel --arch 9.0");
    for (change, expected) in [
        ("echo 2 > demo/a.py", "demo/a.py has another hash"),
        ("touch demo/b.py", "demo/b.py is not listed"),
        ("rm demo/a.py", "demo/a.py is listed, but"),
    ] {
        sandbox.sh(&format!("rm -rf site && python3 -m zipfile -e {WHEEL} site && cd site && {change} && python3 -m zipfile -c ../changed.whl *"));
        assert!(sandbox.fails("verify changed.whl", 5, "wrong-record").contains(expected));
    }
}

#[test]
fn the_drivers_stub_is_refused_under_another_name() {
    let sandbox = Sandbox::scripted(&format!(
        "{NVCC}\nmkdir -p demo && cp \"$CUDA_HOME/lib64/stubs/libcuda.so\" demo/libhelper.so"
    ));
    assert!(
        sandbox
            .fails("build-wheel --arch 9.0 --accelerator cuda12.9", 5, "bundled-driver")
            .contains("demo/libhelper.so is NVIDIA's driver")
    );
}

#[test]
fn a_symbol_that_torch_lacks_is_named() {
    let sandbox = Sandbox::scripted(&format!(
        "{NVCC}\nmkdir -p demo
         echo 'int x;' | gcc -shared -fPIC -x c - -Wl,-soname,libc10.so -o c10.lib
         g++ -shared -fPIC ext.cpp -Wl,--no-as-needed c10.lib -o demo/ext.so"
    ));
    let declared =
        "#include <string>\nnamespace c10 { std::string demangle(const char*); void withdrawn(); }\n";
    sandbox.write("ext.cpp", &format!("{declared}void run() {{ c10::demangle(\"\"); c10::withdrawn(); }}"));
    sandbox.ok("build-wheel --arch 9.0");
    assert!(sandbox.ok(&format!("verify {WHEEL}")).stderr.contains("torch's symbols are not checked"));
    let told = sandbox.fails(&format!("verify {WHEEL} --torch 2.16"), 5, "torch-abi");
    assert!(told.contains("_ZN3c109withdrawnEv") && !told.contains("demangle"), "{told}");
    sandbox.fails("build-wheel --arch 9.0 --torch 2.16", 5, "torch-abi");
}
