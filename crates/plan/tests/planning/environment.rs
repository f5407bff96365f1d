//! Tests of the variables, backend settings and view that a plan gives the build.

use gpuwheel_model::Cause;

use crate::scenario::{Scenario, has_warning};

#[test]
fn every_build_system_gets_the_same_toolkit_archs_and_job_count() {
    let mut scenario = Scenario::new();
    scenario.project.backend = "mesonpy".into();
    let plan = scenario.plan("arch=8.0,9.0a+PTX,10.0f jobs=3");
    for name in ["CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"] {
        assert_eq!(plan.env[name], plan.view.dir);
    }
    assert_eq!(plan.env["CUDACXX"], plan.view.path("bin/nvcc"));
    assert_eq!(plan.env["TORCH_CUDA_ARCH_LIST"], "8.0;9.0a+PTX;10.0");
    assert_eq!(plan.env["CUDAARCHS"], "80-real;90a;100f-real");
    assert_eq!([&plan.env["MAX_JOBS"], &plan.env["CMAKE_BUILD_PARALLEL_LEVEL"]], ["3", "3"]);
    assert_eq!(plan.config_settings["compile-args"], ["-j3"]);
    assert_eq!(plan.env["FORCE_CUDA"], "1");
    assert!(!plan.env["LD_LIBRARY_PATH"].contains("stubs"));
}

#[test]
fn a_profile_forces_a_source_build_and_limits_the_architectures() {
    let scenario = Scenario::new().with_project_name("flash-attn");
    let plan = scenario.plan("arch=8.6,8.9,12.1");
    assert_eq!(plan.env["FLASH_ATTENTION_FORCE_BUILD"], "TRUE");
    assert_eq!(plan.env["FLASH_ATTN_CUDA_ARCHS"], "80;120");
    assert!(!scenario.plan("").env["TORCH_CUDA_ARCH_LIST"].contains("7.5"));

    let unsupported = scenario.failure("arch=7.5");
    assert!(unsupported.cause == Cause::UnsupportedArch && unsupported.remedy.contains("--replace-archs"));
    assert_eq!(
        Scenario::new().with_project_name("vllm").with_variable("VLLM_USE_PRECOMPILED", "1").plan("").unset,
        ["VLLM_USE_PRECOMPILED"]
    );
}

#[test]
fn the_users_switches_and_cmake_arguments_are_kept() {
    let plan = Scenario::new().with_variable("FORCE_CUDA", "0").plan("");
    assert!(plan.env["FORCE_CUDA"] == "0" && has_warning(&plan, "FORCE_CUDA=0 is kept"));

    let user_args = "'-DNAME=a b' -DCMAKE_CUDA_ARCHITECTURES:STRING=75 -DCMAKE_CXX_COMPILER_LAUNCHER=ccache";
    let plan = Scenario::new()
        .with_project_name("llama-cpp-python")
        .with_variable("CMAKE_ARGS", user_args)
        .plan("arch=8.0,9.0");
    assert_eq!(
        plan.env["CMAKE_ARGS"],
        "'-DNAME=a b' -DGGML_CUDA=on -DCMAKE_CUDA_ARCHITECTURES=80-real;90-real"
    );
}

#[test]
fn the_view_id_depends_on_what_affects_objects_and_not_on_job_counts() {
    let view_id = |scenario: Scenario, options: &str| scenario.plan(options).view.id;
    let base_id = view_id(Scenario::new(), "arch=9.0");
    assert_eq!(base_id, view_id(Scenario::new(), "arch=h100 jobs=1 memory=3GiB out=elsewhere"));

    for options in [
        "arch=8.0",
        "arch=9.0 accelerator=cu129",
        "arch=9.0 no-rewrite=true",
        "arch=9.0 env=A=1",
        "arch=9.0 config-setting=a=1",
    ] {
        assert_ne!(base_id, view_id(Scenario::new(), options), "{options}");
    }
    assert_ne!(base_id, view_id(Scenario::new().with_variable("NVCC_APPEND_FLAGS", "-G"), "arch=9.0"));
    assert_ne!(base_id, view_id(Scenario::new().with_torch(Some("13.0")), "arch=9.0"));
}

#[test]
fn planning_again_with_the_plans_variables_exported_gives_the_same_view() {
    let mut scenario = Scenario::new().with_project_name("llama-cpp-python");
    let first = scenario.plan("arch=8.0,9.0+PTX");
    for (name, value) in first.env.iter().filter(|(name, _)| !name.ends_with("PATH")) {
        scenario.host.env.set(name, value);
    }

    let second = scenario.plan("");
    assert_eq!((second.view.id, second.warnings), (first.view.id, Vec::new()));
}
