//! The policy, driven through the simulator and by hand.

use gpuwheel_model::size::{GIB, MIB};
use gpuwheel_schedule::{
    Action, Cost, Costs, Job, Kind, Limits, Neighbours, Outcome, Policy, Reading, Reason, Spent, Use,
    simulate::{File, Machine, Replay, lower_bound, replay},
};

fn limits(cpus: usize, hard_bytes: u64) -> Limits {
    Limits {
        cpus,
        max_jobs: cpus,
        offered: 64,
        hard_bytes: Some(hard_bytes),
        reserve_bytes: 512 * MIB,
        job_bytes: 2 * GIB,
        job_bytes_is_stated: false,
        static_threads: None,
        deadline: None,
    }
}

fn file(name: &str, mib: u64, seconds: f64, passes: usize) -> File {
    let job =
        Job { name: format!("{name}.cu"), kind: Kind::Device, passes, min_threads: 1, max_threads: passes };
    File { job, cost: Cost { peak_bytes: mib * MIB, seconds, partial: false }, kills: 0 }
}

fn history(files: &[File]) -> Costs {
    files.iter().map(|file| (file.job.name.clone(), file.cost)).collect()
}

fn run(files: &[File], limits: Limits, history: Costs) -> Replay {
    replay(files, &Machine { limits, memory_at: &|_| 1024 * GIB, launcher_bytes: 0 }, history)
}

/// Every file fits alone, and none grows faster than a gigabyte a second.
fn random_build(random: &mut fastrand::Rng) -> (Vec<File>, Limits, Costs) {
    let (cpus, budget) = (random.usize(1..=12), random.u64(700..12_000));
    let files: Vec<_> = (0..random.usize(1..40))
        .map(|number| {
            let mib = (random.u64(40..budget - 100) >> random.u32(0..4)).max(20);
            let seconds = mib as f64 / 400.0 + random.f64() * 20.0;
            let mut file =
                file(&format!("{}{number}", random.char('a'..='c')), mib, seconds, random.usize(1..5));
            file.job.kind = random.choice([Kind::Device, Kind::Device, Kind::Host, Kind::Link]).unwrap();
            File { kills: if random.u8(..12) == 0 { random.usize(1..3) } else { 0 }, ..file }
        })
        .collect();
    // History is absent, right, or badly wrong.
    let mut known = history(&files);
    known.retain(|_, _| random.bool());
    for cost in known.values_mut().filter(|_| random.clone().u8(..3) == 0) {
        cost.peak_bytes = cost.peak_bytes / 8 * fastrand::Rng::with_seed(cost.peak_bytes).u64(1..40);
        cost.seconds *= 0.1 + (cost.peak_bytes % 50) as f64 / 10.0;
    }
    let limits = Limits {
        max_jobs: random.usize(1..=cpus),
        offered: random.usize(1..12),
        job_bytes: random.u64(100..6000) * MIB,
        job_bytes_is_stated: random.bool(),
        deadline: random.bool().then(|| random.f64() * 100.0),
        ..limits(cpus, budget * MIB)
    };
    (files, limits, known)
}

#[test]
fn it_never_deadlocks_starves_a_file_or_admits_beyond_its_budget() {
    for seed in 0..600 {
        let (files, limits, known) = random_build(&mut fastrand::Rng::with_seed(seed));
        let (budget, replay) = (limits.hard_bytes.unwrap(), run(&files, limits.clone(), known));
        assert_eq!((replay.finished, replay.given_up), (files.len(), None), "seed {seed}");
        assert!(replay.peak_bytes <= budget, "seed {seed}: {} of {budget}", replay.peak_bytes);
        for start in &replay.starts {
            let is_least_possible = start.running == 1 && start.threads == 1;
            assert!(start.claimed_bytes <= budget || is_least_possible, "seed {seed}: {start:?}");
            assert!(
                start.running <= limits.max_jobs && start.threads <= limits.cpus,
                "seed {seed}: {start:?}"
            );
        }
        for id in 0..files.len() as u64 {
            let tries = replay.starts.iter().filter(|start| start.id == id).count();
            assert!(tries <= 12, "seed {seed}: file {id} was started {tries} times");
        }
    }
}

