//! Builds with Intel's real icpx, which gpuwheel fetches.

use gpuwheel_devkit::workload;
use insta::assert_snapshot;
use serde_json::json;

use crate::{
    governor::build_and_kill_one_clang,
    support::{Outcome, Sandbox, assert_contains},
};

/// A SYCL kernel that compiles quickly, because it does without the SYCL headers.
const SYCL_KERNEL: &str = "template <class Name, class Body>
    [[clang::sycl_kernel]] void launch(const Body& body) { body(); }
    void run(int* x) { launch<class Kernel>([=] { *x = 1; }); }\n";

/// Fetches oneAPI's compiler into the shared cache, and returns its root folder.
fn oneapi_root() -> String {
    let setup = Sandbox::new().succeeds("setup --accelerator xpu");
    setup.json["accelerator"]["root"].as_str().unwrap().to_owned()
}

/// Runs the example's tests and its kernel on Intel's OpenCL device for the CPU, so no GPU is needed.
fn run_example_on_the_cpu(sandbox: Sandbox, built: &Outcome) {
    let root = oneapi_root();
    let sandbox = sandbox
        .with_env("LD_LIBRARY_PATH", format!("{root}/lib"))
        .with_env("OCL_ICD_VENDORS", format!("{root}/etc/OpenCL/vendors"));

    sandbox.run_example_tests(built);
    let squares = sandbox
        .shell("cd tests && ../.venv/bin/python -c 'from sycl_squares import squares; print(squares(4))'");
    assert_eq!(squares, "[0, 1, 4, 9]");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn sycl_example_holds_spirv_and_gives_the_right_answer() {
    let sandbox = Sandbox::from_example("sycl");

    let built = sandbox.succeeds("build-wheel");

    assert_eq!(built.json["wheels"][0]["archs"], json!(["spir64"]));
    assert_eq!(built.compiles().total, 2);

    // LLVM's own tools find the kernel in the wheel.
    let tools_dir = format!("{}/bin/compiler", oneapi_root());
    sandbox.unzip(built.wheel(), ".unpacked");
    let entry_points = sandbox.shell(&format!(
        "cd .unpacked
         {tools_dir}/clang-offload-extract --stem=image *.so
         for image in image*; do {tools_dir}/llvm-spirv -to-text $image -o - | grep EntryPoint || true; done"
    ));
    assert_contains(&entry_points, "spir64");
    assert_contains(&entry_points, "squares");

    run_example_on_the_cpu(sandbox, &built);
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn torchs_icpx_commands_are_narrowed_and_the_headers_of_both_passes_affect_the_cache() {
    let sandbox = Sandbox::from_build_script(
        r#"targets=-fsycl-targets=spir64_gen,spir64
           icpx -fsycl $targets -fsycl-host-compiler=$(dirname $CXX)/g++ \
                "-fsycl-host-compiler-options=-fPIC -I$PWD/include" -Iinclude -c -x c++ kernel.sycl -o kernel.o
           icpx kernel.o -o device.o -fsycl -fsycl-link --offload-compress $targets -Xs "-device pvc,bmg"
           g++ -shared kernel.o device.o -lsycl -o kernel.so
           rm *.o"#,
    );
    // In the host's pass a macro removes the launch. Parentheses keep the macro away from the definition.
    let per_pass_includes = "#ifdef __SYCL_DEVICE_ONLY__
                             #include <device.h>
                             #else
                             #include <host.h>
                             #define launch(...)
                             #endif\n";
    let kernel = SYCL_KERNEL.replace("void launch(", "void (launch)(");
    sandbox.write("kernel.sycl", &format!("{per_pass_includes}{kernel}"));
    sandbox.write("include/device.h", "");
    sandbox.write("include/host.h", "");
    let build = || sandbox.succeeds("build-wheel --accelerator xpu");

    let built = build();
    assert_snapshot!(built.messages_with("dropped"), @r"
    changed dropped bmg pvc spir64_gen (1 file)
    changed dropped spir64_gen (1 file)
    ");
    assert_snapshot!(built.messages_with("holds"), @"holds spir64, which serves spir64");
    assert_eq!(build().compiles().cached, 1);

    for header in ["include/device.h", "include/host.h"] {
        sandbox.write(header, "// edited");
        assert_eq!(build().compiles().cached, 0, "{header}");
    }
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn build_retries_a_file_whose_clang_was_killed() {
    let sandbox =
        Sandbox::from_build_script("icpx -fsycl -w -shared -fPIC kernel.cpp -o kernel.so 2> compiler-stderr");
    sandbox.write("kernel.cpp", &(workload::ballast(800) + SYCL_KERNEL));

    let built = build_and_kill_one_clang(&sandbox, "build-wheel --accelerator xpu");

    assert_snapshot!(built.messages_with("was killed"), @"requeued kernel.cpp was killed at [SIZE]");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn intel_installers_layout_is_found_and_its_vars_scripts_are_loaded() {
    let real_root = oneapi_root();
    let sandbox = Sandbox::from_example("sycl");
    let oneapi_dir = sandbox.dir.join(".intel/one api");
    let compiler_dir = format!("{oneapi_dir}/compiler/2025.3");
    let mkl_dir = format!("{oneapi_dir}/mkl/latest");
    sandbox.write_script(&format!("{compiler_dir}/bin/icpx"), &format!("exec {real_root}/bin/icpx \"$@\""));
    sandbox.write(&format!("{compiler_dir}/include/sycl/sycl.hpp"), "");
    let set_here = r#"here=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"#;
    sandbox.write(
        &format!("{compiler_dir}/env/vars.sh"),
        &format!("{set_here}\nexport CMPLR_ROOT=$here CPATH=$here/include:$CPATH UNRELATED=1\n"),
    );
    sandbox.write(
        &format!("{mkl_dir}/env/vars.sh"),
        &format!("{set_here}\necho hello\nexport MKLROOT=$here CPATH=$here/include\n"),
    );
    let sandbox = sandbox.with_env("ONEAPI_ROOT", &oneapi_dir);

    let plan = sandbox.succeeds("plan").json;
    assert_eq!(plan["accelerator"]["root"], compiler_dir);
    assert_eq!(plan["env"]["MKLROOT"], mkl_dir);
    assert_eq!(plan["env"]["CPATH"], format!("{compiler_dir}/include:{mkl_dir}/include"));
    assert_contains(plan["env"]["CMPLR_ROOT"].as_str().unwrap(), "/views/");
    assert_eq!(plan["env"]["UNRELATED"], json!(null));

    sandbox.shell(&format!("rm '{compiler_dir}/include/sycl/sycl.hpp'"));
    let refused = sandbox.fails("plan --toolkit '.intel/one api'", 3, "toolkit-not-found");
    assert_snapshot!(refused.error(), @r"
    error [TMP]/.intel/one api (from --toolkit) is no oneAPI toolkit that fits
        [TMP]/.intel/one api/compiler/2025.3 (--toolkit): oneAPI 2025.3 has no SYCL headers here
    remedy Drop that option, or name another. Intel's own package is intel-oneapi-compiler-dpcpp-cpp.
    ");

    let in_conda = sandbox.with_env("CONDA_PREFIX", &real_root);
    assert_eq!(in_conda.succeeds("plan").json["origins"]["toolkit"], "conda");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn repair_finds_an_installed_oneapis_libraries_for_a_wheel_without_device_code() {
    let root = oneapi_root();
    let sandbox =
        Sandbox::from_build_script(&format!("cc -shared -fPIC sine.c -L{root}/lib -limf -o sine.so"));
    sandbox.write("sine.c", "double sind(double);\ndouble sine(double degrees) { return sind(degrees); }\n");
    let built = sandbox.succeeds("build-wheel --accelerator cpu --exclude imf");
    let sandbox = sandbox.with_empty_cache("other").with_env("CONDA_PREFIX", &root);

    let repaired = sandbox.succeeds(&format!("repair {} --out repaired", built.wheel()));

    assert_contains(&sandbox.files_in(repaired.wheel()).join("\n"), "libs/libimf-");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn sycl_example_is_reproducible_for_manylinux() {
    let sandbox = Sandbox::from_example("sycl");
    let built = sandbox.build_twice_and_compare("--manylinux 2_28");

    assert_contains(built.wheel_name(), "manylinux_2_");
    run_example_on_the_cpu(sandbox, &built);
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn kernel_is_compiled_ahead_of_time_for_a_gpu_that_debians_ocloc_knows() {
    // The test has its own kernel, because Debian's ocloc crashes on the example's `parallel_for`.
    let sandbox = Sandbox::from_build_script(
        "icpx -fsycl -fPIC -c kernel.cpp
         icpx -fsycl -shared kernel.o -Xs -cl-fast-relaxed-math -o kernel.so",
    );
    sandbox.write(
        "kernel.cpp",
        "#include <sycl/sycl.hpp>\nvoid run(int* x) { sycl::queue().single_task([=] { *x = 1; }); }\n",
    );

    let built = sandbox.succeeds("build-wheel --arch tgllp");

    assert_snapshot!(built.messages_with("dropped"), @r"
    changed dropped spir64; added spir64_gen (1 file)
    changed dropped spir64; added spir64_gen tgllp (1 file)
    ");
    // That ocloc writes images in a format that does not name the GPU.
    assert_eq!(built.json["wheels"][0]["archs"], json!(["spir64_gen"]));
    sandbox.unzip(built.wheel(), ".unpacked");
    assert_contains(&sandbox.shell("readelf -SW .unpacked/*.so"), "sycl-spir64_gen");
    sandbox.fails("plan --arch bmg", 3, "unsupported-arch");
}
