//! Tests of the scheduling policy on whole simulated builds.

use fastrand::Rng;
use gpuwheel_model::size::{GIB, MIB};
use gpuwheel_schedule::{CompileOutcome, Cost, Costs, GiveUpReason, Job, JobId, JobKind, Limits};
use gpuwheel_simulator::{
    SimulatedFile, SimulatedMachine, SimulationReport, lower_bound_seconds, simulate_build,
};

fn limits_for(cpus: usize, hard_limit_bytes: u64) -> Limits {
    Limits {
        cpus,
        max_jobs: cpus,
        max_offered_jobs: 64,
        hard_limit_bytes: Some(hard_limit_bytes),
        reserve_bytes: 512 * MIB,
        job_bytes: 2 * GIB,
        is_job_bytes_explicit: false,
        static_threads: None,
        deadline: None,
    }
}

fn cuda_file(stem: &str, peak_mib: u64, cpu_seconds: f64, target_count: usize) -> SimulatedFile {
    let name = format!("{stem}.cu");
    SimulatedFile {
        job: Job { name, kind: JobKind::Device, target_count, min_threads: 1, max_threads: target_count },
        cost: Cost { peak_bytes: peak_mib * MIB, cpu_seconds, is_partial: false },
        external_kills: 0,
    }
}

/// Returns a history that holds the true cost of every file.
fn exact_history(files: &[SimulatedFile]) -> Costs {
    files.iter().map(|file| (file.job.name.clone(), file.cost)).collect()
}

/// Simulates a build on a machine so large that only the hard limit restricts its memory.
fn simulate(files: &[SimulatedFile], limits: Limits, history: Costs) -> SimulationReport {
    let machine = SimulatedMachine { limits, memory_at: &|_| 1024 * GIB, launcher_bytes: 0 };
    simulate_build(files, &machine, history)
}

/// A build in which every file fits when it runs alone, and none grows faster than a gigabyte a second.
struct RandomBuild {
    files: Vec<SimulatedFile>,
    limits: Limits,
    history: Costs,
}

fn random_build(random: &mut Rng) -> RandomBuild {
    let cpus = random.usize(1..=12);
    let budget_mib = random.u64(700..12_000);
    let file_count = random.usize(1..40);
    let files: Vec<_> = (0..file_count).map(|number| random_file(random, number, budget_mib)).collect();
    let history = random_history(random, &files);

    let mut limits = limits_for(cpus, budget_mib * MIB);
    limits.max_jobs = random.usize(1..=cpus);
    limits.max_offered_jobs = random.usize(1..12);
    limits.job_bytes = random.u64(100..6000) * MIB;
    limits.is_job_bytes_explicit = random.bool();
    if random.bool() {
        limits.deadline = Some(random.f64() * 100.0);
    }
    RandomBuild { files, limits, history }
}

fn random_file(random: &mut Rng, number: usize, budget_mib: u64) -> SimulatedFile {
    let peak_mib = (random.u64(40..budget_mib - 100) >> random.u32(0..4)).max(20);
    let cpu_seconds = peak_mib as f64 / 400.0 + random.f64() * 20.0;
    let stem = format!("{}{number}", random.char('a'..='c'));

    let mut file = cuda_file(&stem, peak_mib, cpu_seconds, random.usize(1..5));
    file.job.kind = random.choice([JobKind::Device, JobKind::Device, JobKind::Host, JobKind::Link]).unwrap();
    if random.u8(..12) == 0 {
        file.external_kills = random.usize(1..3);
    }
    file
}

/// Returns a history that lacks about half of the files. In a third of the builds, its costs are badly wrong.
fn random_history(random: &mut Rng, files: &[SimulatedFile]) -> Costs {
    let mut history = exact_history(files);
    history.retain(|_, _| random.bool());

    let is_wrong = random.clone().u8(..3) == 0;
    if is_wrong {
        for cost in history.values_mut() {
            cost.peak_bytes = cost.peak_bytes / 8 * Rng::with_seed(cost.peak_bytes).u64(1..40);
            cost.cpu_seconds *= 0.1 + (cost.peak_bytes % 50) as f64 / 10.0;
        }
    }
    history
}