#[test]
fn an_endless_stream_of_more_urgent_files_starves_neither_a_small_nor_a_large_one() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut files: Vec<_> = (0..300)
            .map(|number| file(&format!("f{number}"), random.u64(100..600), 5.0 + random.f64() * 5.0, 1))
            .collect();
        let victim = random.usize(..20);
        files[victim] = if random.bool() {
            file("short", 50, 0.5, 1)
        } else {
            file("large", 3900, 1.0 + random.f64(), 1)
        };
        let limits = Limits { offered: random.usize(6..16), ..limits(4, 4 * GIB) };
        let starts = run(&files, limits.clone(), history(&files)).starts;
        let place = starts.iter().position(|start| start.id == victim as u64).unwrap();
        assert!(place <= victim + 6 * limits.offered, "seed {seed}: it started {place}th");
    }
}

#[test]
fn it_follows_the_memory_that_other_programs_take_and_give_back() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (files, limits, known) = random_build(&mut random);
        let (all, from, lasting) =
            (limits.hard_bytes.unwrap() + GIB, random.f64() * 30.0, 30.0 + random.f64() * 50.0);
        // The other program grows at 200 MiB a second, until only the reserve is left.
        let memory_at = |now: f64| match now - from {
            since if (0.0..lasting).contains(&since) => {
                all.saturating_sub((since * 200.0) as u64 * MIB).max(512 * MIB)
            }
            _ => all,
        };
        let machine = Machine {
            limits: Limits { hard_bytes: None, ..limits },
            memory_at: &memory_at,
            launcher_bytes: MIB,
        };
        let replay = replay(&files, &machine, known);
        assert_eq!(
            (replay.finished, replay.given_up, replay.kernel_kills),
            (files.len(), None, 0),
            "seed {seed}"
        );
    }
}

fn heavy_among_light(heavy_first: bool) -> Vec<File> {
    let heavy = (0..4).map(|number| file(&format!("heavy{number}"), 1100, 10.0, 1));
    let light = (0..32).map(|number| file(&format!("light{number}"), 200, 1.25, 1));
    if heavy_first { heavy.chain(light).collect() } else { light.chain(heavy).collect() }
}

#[test]
fn light_files_run_beside_heavy_ones_with_history_or_without() {
    let limits = limits(2, 1800 * MIB);
    for heavy_first in [true, false] {
        let files = heavy_among_light(heavy_first);
        let (warm, cold) =
            (run(&files, limits.clone(), history(&files)), run(&files, limits.clone(), Costs::new()));
        assert!(
            warm.stops == 0 && warm.seconds <= 1.02 * lower_bound(&files, 2, 1800 * MIB),
            "{}",
            warm.seconds
        );
        assert!(cold.seconds <= 0.7 * 80.0, "heavy first: {heavy_first}, {} s", cold.seconds);
        assert_eq!(cold.measured, history(&files));
    }
}

#[test]
fn the_longest_starts_first_and_the_last_gets_the_idle_cpus() {
    let files = [file("short", 100, 1.0, 1), file("long", 100, 9.0, 1), file("middle", 100, 4.0, 1)];
    let order: Vec<_> = run(&files, limits(1, GIB), history(&files)).starts.iter().map(|it| it.id).collect();
    assert_eq!(order, [1, 2, 0]);

    let files: Vec<_> = (0..5).map(|number| file(&format!("f{number}"), 100, 5.0, 4)).collect();
    let replay = run(&files, limits(4, 8 * GIB), history(&files));
    assert_eq!(replay.starts.iter().map(|it| it.threads).collect::<Vec<_>>(), [1, 1, 1, 1, 4]);
    assert!(replay.seconds < 25.1);
}

#[test]
fn a_file_that_outgrows_its_threads_goes_on_with_fewer_and_one_that_cannot_fit_ends_the_build() {
    let limits = Limits { job_bytes: 200 * MIB, ..limits(4, 2 * GIB) };
    let replay = run(&[file("big", 1500, 10.0, 4)], limits.clone(), Costs::new());
    assert_eq!((replay.finished, replay.starts[0].threads, replay.starts.last().unwrap().threads), (1, 4, 1));
    let replay = run(&[file("small", 100, 30.0, 1), file("huge", 3000, 10.0, 1)], limits, Costs::new());
    assert_eq!(replay.given_up, Some((1, Reason::Budget)));
}

#[test]
fn a_file_that_dies_at_every_try_gets_three_and_the_last_alone() {
    let mut files = heavy_among_light(false);
    files[3].kills = usize::MAX;
    let replay = run(&files, limits(4, 16 * GIB), Costs::new());
    assert_eq!(replay.given_up, Some((3, Reason::Died { tries: 3, last: Outcome::Killed })));
    let tries: Vec<_> = replay.starts.iter().filter(|start| start.id == 3).collect();
    assert_eq!((tries.len(), tries[2].running), (3, 1));
}

