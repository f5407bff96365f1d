//! Tests that NVIDIA's real nvcc works with the fakes as its host compiler and linker.

use crate::machine::{FOLDER_WITH_SPACE, TestMachine};

const KERNEL_SOURCE: &str = r#"#include "value.h"
__global__ void fill(int* x) { x[threadIdx.x] = VALUE; }
extern "C" __declspec(dllexport) void launch(int* x) { fill<<<1, 1>>>(x); }
extern "C" __declspec(dllexport) int value() { return VALUE; }
"#;

#[test]
fn nvcc_builds_a_dll_that_has_gpu_code_and_loads() {
    let machine = TestMachine::at_developer_prompt(FOLDER_WITH_SPACE);
    machine.write("value.h", "#define VALUE 42\n");
    machine.write("k.cu", KERNEL_SOURCE);

    let nvcc = machine.kit.real_cuda().join(r"bin\nvcc.exe");
    machine.run_ok(&nvcc, &["--use-local-env", "-arch=sm_80", "-c", "k.cu", "-MD", "-MF", "k.d"]);
    assert!(machine.read("k.d").contains("value.h"));

    machine.run_ok(&nvcc, &["--use-local-env", "-arch=sm_80", "-shared", "k.obj", "-o", "k.dll"]);
    let dll = fs_err::read(machine.dir.join("k.dll")).unwrap();
    let gpu_code_section = b".nv_fatb";
    assert!(dll.windows(gpu_code_section.len()).any(|bytes| bytes == gpu_code_section));

    let script = "import ctypes; print(ctypes.CDLL('./k.dll').value())";
    assert_eq!(machine.run_ok(&machine.kit.python, &["-c", script]), "42\n");
}
