//! Intel's real icpx, which gpuwheel fetches.

use gpuwheel_devkit::workload;

use crate::{
    governor::survives_clang_being_killed,
    reproducing::built_twice,
    support::{Outcome, Sandbox},
};

/// Fast to compile, since it does without the SYCL headers.
const KERNEL: &str = "template <class Name, class Body> [[clang::sycl_kernel]] void launch(const Body& body) { body(); }\n\
    void run(int* x) { launch<class Kernel>([=] { *x = 1; }); }\n";

fn root() -> String {
    Sandbox::new().ok("setup --accelerator xpu").json["accelerator"]["root"].as_str().unwrap().to_owned()
}

/// On Intel's OpenCL device for the CPU, where the example's kernel is not skipped.
fn run_kernel(sandbox: Sandbox, built: &Outcome) {
    let root = root();
    let sandbox = sandbox
        .with("LD_LIBRARY_PATH", format!("{root}/lib"))
        .with("OCL_ICD_VENDORS", format!("{root}/etc/OpenCL/vendors"));
    sandbox.run_example_tests(built, "");
    assert_eq!(
        sandbox.sh("cd tests && ../.venv/bin/python -c 'import sycl_squares as it; print(it.squares(4))'"),
        "[0, 1, 4, 9]"
    );
}