#[test]
fn files_that_can_finish_before_the_deadline_go_first() {
    let files = [file("long", 100, 100.0, 1), file("short", 100, 10.0, 1)];
    let replay = run(&files, Limits { deadline: Some(50.0), ..limits(1, GIB) }, history(&files));
    assert_eq!(replay.starts[0].id, 1);
}

#[test]
fn a_compile_that_is_past_its_peak_makes_room_unless_more_targets_follow() {
    let starts_beside = |passes: usize, mibs: [u64; 3]| {
        let files = [file("first", 6000, 200.0, passes), file("second", 4000, 10.0, 1)];
        let reading = |mib: u64| Reading {
            compiles: [(0, Use { bytes: mib * MIB, runnable: 1 })].into(),
            available_bytes: 64 * GIB,
            ..Reading::default()
        };
        let mut policy = Policy::new(limits(2, 8 * GIB), history(&files), &reading(0));
        (0..).zip(files).for_each(|(id, file)| policy.offer(id, file.job));
        assert!(matches!(policy.decide(0.0)[..], [Action::Start { id: 0, threads: 1, .. }]));
        [60.0, 61.0, 65.0].into_iter().zip(mibs).position(|(now, mib)| {
            policy.observe(now, &reading(mib));
            !policy.decide(now).is_empty()
        })
    };
    assert_eq!(starts_beside(1, [6000, 1000, 2000]), Some(2));
    assert_eq!(starts_beside(2, [6000, 1000, 2000]), None);
    assert_eq!(starts_beside(1, [3000, 1000, 1000]), None);
}

#[test]
fn a_lone_file_waits_out_the_builds_other_work_but_not_again_and_again() {
    let reading = |used_mib: u64, other_mib: u64| Reading {
        compiles: [(0, Use { bytes: used_mib * MIB, runnable: 1 })].into(),
        other_bytes: other_mib * MIB,
        available_bytes: 64 * GIB,
        ..Reading::default()
    };
    let mut policy = Policy::new(limits(2, 4 * GIB), Costs::new(), &reading(0, 0));
    policy.offer(0, file("a", 0, 0.0, 1).job);
    for round in 1..=5 {
        let now = f64::from(round) * 10.0;
        policy.observe(now, &reading(0, 500));
        assert!(matches!(policy.decide(now)[..], [Action::Start { .. }]), "round {round}");
        policy.observe(now + 5.0, &reading(2500, 2100));
        assert_eq!(policy.decide(now + 5.0), [Action::Stop(0)]);
        policy.ended(0, now + 5.0, Outcome::Killed, Spent::default());
        let gives_up =
            matches!(policy.decide(now + 6.0)[..], [Action::GiveUp { reason: Reason::Budget, .. }]);
        assert_eq!(gives_up, round == 5);
    }
}

#[test]
fn of_two_builds_the_junior_gives_way_and_waits_as_long_as_the_senior_compiles() {
    let reading = |used_mib: u64, available_mib: u64, neighbours| Reading {
        compiles: [(0, Use { bytes: used_mib * MIB, runnable: 1 })].into(),
        available_bytes: available_mib * MIB,
        neighbours,
        ..Reading::default()
    };
    let squeezed = |has_senior| {
        let neighbours = Neighbours { count: 1, promised_bytes: 0, has_senior };
        let mut policy = Policy::new(
            Limits { hard_bytes: None, ..limits(2, 0) },
            Costs::new(),
            &reading(0, 5000, neighbours),
        );
        policy.offer(0, file("a", 0, 0.0, 1).job);
        assert!(matches!(policy.decide(0.0)[..], [Action::Start { .. }]));
        policy.observe(9.0, &reading(2400, 300, neighbours));
        (policy.decide(9.0), policy, neighbours)
    };
    assert_eq!(squeezed(false).0, []);
    let (actions, mut junior, senior) = squeezed(true);
    assert_eq!(actions, [Action::Stop(0)]);
    junior.ended(0, 9.0, Outcome::Killed, Spent::default());
    junior.observe(9999.0, &reading(0, 1000, senior));
    assert_eq!(junior.decide(9999.0), []);
    junior.observe(10_000.0, &reading(0, 7000, Neighbours::default()));
    assert!(matches!(junior.decide(10_000.0)[..], [Action::Start { .. }]));
}
