//! What a project's build gets when it calls a compiler through the launcher.

use camino::Utf8Path;

use crate::support::{
    BUILD_FOR_CPU, COMPILE_KERNEL, GPUWHEEL, KERNEL, Sandbox, assert_contains, assert_lacks,
};

#[test]
fn no_rewrite_keeps_the_projects_targets() {
    let sandbox = Sandbox::from_build_script(&format!(
        "{COMPILE_KERNEL} -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"
    ));

    let built = sandbox.succeeds("build-wheel --arch 9.0 --no-rewrite");

    assert_eq!(built.cuda_targets(), "sm_80 sm_90");
    assert_lacks(&built.stderr, "changed");
}

#[test]
fn build_gets_the_users_variables_and_not_cargos() {
    let sandbox = Sandbox::from_build_script("env > variables")
        .with_env("CARGO_MANIFEST_DIR", "/repo/xtask")
        .with_env("CARGO_PKG_NAME", "xtask");

    sandbox.succeeds(&format!("{BUILD_FOR_CPU} --env 'NOTE=a $(b) c'"));

    let variables = format!("\n{}", sandbox.read("variables"));
    assert_contains(&variables, "\nNOTE=a $(b) c\n");
    for prefix in ["CARGO=", "CARGO_MANIFEST", "CARGO_PKG", "RUSTUP_TOOLCHAIN"] {
        assert_lacks(&variables, &format!("\n{prefix}"));
    }
    // Cargo puts its target folder on the library path of every program that it runs.
    if let Some(library_path) = variables.lines().find(|line| line.starts_with("LD_LIBRARY_PATH=")) {
        assert_lacks(library_path, Utf8Path::new(GPUWHEEL).parent().unwrap().as_str());
    }
}

#[test]
fn ccache_in_front_of_the_launcher_is_bypassed() {
    let sandbox = Sandbox::from_build_script(&format!("ccache {COMPILE_KERNEL}")).with_dir_on_path("bin");
    sandbox.write_script(
        "bin/ccache",
        r#"test "$1" = --version && echo 'ccache version 4.8' && exit
           echo 'served a stale object'
           exit 1"#,
    );

    assert_eq!(sandbox.succeeds("build-wheel --arch 9.0").cuda_targets(), "sm_90");
}

#[test]
fn job_limit_holds_for_a_build_that_ignores_it() {
    let sandbox = Sandbox::from_build_script("for n in 1 2 3 4; do g++ -c one.cpp -o $n.o & done; wait")
        .with_dir_on_path("bin")
        .with_env("CXX", "logging-c++");
    sandbox.write("one.cpp", "int one = 1;");
    // Like many real wrappers, this one looks for g++ on PATH, where it must not find the launcher again.
    sandbox.write_script(
        "bin/logging-c++",
        r#"echo begin >> calls
           sleep 0.2
           g++ "$@"
           status=$?
           echo end >> calls
           exit $status"#,
    );

    let built = sandbox.succeeds(&format!("{BUILD_FOR_CPU} --jobs 1 --no-cache"));

    assert_eq!(built.compiles().total, 4);
    let calls = sandbox.read("calls");
    assert!(calls.ends_with(&"begin\nend\n".repeat(4)), "{calls}");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn host_code_finds_cccl_and_nvtx_headers_in_cuda_12_and_13() {
    let sandbox = Sandbox::from_build_script(&format!("g++ -std=c++17 -c host.cpp\n{COMPILE_KERNEL}"));
    sandbox.write(
        "host.cpp",
        "#include <cuda/std/array>\n#include <thrust/version.h>\n#include <cuda_profiler_api.h>\n",
    );
    // The macro keeps gpuwheel from seeing, when it reads the sources, that NVTX is needed.
    let includes = "#include <cub/version.cuh>\n#define NVTX <nvtx3/nvToolsExt.h>\n#include NVTX\n";
    sandbox.write("kernel.cu", &format!("{includes}{KERNEL}"));

    for version in ["12.6", "13.0"] {
        let built = sandbox.succeeds(&format!("build-wheel --arch 9.0 --accelerator cuda{version}"));
        assert_eq!(built.cuda_targets(), "sm_90");
        // The first attempt succeeded.
        assert_lacks(&built.stderr, "again");
    }
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn builds_with_spaces_and_accents_in_the_cache_and_project_paths() {
    let sandbox = Sandbox::from_example("saxpy").with_empty_cache("my caché");
    sandbox.shell("mkdir 'my projé' && mv src CMakeLists.txt pyproject.toml 'my projé'");

    let built = sandbox.succeeds("build-wheel 'my projé' --arch 9.0 --out 'my wheels'");

    assert_eq!(built.cuda_targets(), "sm_90");
}
