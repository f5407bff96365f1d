//! Tests that a locked build ignores the installed tools that it can download instead.

use gpuwheel_host::Tool;
use gpuwheel_model::{Cause, Vendor, Version};
use gpuwheel_plan::lock::LockedBuild;

use crate::scenario::{Scenario, downloads};

fn locked(mut scenario: Scenario) -> Scenario {
    scenario.lock = Some(LockedBuild::default());
    scenario
}

/// A CMake project on a machine that has every tool that it needs.
fn fully_equipped() -> Scenario {
    let mut scenario = Scenario::new().with_cuda("13.0", "/cuda", "CUDA_HOME").with_torch(Some("13.0"));
    scenario.project.uses_cmake = true;
    for name in ["cmake", "ninja", "ccache"] {
        let tool = Tool { path: format!("/usr/bin/{name}").into(), version: Version::new(9, 0) };
        scenario.host.tools.insert(name.to_owned(), tool);
    }
    scenario
}

#[test]
fn a_locked_build_downloads_torch_cuda_cmake_and_ninja_although_they_are_installed() {
    assert_eq!(downloads(&fully_equipped().plan("accelerator=cuda13.0")), "");

    let plan = locked(fully_equipped()).plan("accelerator=cuda13.0");
    assert_eq!(downloads(&plan), "torch from PyTorch's cu130 index, CUDA 13.0, g++ 12, cmake, ninja");
    assert!(plan.python.torch.is_none());
    assert!(plan.rejected_candidates.is_empty());
    // ccache does not affect the wheel, so the installed one is still used.
    assert_eq!(plan.object_cache.unwrap().program.unwrap(), "/usr/bin/ccache");
}

#[test]
fn a_locked_build_downloads_oneapi_but_uses_the_installed_rocm() {
    let scenario =
        locked(Scenario::new().with_sdk(Vendor::Xpu, "2025.3", "PATH").with_sdk(Vendor::Rocm, "6.4", "PATH"));
    assert_eq!(downloads(&scenario.plan("accelerator=xpu")), "oneAPI 2025.3, g++ 12");
    assert_eq!(scenario.plan("accelerator=rocm").accelerator.root.unwrap(), "/opt/6.4");
}

#[test]
fn a_locked_build_uses_the_toolkit_that_the_option_names() {
    let cuda = locked(Scenario::new().with_cuda("13.0", "/named", "--toolkit"));
    assert_eq!(cuda.plan("toolkit=/named").accelerator.root.unwrap(), "/named");

    let oneapi = locked(Scenario::new().with_sdk(Vendor::Xpu, "2025.2", "--toolkit"));
    assert_eq!(oneapi.plan("toolkit=/opt/2025.2").accelerator.root.unwrap(), "/opt/2025.2");
}

#[test]
fn a_lock_also_hides_installed_tools_from_the_choice_of_vendor() {
    let vendor = |scenario: &Scenario| scenario.call("", gpuwheel_plan::choose_vendor).unwrap();
    let with_oneapi =
        Scenario::new().with_kernels(&[Vendor::Cuda, Vendor::Xpu]).with_sdk(Vendor::Xpu, "2025.3", "PATH");
    assert_eq!(vendor(&with_oneapi), Vendor::Xpu);
    assert_eq!(vendor(&locked(with_oneapi)), Vendor::Cuda);

    let with_rocm_torch = Scenario::new().with_sdk_torch("rocm", "6.4");
    assert_eq!(vendor(&with_rocm_torch), Vendor::Rocm);
    assert_eq!(vendor(&locked(with_rocm_torch)), Vendor::Cuda);
}

#[test]
fn a_lock_also_hides_the_installed_torch_from_requested_torch() {
    let needs_download = |scenario: &Scenario| {
        let (_, download) =
            scenario.call("", |inputs| gpuwheel_plan::requested_torch(inputs, Some(13))).unwrap();
        download.is_some()
    };
    assert!(!needs_download(&fully_equipped()));
    assert!(needs_download(&locked(fully_equipped())));
}

#[test]
fn a_lock_also_hides_installed_tools_from_all_problems() {
    let causes = |scenario: &Scenario| {
        let problems =
            scenario.call("no-provision=true", |inputs| Ok(gpuwheel_plan::all_problems(inputs))).unwrap();
        problems.iter().map(|problem| problem.cause).collect::<Vec<_>>()
    };
    assert_eq!(causes(&fully_equipped()), []);
    assert_eq!(causes(&locked(fully_equipped())), [Cause::ToolkitNotFound, Cause::HostCompiler]);
}
