//! What a project's build meets when it calls a compiler.

use crate::support::{NVCC, Sandbox};

#[test]
fn no_rewrite_leaves_the_projects_targets() {
    let sandbox = Sandbox::scripted(&format!(
        "{NVCC} -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"
    ));
    let built = sandbox.ok("build-wheel --arch 9.0 --no-rewrite");
    assert_eq!(built.targets(), "sm_80 sm_90");
    assert!(!built.stderr.contains("changed"));
}

#[test]
fn cargos_variables_stay_out_of_the_build_and_the_users_come_in() {
    let sandbox = Sandbox::scripted("env > seen")
        .with("CARGO_MANIFEST_DIR", "/repo/xtask")
        .with("CARGO_PKG_NAME", "xtask");
    sandbox.ok("build-wheel --accelerator cpu --env 'NOTE=a $(b) c'");
    let seen = sandbox.read("seen");
    let target_dir = std::path::Path::new(crate::support::GPUWHEEL).parent().unwrap().to_str().unwrap();
    assert!(seen.contains("\nNOTE=a $(b) c\n"), "{seen}");
    for line in seen.lines() {
        assert!(
            !["CARGO=", "CARGO_MANIFEST", "CARGO_PKG", "RUSTUP_TOOLCHAIN"]
                .iter()
                .any(|start| line.starts_with(start)),
            "{line}"
        );
        assert!(!line.starts_with("LD_LIBRARY_PATH=") || !line.contains(target_dir), "{line}");
    }
}

#[test]
fn a_compiler_cache_in_front_of_the_launcher_is_bypassed() {
    let sandbox = Sandbox::scripted(&format!("ccache {NVCC}")).with_own_bin();
    sandbox.write_script(
        "bin/ccache",
        "test \"$1\" = --version && echo 'ccache version 4.8' && exit\necho 'served a stale object'; exit 1",
    );
    assert_eq!(sandbox.ok("build-wheel --arch 9.0").targets(), "sm_90");
}

#[test]
fn the_job_limit_holds_for_a_build_that_ignores_it() {
    let sandbox = Sandbox::scripted("for n in 1 2 3 4; do g++ -c one.cpp -o $n.o & done; wait")
        .with_own_bin()
        .with("CXX", "watched-c++");
    sandbox.write("one.cpp", "int one = 1;");
    // It also finds its compiler on PATH, as such wrappers do, and must not find the launcher.
    sandbox.write_script(
        "bin/watched-c++",
        "echo begin >> order; sleep 0.2; g++ \"$@\"; status=$?; echo end >> order; exit $status",
    );
    assert_eq!(sandbox.ok("build-wheel --accelerator cpu --jobs 1 --no-cache").json["compiles"]["total"], 4);
    assert!(sandbox.read("order").ends_with(&"begin\nend\n".repeat(4)), "{}", sandbox.read("order"));
}

#[test]
fn host_code_finds_cccl_and_nvtx_in_every_toolkit() {
    let sandbox = Sandbox::scripted(&format!("g++ -std=c++17 -c host.cpp\n{NVCC}"));
    sandbox.write(
        "host.cpp",
        "#include <cuda/std/array>\n#include <thrust/version.h>\n#include <cuda_profiler_api.h>\n",
    );
    sandbox.write(
        "kernel.cu",
        &format!(
            "#include <cub/version.cuh>\n#define NVTX <nvtx3/nvToolsExt.h>\n#include NVTX\n{}",
            crate::support::KERNEL
        ),
    );
    for version in ["12.6", "13.0"] {
        let built = sandbox.ok(&format!("build-wheel --arch 9.0 --accelerator cuda{version}"));
        assert!(built.targets() == "sm_90" && !built.stderr.contains("again"), "{}", built.stderr);
    }
}

#[test]
fn spaces_and_accents_in_the_cache_and_project_paths() {
    let sandbox = Sandbox::example("saxpy").with_empty_cache("my caché");
    sandbox.sh("mkdir 'my projé' && mv src CMakeLists.txt pyproject.toml 'my projé'");
    assert_eq!(sandbox.ok("build-wheel 'my projé' --arch 9.0 --out 'my wheels'").targets(), "sm_90");
}
