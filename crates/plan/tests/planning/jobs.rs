use gpuwheel_host::Limit;
use gpuwheel_model::{Cause, size::GIB};

use crate::{Scene, warns};

fn counts(scene: &Scene, options: &str) -> (usize, usize) {
    let jobs = scene.plan(options).jobs;
    (jobs.max_jobs, jobs.nvcc_threads)
}

#[test]
fn memory_or_cpus_limit_the_jobs() {
    assert_eq!(counts(&Scene::new(), ""), (16, 1));
    assert_eq!(counts(&Scene::new(), "memory=12GiB job-memory=3GiB"), (4, 1));
    assert_eq!(counts(&Scene::new().named("flash-attn"), ""), (10, 1));
    let starved = Scene::new().plan("memory=1GiB");
    assert!(starved.jobs.max_jobs == 1 && warns(&starved, "one compile may need 2.0 GiB"));
}

#[test]
fn a_container_limit_replaces_the_machines_memory() {
    let mut scene = Scene::new();
    scene.host.memory.limit =
        Some(Limit { limit_bytes: 11 * GIB, used_bytes: GIB, source: "memory.max".into() });
    let jobs = scene.plan("").jobs;
    assert_eq!((jobs.memory_bytes, jobs.max_jobs), (9 * GIB, 4));
    assert_eq!(
        jobs.arithmetic[0],
        "11.0 GiB container limit (memory.max) − 1.0 GiB in use − 1.0 GiB reserve = 9.0 GiB budget"
    );
}

#[test]
fn threads_take_the_cpus_that_files_cannot() {
    let mut scene = Scene::new();
    scene.project.sources.compile_units = 4;
    assert_eq!(counts(&scene, "arch=8.0,8.6,9.0,10.0,12.0"), (4, 4));
    assert_eq!(counts(&scene, "arch=9.0+PTX"), (16, 1));
    assert!(scene.plan("arch=8.0,8.6,9.0,10.0,12.0 jobs=8").warnings.is_empty());
    scene.project.compiles_serially = true;
    assert_eq!(counts(&scene, "arch=8.0,8.6,9.0,10.0,12.0").1, 5);
}

#[test]
fn the_users_max_jobs_is_a_cap_and_is_questioned_when_too_high() {
    assert_eq!(counts(&Scene::new().variable("MAX_JOBS", "3"), "arch=9.0 jobs=8").0, 3);
    let plan = Scene::new().variable("MAX_JOBS", "64").plan("memory=8GiB scheduler=static");
    assert_eq!(plan.env["MAX_JOBS"], "4");
    assert!(warns(&plan, "MAX_JOBS=64 does not fit: it would need 128.0 GiB of 8.0 GiB; using 4"));
    assert_eq!(Scene::new().variable("MAX_JOBS", "many").refusal("").cause, Cause::BadConfig);
}

#[test]
fn the_counts_always_fit_the_budget_the_cpus_and_the_cap() {
    let mut random = fastrand::Rng::with_seed(9);
    let mut scene = Scene::new();
    for _ in 0..1000 {
        let (cpus, cap, targets) = (random.usize(1..200), random.usize(1..100), random.usize(1..5));
        scene.host.cpus.usable = cpus;
        scene.host.memory.available_bytes = random.u64(..300 * GIB);
        scene.project.sources.compile_units = random.usize(..50);
        let archs = ["8.0", "8.6", "9.0", "12.0"][..targets].join(",");
        let jobs =
            scene.plan(&format!("arch={archs} jobs={cap} job-memory={}MiB", random.u32(100..9000))).jobs;
        let threads = jobs.max_jobs * jobs.nvcc_threads;
        assert!(threads == 1 || threads as u64 * jobs.job_memory_bytes <= jobs.memory_bytes, "{jobs:?}");
        assert!(
            (1..=cpus).contains(&threads) && jobs.max_jobs <= cap && jobs.nvcc_threads <= targets,
            "{jobs:?}"
        );
    }
}

#[test]
fn the_governor_is_offered_many_jobs_while_the_shell_keeps_the_safe_count() {
    let offered = |plan: gpuwheel_plan::Plan| (plan.scheduling.offered_jobs, plan.scheduling.running_jobs);
    let plan = Scene::new().plan("memory=6GiB");
    assert_eq!(plan.env["MAX_JOBS"], "3");
    assert_eq!(offered(plan), (128, 16));
    assert_eq!(offered(Scene::new().plan("jobs=2")), (256, 2));
    assert_eq!(offered(Scene::new().variable("MAX_JOBS", "5").plan("")), (5, 5));
    for options in ["scheduler=Static", "launcher=sccache"] {
        assert_eq!(offered(Scene::new().plan(&format!("memory=6GiB {options}"))), (3, 3));
    }
    assert_eq!(offered(Scene::new().plan("launcher=sccache jobs=40 job-memory=1GiB")), (40, 40));
}
