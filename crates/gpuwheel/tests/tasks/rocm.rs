//! Debian's real hipcc. `scripts/install-packages.sh` installs it.

use gpuwheel_devkit::workload;

use crate::{
    governor::survives_clang_being_killed,
    reproducing::built_twice,
    support::{Outcome, Sandbox},
};

const KERNEL: &str = "#include <hip/hip_runtime.h>\n__global__ void kernel(int* x) { *x = 1; }\n";

/// The wheel's targets according to AMD's tool, once our own reading is seen to agree.
fn targets(sandbox: &Sandbox, built: &Outcome) -> String {
    let listing = sandbox
        .sh(&format!("python3 -m zipfile -e '{}' .unpacked && roc-obj-ls .unpacked/*.so", built.wheel()));
    let mut judged: Vec<_> =
        listing.split_whitespace().filter_map(|word| word.split_once("amdhsa--")).map(|it| it.1).collect();
    let mut ours: Vec<_> =
        built.json["wheels"][0]["archs"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    [&mut judged, &mut ours].into_iter().for_each(|list| list.sort_unstable());
    assert_eq!(judged, ours);
    judged.join(" ")
}

#[test]
fn the_example_holds_the_requested_targets_and_imports() {
    let sandbox = Sandbox::example("hip");
    let temporary = sandbox.sh("mkdir .temporary && realpath .temporary");
    let sandbox = sandbox.with("TMPDIR", temporary);
    let built = sandbox.ok("build-wheel --arch gfx908,gfx1030 --repair");
    assert!(!built.stderr.contains("added gfx"), "CMake's own checks are reported: {}", built.stderr);
    assert_eq!(sandbox.sh("ls .temporary | grep -v '^uv-.*lock$' || true"), "", "left behind");
    assert_eq!((targets(&sandbox, &built), built.counts().0), ("gfx1030 gfx908".to_owned(), 2));
    sandbox.run_example_tests(&built, "");
    sandbox.ok(&format!("verify {} --arch mi100", built.wheel()));
    sandbox.fails(&format!("verify {} --arch mi300x", built.wheel()), 5, "no-device-code");
}

/// Later Debians' packages break when they are read through a link.
#[test]
fn cmake_reads_hips_packages_in_place_when_a_project_searches_rocm_path_first() {
    let sandbox = Sandbox::example("hip");
    let search = r#"list(APPEND CMAKE_PREFIX_PATH $ENV{ROCM_PATH})
        find_package(hip REQUIRED)
        file(WRITE "${CMAKE_SOURCE_DIR}/found" "${hip_DIR}")"#;
    sandbox.write("CMakeLists.txt", &(sandbox.read("CMakeLists.txt") + search));
    sandbox.ok("build-wheel --arch gfx908");
    let found = sandbox.read("found");
    assert!(found.starts_with("/usr/lib/"), "{found}");
}

#[test]
fn a_hard_coded_list_is_narrowed_and_a_header_of_one_target_alone_is_watched() {
    let sandbox = Sandbox::scripted(
        "$ROCM_HOME/bin/hipcc -Werror -fPIC -c kernel.cu --offload-arch=gfx906,gfx942 --offload-arch=gfx90a:xnack-
         c++ -shared kernel.o -lamdhip64 -o kernel.so && rm kernel.o",
    );
    sandbox.write("kernel.cu", &format!("#ifdef __gfx90a__\n#include \"tuning.h\"\n#endif\n{KERNEL}"));
    let build = |tuning: &str| {
        sandbox.write("tuning.h", tuning);
        sandbox.ok("build-wheel --arch MI250")
    };
    let first = build("__device__ int tuning = 1;");
    assert!(first.stderr.contains("dropped gfx906 gfx942"), "{}", first.stderr);
    assert_eq!(targets(&sandbox, &first), "gfx90a:xnack-");
    assert_eq!(
        [first, build("__device__ int tuning = 1;"), build("__device__ int tuning = 2;")]
            .map(|it| it.counts().1),
        [0, 1, 0]
    );
}

#[test]
fn each_file_is_judged_for_each_gpu() {
    let sandbox = Sandbox::scripted(
        "$ROCM_HOME/bin/hipcc -fPIC -c kernel.cu
         $ROCM_HOME/bin/hipcc -fPIC -c matrix.cu --offload-arch=gfx90a
         c++ -shared kernel.o matrix.o -lamdhip64 -o kernel.so",
    );
    sandbox.write("kernel.cu", KERNEL);
    sandbox.write("matrix.cu", &KERNEL.replace("kernel", "matrix"));
    let built = sandbox.ok("build-wheel --arch gfx90a,gfx1030");
    let rows = built.json["wheels"][0]["coverage"].as_array().unwrap();
    let row = |gpu: &str| rows.iter().find(|it| it["gpu"] == gpu).unwrap();
    assert_eq!((&row("gfx90a")["served"], &row("gfx90a")["total"]), (&2.into(), &2.into()));
    assert_eq!(row("gfx1030")["missing"], serde_json::json!(["matrix.cu"]));
}

#[test]
fn a_build_survives_hipccs_clang_being_killed() {
    let sandbox = Sandbox::scripted("hipcc -std=c++17 -shared -fPIC kernel.hip -o kernel.so 2> complaints");
    sandbox.write("kernel.hip", &(workload::ballast(800) + KERNEL));
    survives_clang_being_killed(&sandbox, "build-wheel --arch gfx908", "kernel.hip");
}

#[test]
fn the_toolkit_is_asked_what_it_compiles_for_in_any_layout() {
    let sandbox = Sandbox::example("hip");
    let told = sandbox.fails("plan --arch mi300x", 3, "unsupported-arch");
    assert!(told.contains("ROCm 5.2 cannot compile for gfx942") && told.contains("rocm-hip-sdk"), "{told}");
    assert!(sandbox.fails("plan --toolkit /usr --arch pvc", 2, "bad-usage").contains("is for"));

    // AMD's own layout, and that of its wheels, around Debian's compiler.
    let lay_out = |root: &str, version: &str| {
        sandbox.write_script(
            &format!("{root}/bin/hipcc"),
            "unset ROCM_PATH HIP_PATH; exec /usr/bin/hipcc \"$@\"",
        );
        sandbox.write(&format!("{root}/.info/version"), version);
        sandbox.sh(&format!("cd {root} && mkdir include lib && ln -s /usr/include/hip include && ln -s /usr/lib/*/libamdhip64.so* lib"));
    };
    lay_out(".opt/rocm-6.4.1", "6.4.1-83");
    lay_out(".site/_rocm_sdk_core", "7.9.0");
    let sandbox = sandbox.with("PYTHONPATH", ".site");
    let chosen = |sandbox: &Sandbox, options: &str| {
        sandbox.ok(&format!("plan {options}")).json["accelerator"]["version"].clone()
    };
    assert_eq!([chosen(&sandbox, ""), chosen(&sandbox, "--accelerator rocm5.2")], ["7.9", "5.2"]);
    // The version promises SPIR-V, which this clang cannot make.
    sandbox.fails("plan --arch amdgcnspirv", 3, "unsupported-arch");
    let root = sandbox.dir.join(".opt/rocm-6.4.1");
    let sandbox = sandbox.with("ROCM_PATH", root);
    assert_eq!(chosen(&sandbox, ""), "6.4");
    let view = sandbox.sh(r#"eval "$($GPUWHEEL env --arch gfx908)"; cat $ROCM_HOME/.info/version; $GPUWHEEL plan --json 2>&1 | grep -c '"version": *"6.4"'"#);
    assert!(view.starts_with("6.4.1-83"), "{view}");
}

#[test]
fn device_libraries_are_found_where_naming_the_root_would_hide_them() {
    let sandbox = Sandbox::scripted("hipcc -shared -fPIC kernel.cu -o kernel.so");
    sandbox.write("kernel.cu", KERNEL);
    // So behaves the clang of later Debians, which keeps them in its own folder.
    sandbox.write_script(
        ".usr/bin/hipcc",
        r#"if [ -n "$ROCM_PATH" ] && [ ! -f "$HIP_DEVICE_LIB_PATH/ocml.bc" ]; then exit 1; fi
        unset ROCM_PATH HIP_PATH; exec /usr/bin/hipcc "$@""#,
    );
    sandbox.sh("cd .usr && mkdir conda-meta include lib && ln -s /usr/include/hip include && ln -s /usr/lib/*/libamdhip64.so* lib");
    assert_eq!(targets(&sandbox, &sandbox.ok("build-wheel --toolkit .usr --arch gfx908")), "gfx908");

    sandbox.write_script(
        ".usr/bin/hipcc",
        "echo 'clang++: error: no device library'; echo 'failed to execute'; exit 1",
    );
    let told = sandbox.fails("plan --toolkit .usr --arch gfx908", 3, "toolkit-not-found");
    assert!(told.contains("error: no device library"), "{told}");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance accelerators` runs it"]
fn the_example_is_reproducible_for_manylinux() {
    let (sandbox, built) = built_twice("hip", "--arch gfx908 --manylinux 2_28");
    assert!(built.wheel().as_str().contains("manylinux_2_"), "{}", built.wheel());
    sandbox.run_example_tests(&built, "");
}