#[test]
fn random_builds_finish_within_their_limits() {
    for seed in 0..600 {
        let RandomBuild { files, limits, history } = random_build(&mut Rng::with_seed(seed));
        let budget_bytes = limits.hard_limit_bytes.unwrap();
        let report = simulate(&files, limits.clone(), history);

        assert_eq!(report.given_up, None, "seed {seed}");
        assert_eq!(report.finished_files, files.len(), "seed {seed}");
        assert!(report.peak_bytes <= budget_bytes, "seed {seed}: {} of {budget_bytes}", report.peak_bytes);

        for start in &report.starts {
            // A single thread may start even if its estimate exceeds the budget.
            let is_only_thread = start.running_compiles == 1 && start.threads == 1;
            assert!(start.total_granted_bytes <= budget_bytes || is_only_thread, "seed {seed}: {start:?}");
            assert!(start.running_compiles <= limits.max_jobs, "seed {seed}: {start:?}");
            assert!(start.threads <= limits.cpus, "seed {seed}: {start:?}");
        }
        for id in 0..files.len() as JobId {
            let start_count = report.starts.iter().filter(|start| start.id == id).count();
            assert!(start_count <= 12, "seed {seed}: file {id} was started {start_count} times");
        }
    }
}

#[test]
fn a_stream_of_higher_priority_files_starves_neither_a_small_nor_a_large_file() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let mut files: Vec<_> = (0..300)
            .map(|number| cuda_file(&format!("f{number}"), random.u64(100..600), 5.0 + random.f64() * 5.0, 1))
            .collect();
        let victim_index = random.usize(..20);
        files[victim_index] = if random.bool() {
            cuda_file("short", 50, 0.5, 1)
        } else {
            cuda_file("large", 3900, 1.0 + random.f64(), 1)
        };
        let limits = Limits { max_offered_jobs: random.usize(6..16), ..limits_for(4, 4 * GIB) };

        let report = simulate(&files, limits.clone(), exact_history(&files));
        let start_position =
            report.starts.iter().position(|start| start.id == victim_index as JobId).unwrap();
        assert!(
            start_position <= victim_index + 6 * limits.max_offered_jobs,
            "seed {seed}: it started at position {start_position}"
        );
    }
}

#[test]
fn builds_finish_while_another_program_takes_memory_and_gives_it_back() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let RandomBuild { files, limits, history } = random_build(&mut random);
        let machine_bytes = limits.hard_limit_bytes.unwrap() + GIB;
        let program_start = random.f64() * 30.0;
        let program_duration = 30.0 + random.f64() * 50.0;

        // The other program grows by 200 MiB a second, until only the reserve is left.
        let memory_at = |now: f64| {
            let program_age = now - program_start;
            if !(0.0..program_duration).contains(&program_age) {
                return machine_bytes;
            }
            let program_bytes = (program_age * 200.0) as u64 * MIB;
            machine_bytes.saturating_sub(program_bytes).max(512 * MIB)
        };
        let machine = SimulatedMachine {
            limits: Limits { hard_limit_bytes: None, ..limits },
            memory_at: &memory_at,
            launcher_bytes: MIB,
        };

        let report = simulate_build(&files, &machine, history);
        assert_eq!(report.given_up, None, "seed {seed}");
        assert_eq!(report.finished_files, files.len(), "seed {seed}");
        assert_eq!(report.kernel_kills, 0, "seed {seed}");
    }
}

/// Returns four files of 1100 MiB, which take 40 seconds in all.
fn heavy_files() -> Vec<SimulatedFile> {
    (0..4).map(|number| cuda_file(&format!("heavy{number}"), 1100, 10.0, 1)).collect()
}

/// Returns 32 files of 200 MiB, which take 40 seconds in all.
fn light_files() -> Vec<SimulatedFile> {
    (0..32).map(|number| cuda_file(&format!("light{number}"), 200, 1.25, 1)).collect()
}