#[test]
fn the_examples_kernel_is_spirv_and_gives_the_right_answer() {
    let sandbox = Sandbox::example("sycl");
    let built = sandbox.ok("build-wheel");
    assert_eq!(
        (built.json["wheels"][0]["archs"].to_string(), built.counts().0),
        (r#"["spir64"]"#.to_owned(), 2)
    );
    let tools = format!("{}/bin/compiler", root());
    let judged = sandbox.sh(&format!(
        "python3 -m zipfile -e '{}' .unpacked && cd .unpacked && {tools}/clang-offload-extract --stem=image *.so
         for image in image*; do {tools}/llvm-spirv -to-text $image -o - | grep EntryPoint || true; done",
        built.wheel()
    ));
    assert!(judged.contains("spir64") && judged.contains("squares"), "{judged}");
    run_kernel(sandbox, &built);
}

#[test]
fn torchs_way_of_calling_icpx_is_narrowed_and_both_passes_headers_are_watched() {
    let sandbox = Sandbox::scripted(
        r#"targets=-fsycl-targets=spir64_gen,spir64
        icpx -fsycl $targets -fsycl-host-compiler=$(dirname $CXX)/g++ "-fsycl-host-compiler-options=-fPIC -I$PWD/include" \
             -Iinclude -c -x c++ kernel.sycl -o kernel.o
        icpx kernel.o -o device.o -fsycl -fsycl-link --offload-compress $targets -Xs "-device pvc,bmg"
        g++ -shared kernel.o device.o -lsycl -o kernel.so && rm *.o"#,
    );
    let passes = "#ifdef __SYCL_DEVICE_ONLY__\n#include <device.h>\n#else\n#include <host.h>\n#define launch(...)\n#endif\n";
    sandbox.write("kernel.sycl", &(passes.to_owned() + &KERNEL.replace("void launch(", "void (launch)(")));
    let build = |device: &str, host: &str| {
        [("include/device.h", device), ("include/host.h", host)]
            .iter()
            .for_each(|(name, text)| sandbox.write(name, text));
        sandbox.ok("build-wheel --accelerator xpu")
    };
    let first = build("", "");
    assert!(
        first.stderr.contains("dropped spir64_gen") && first.stderr.contains("holds spir64"),
        "{}",
        first.stderr
    );
    let later = [build("", ""), build("// edited", ""), build("// edited", "// too")];
    assert_eq!(later.map(|it| it.counts().1), [1, 0, 0]);
}

#[test]
fn a_build_survives_icpxs_clang_being_killed() {
    let sandbox = Sandbox::scripted("icpx -fsycl -w -shared -fPIC kernel.cpp -o kernel.so 2> complaints");
    sandbox.write("kernel.cpp", &(workload::ballast(800) + KERNEL));
    survives_clang_being_killed(&sandbox, "build-wheel --accelerator xpu", "kernel.cpp");
}

#[test]
fn oneapis_own_layout_is_found_and_its_scripts_are_loaded() {
    let (sandbox, real) = (Sandbox::example("sycl"), root());
    let oneapi = sandbox.dir.join(".intel/one api");
    let compiler = ".intel/one api/compiler/2025.3";
    sandbox.write_script(&format!("{compiler}/bin/icpx"), &format!("exec {real}/bin/icpx \"$@\""));
    sandbox.write(&format!("{compiler}/include/sycl/sycl.hpp"), "");
    let here = r#"here=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"#;
    sandbox.write(
        &format!("{compiler}/env/vars.sh"),
        &format!("{here}\nexport CMPLR_ROOT=$here CPATH=$here/include:$CPATH UNRELATED=1\n"),
    );
    sandbox.write(
        ".intel/one api/mkl/latest/env/vars.sh",
        &format!("{here}\necho hello\nexport MKLROOT=$here CPATH=$here/include\n"),
    );
    let sandbox = sandbox.with("ONEAPI_ROOT", &oneapi);
    let plan = sandbox.ok("plan").json;
    assert_eq!(plan["accelerator"]["root"], format!("{oneapi}/compiler/2025.3"));
    assert_eq!(plan["env"]["MKLROOT"], format!("{oneapi}/mkl/latest"));
    assert_eq!(plan["env"]["CPATH"], format!("{oneapi}/compiler/2025.3/include:{oneapi}/mkl/latest/include"));
    assert!(
        plan["env"]["CMPLR_ROOT"].as_str().unwrap().contains("/views/") && plan["env"]["UNRELATED"].is_null()
    );

    sandbox.sh(&format!("rm '{compiler}/include/sycl/sycl.hpp'"));
    let told = sandbox.fails("plan --toolkit '.intel/one api'", 3, "toolkit-not-found");
    assert!(
        told.contains("has no SYCL headers") && told.contains("intel-oneapi-compiler-dpcpp-cpp"),
        "{told}"
    );
    assert_eq!(sandbox.with("CONDA_PREFIX", &real).ok("plan").json["origins"]["toolkit"], "conda");
}

#[test]
fn repair_finds_an_installed_oneapis_libraries_for_a_wheel_without_device_code() {
    let root = root();
    let sandbox = Sandbox::scripted(&format!("cc -shared -fPIC sine.c -L{root}/lib -limf -o sine.so"));
    sandbox.write("sine.c", "double sind(double);\ndouble sine(double degrees) { return sind(degrees); }\n");
    let built = sandbox.ok("build-wheel --accelerator cpu --exclude imf");
    let sandbox = sandbox.with_empty_cache("other").with("CONDA_PREFIX", &root);
    let repaired = sandbox.ok(&format!("repair {} --out repaired", built.wheel()));
    let listing = sandbox.sh("python3 -m zipfile -l repaired/*.whl");
    assert!(listing.contains("libs/libimf-"), "{listing}\n{}", repaired.stderr);
}

#[test]
#[ignore = "slow: `cargo xtask acceptance accelerators` runs it"]
fn the_example_is_reproducible_for_manylinux() {
    let (sandbox, built) = built_twice("sycl", "--manylinux 2_28");
    assert!(built.wheel().as_str().contains("manylinux_2_"), "{}", built.wheel());
    run_kernel(sandbox, &built);
}

#[test]
#[ignore = "slow: `cargo xtask acceptance accelerators` runs it"]
fn a_kernel_is_compiled_ahead_of_time_for_a_gpu_that_debians_ocloc_knows() {
    // That ocloc crashes on the example's `parallel_for`.
    let sandbox = Sandbox::scripted(
        "icpx -fsycl -fPIC -c kernel.cpp && icpx -fsycl -shared kernel.o -Xs -cl-fast-relaxed-math -o kernel.so",
    );
    sandbox.write(
        "kernel.cpp",
        "#include <sycl/sycl.hpp>\nvoid run(int* x) { sycl::queue().single_task([=] { *x = 1; }); }\n",
    );
    let built = sandbox.ok("build-wheel --arch tgllp");
    assert!(built.stderr.contains("dropped spir64; added spir64_gen tgllp"), "{}", built.stderr);
    // Its images are of a format that does not name the GPU.
    assert_eq!(built.json["wheels"][0]["archs"].to_string(), r#"["spir64_gen"]"#);
    let sections = sandbox
        .sh(&format!("python3 -m zipfile -e '{}' .unpacked && readelf -SW .unpacked/*.so", built.wheel()));
    assert!(sections.contains("sycl-spir64_gen"), "{sections}");
    sandbox.fails("plan --arch bmg", 3, "unsupported-arch");
}
