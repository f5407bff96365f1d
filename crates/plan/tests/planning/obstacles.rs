//! Tests of the checks for full disks, incomplete checkouts and troublesome paths.

use gpuwheel_host::{
    project::EmptySubmodule,
    volumes::{Volume, VolumePurpose},
};
use gpuwheel_model::{Cause, Os, size::MIB};
use serde_json::{from_value, json};

use crate::scenario::{Scenario, has_warning};

/// A machine with this many MiB free on the volumes of the cache and of the temporary folder.
fn with_free_mib(cache: u64, temporary: u64) -> Scenario {
    let mut scenario = Scenario::new();
    let volume = |dir: &str, mib| Volume { dir: dir.into(), free_bytes: mib * MIB };
    scenario.host.volumes = [
        (VolumePurpose::Cache, volume("/cache", cache)),
        (VolumePurpose::Temporary, volume("/tmp", temporary)),
    ]
    .into();
    scenario
}

#[test]
fn a_cache_too_small_for_the_downloads_is_a_problem_and_a_tight_one_is_a_warning() {
    let plan = with_free_mib(2000, 90_000).needing_torch().plan("");
    assert_eq!(plan.problems.len(), 1);
    assert_eq!(plan.problems[0].cause, Cause::DiskFull);
    assert!(plan.problems[0].remedy.contains("--cache-dir"));

    let plan = with_free_mib(5000, 90_000).needing_torch().plan("");
    assert!(
        plan.problems.is_empty()
            && has_warning(&plan, "/cache has only 4.9 GiB free, and what must be fetched")
    );
    assert!(with_free_mib(2000, 90_000).plan("").warnings.is_empty());
}

#[test]
fn temporary_files_move_to_the_cache_when_their_folder_is_short_of_space() {
    let plan = with_free_mib(90_000, 64).plan("");
    assert!(plan.problems.is_empty() && plan.temporary_dir.is_some_and(|dir| dir.starts_with("/cache")));
    assert_eq!(with_free_mib(90_000, 60_000).plan("").temporary_dir, None);
}

#[test]
fn an_empty_submodule_is_a_problem_only_if_it_is_used_and_nothing_will_fill_it() {
    let problem_count = |change: fn(&mut Scenario), options: &str| {
        let mut scenario = Scenario::new();
        scenario.project.sources.empty_submodules =
            vec![EmptySubmodule { path: "csrc/cutlass".into(), is_used: true }];
        change(&mut scenario);
        scenario.plan(options).problems.len()
    };
    assert_eq!(problem_count(|_| (), ""), 1);
    assert_eq!(problem_count(|_| (), "before-build=./prepare"), 0);
    assert_eq!(problem_count(|scenario| scenario.project.is_sdist = true, ""), 0);
    assert_eq!(problem_count(|scenario| scenario.project.sources.fetches_submodules = true, ""), 0);
    assert_eq!(problem_count(|scenario| scenario.project.sources.empty_submodules[0].is_used = false, ""), 0);
}

#[test]
fn a_space_in_the_path_of_a_setuptools_project_gets_a_warning() {
    let mut scenario = Scenario::new();
    scenario.project.build_root = "/home/u/my project".into();
    assert!(has_warning(&scenario.plan(""), "has a space in it"));
}

#[test]
fn openmp_gets_a_warning_only_with_apples_clang() {
    let mut scenario = Scenario::new();
    scenario.project.sources.passes_openmp = true;
    assert!(!has_warning(&scenario.plan("accelerator=cpu"), "-fopenmp"));

    let tools = json!({
        "dir": "/Xcode",
        "cxx": "/usr/bin/g++-12.2",
        "sdk": "/sdk",
        "sdk_version": "15.5",
        "found_by": "xcode-select",
    });
    scenario.host.apple = from_value(json!({ "version": "15.6", "developer_tools": [tools] })).unwrap();
    scenario.host.os = Os::Macos;
    scenario.host.python.as_mut().unwrap().machine = "x86_64".into();
    assert!(has_warning(&scenario.plan("accelerator=cpu"), "brew install llvm libomp"));
}