#[test]
fn light_files_run_beside_heavy_ones_with_or_without_history() {
    let budget_bytes = 1800 * MIB;
    let serial_seconds = 80.0;
    for (order, files) in [
        ("heavy first", [heavy_files(), light_files()].concat()),
        ("light first", [light_files(), heavy_files()].concat()),
    ] {
        let with_history = simulate(&files, limits_for(2, budget_bytes), exact_history(&files));
        let best_seconds = lower_bound_seconds(&files, 2, budget_bytes);
        assert_eq!(with_history.preemptions, 0, "{order}");
        assert!(with_history.seconds <= 1.02 * best_seconds, "{order}: {} s", with_history.seconds);

        let without_history = simulate(&files, limits_for(2, budget_bytes), Costs::new());
        assert!(without_history.seconds <= 0.7 * serial_seconds, "{order}: {} s", without_history.seconds);
        assert_eq!(without_history.measured_costs, exact_history(&files));
    }
}

#[test]
fn the_longest_file_starts_first() {
    let files =
        [cuda_file("short", 100, 1.0, 1), cuda_file("long", 100, 9.0, 1), cuda_file("middle", 100, 4.0, 1)];
    let report = simulate(&files, limits_for(1, GIB), exact_history(&files));

    let start_order: Vec<_> = report.starts.iter().map(|start| start.id).collect();
    assert_eq!(start_order, [1, 2, 0]);
}

#[test]
fn the_last_file_gets_a_thread_for_each_idle_cpu() {
    let files: Vec<_> = (0..5).map(|number| cuda_file(&format!("f{number}"), 100, 5.0, 4)).collect();
    let report = simulate(&files, limits_for(4, 8 * GIB), exact_history(&files));

    let thread_counts: Vec<_> = report.starts.iter().map(|start| start.threads).collect();
    assert_eq!(thread_counts, [1, 1, 1, 1, 4]);
    assert!(report.seconds < 25.1);
}

#[test]
fn a_file_whose_threads_exceed_the_budget_is_retried_with_fewer() {
    let limits = Limits { job_bytes: 200 * MIB, ..limits_for(4, 2 * GIB) };
    let report = simulate(&[cuda_file("big", 1500, 10.0, 4)], limits, Costs::new());

    assert_eq!(report.finished_files, 1);
    assert_eq!(report.starts.first().unwrap().threads, 4);
    assert_eq!(report.starts.last().unwrap().threads, 1);
}

#[test]
fn a_file_that_cannot_fit_alone_fails_the_build() {
    let limits = Limits { job_bytes: 200 * MIB, ..limits_for(4, 2 * GIB) };
    let files = [cuda_file("small", 100, 30.0, 1), cuda_file("huge", 3000, 10.0, 1)];

    let report = simulate(&files, limits, Costs::new());
    assert_eq!(report.given_up, Some((1, GiveUpReason::ExceedsHardLimit)));
}

#[test]
fn a_file_that_is_always_killed_gets_three_tries_and_runs_alone_in_the_last() {
    let mut files = [light_files(), heavy_files()].concat();
    files[3].external_kills = usize::MAX;
    let report = simulate(&files, limits_for(4, 16 * GIB), Costs::new());

    let expected_reason = GiveUpReason::RepeatedFailures { tries: 3, last_outcome: CompileOutcome::Killed };
    assert_eq!(report.given_up, Some((3, expected_reason)));

    let starts: Vec<_> = report.starts.iter().filter(|start| start.id == 3).collect();
    assert_eq!(starts.len(), 3);
    assert_eq!(starts[2].running_compiles, 1);
}

#[test]
fn files_that_can_finish_before_the_deadline_go_first() {
    let files = [cuda_file("long", 100, 100.0, 1), cuda_file("short", 100, 10.0, 1)];
    let limits = Limits { deadline: Some(50.0), ..limits_for(1, GIB) };

    let report = simulate(&files, limits, exact_history(&files));
    assert_eq!(report.starts[0].id, 1);
}
