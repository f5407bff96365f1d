use gpuwheel_model::{Cause, Exit, Vendor};

use crate::{Scene, fetches, warns};

#[test]
fn the_toolkit_follows_the_installed_torch() {
    let scene = Scene::new()
        .toolkit("13.0", "/new", "CUDA_HOME")
        .toolkit("12.6", "/near", "PATH")
        .torch(Some("12.8"));
    let plan = scene.plan("");
    assert_eq!(plan.accelerator.root.as_ref().unwrap(), "/near");
    assert_eq!(plan.passed_over[0].reason, "it is CUDA 13.0, and torch was built with CUDA 12.8");
    assert!(warns(&plan, "that usually works"));
    assert_eq!(
        scene.toolkit("12.8", "/exact", "standard folder").plan("").accelerator.root.unwrap(),
        "/exact"
    );
    assert_eq!(fetches(&Scene::new().torch(Some("13.2")).plan("")), "CUDA 13.2, ninja");
    assert_eq!(fetches(&Scene::new().torch(Some("12.4")).plan("")), "CUDA 12.6, ninja");
}

#[test]
fn a_toolkit_of_another_major_version_is_refused() {
    let scene = Scene::new().toolkit("12.6", "/old", "PATH").torch(Some("13.0"));
    for options in ["toolkit=/old", "accelerator=cuda12.9", "no-provision=true"] {
        let failure = scene.refusal(options);
        assert_eq!((failure.cause, failure.exit), (Cause::ToolkitMismatch, Exit::Toolchain), "{options}");
    }
}

#[test]
fn a_cpu_only_torch_never_quietly_gives_a_cpu_build() {
    let scene = Scene::new().torch(None);
    assert_eq!(scene.refusal("").exit, Exit::Toolchain);
    assert_eq!(scene.plan("accelerator=cpu").accelerator.kind, Vendor::Cpu);
    assert!(fetches(&scene.plan("torch=latest")).starts_with("torch from the default index"));
}

#[test]
fn a_private_torch_comes_from_the_index_that_has_the_right_build() {
    let bare = Scene::new().needing_torch();
    for (options, expected) in [
        ("torch=2.9", "torch==2.9.* from the default index, CUDA 12.8"),
        ("torch=2.9.1+cu128", "torch==2.9.1 from the default index, CUDA 12.8"),
        ("torch=2.9.1+cu130", "torch==2.9.1+cu130 from PyTorch's cu130 index, CUDA 13.0"),
        ("torch=2.7 accelerator=cu126", "torch==2.7.* from the default index, CUDA 12.6"),
        ("accelerator=cu129", "torch from PyTorch's cu129 index, CUDA 12.9"),
        ("arch=7.0", "torch from PyTorch's cu126 index, CUDA 12.6"),
        ("accelerator=cpu", "torch from PyTorch's cpu index, ninja"),
        ("torch-index=https://example.com/cu128/", "torch from https://example.com/cu128/, CUDA 12.8"),
    ] {
        let fetched = fetches(&bare.plan(options));
        assert!(fetched.starts_with(expected), "{options}: {fetched}");
    }
    assert!(fetches(&bare.driver("570.1", "120").plan("")).starts_with("torch from PyTorch's cu128 index"));
}

#[test]
fn the_projects_own_pin_chooses_a_private_torch_and_only_warns_about_the_users() {
    let mut scene = Scene::new().needing_torch();
    scene.project.requires = vec!["setuptools".into(), "Torch == 2.7.1".into()];
    let plan = scene.plan("");
    assert!(fetches(&plan).starts_with("torch==2.7.1 from the default index, CUDA 12.6"));
    assert_eq!(plan.build_requires, ["setuptools"]);
    assert!(warns(&scene.torch(Some("12.8")).plan(""), "asks for torch==2.7.1 but 2.9.0 is installed"));
}
