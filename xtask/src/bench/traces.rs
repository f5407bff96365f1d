//! Exported histories of real packages, replayed through the policy on imagined machines.

use anyhow::{Result, ensure};
use camino::Utf8Path;
use gpuwheel_model::size::GIB;
use gpuwheel_plan::offered_jobs;
use gpuwheel_run::history::History;
use gpuwheel_schedule::{
    Costs, Job, Kind, Limits, WAITING_BYTES,
    simulate::{File, Machine, Replay, lower_bound, replay},
};

use super::Figure;
use crate::gpuwheel_command::Gpuwheel;

pub(super) fn replay_all(_gpuwheel: &Gpuwheel, _scratch: &Utf8Path) -> Result<Vec<Figure>> {
    let traces = History::read(&gpuwheel_devkit::repository().join("xtask/data/traces.json"))?;
    let (mut worst, mut kills) = ((0.0, String::new()), 0);
    eprintln!(
        "| Trace | CPUs | GiB each | Bound | History | None | PyTorch | flash-attn |\n|---|---|---|---|---|---|---|---|"
    );
    for (name, trace) in &traces.projects {
        let files = compiles_in(&trace.files);
        for (cpus, gib_each) in [8, 32, 96].into_iter().flat_map(|cpus| [1, 2, 4].map(|gib| (cpus, gib))) {
            let budget = cpus as u64 * gib_each * GIB;
            let bound = lower_bound(&files, cpus, budget);
            let warm = simulate(&files, cpus, budget, None, trace.files.clone())?;
            let cold = simulate(&files, cpus, budget, None, Costs::new())?;
            kills += warm.kernel_kills + cold.kernel_kills;
            // PyTorch's Linux wheels, and flash-attn's setup.py with its four threads of 5 GiB.
            let formulas = [(cpus - 2).min(12), (cpus / 2).min((budget / GIB / 20) as usize).max(1)];
            let [pytorch, flash] =
                formulas.map(|jobs| simulate(&files, cpus, budget, Some(jobs), Costs::new()));
            let shown = [&warm, &cold, &pytorch?, &flash?].map(|it| match it.kernel_kills {
                0 => format!("{:.2}×", it.seconds / bound),
                _ => "killed".to_owned(),
            });
            eprintln!("| {name} | {cpus} | {gib_each} | {bound:.0} s | {} |", shown.join(" | "));
            if warm.seconds / bound > worst.0 {
                worst = (warm.seconds / bound, format!("{name}, {cpus} CPUs with {gib_each} GiB each"));
            }
        }
    }
    Ok(vec![
        Figure {
            what: "simulated time against the bound",
            value: worst.0,
            limit: 1.1,
            unit: "×",
            readings: worst.1,
        },
        Figure {
            what: "simulated kernel kills",
            value: kills as f64,
            limit: 0.0,
            unit: "",
            readings: String::new(),
        },
    ])
}

/// Links are left out, because a history does not say what they wait for.
fn compiles_in(costs: &Costs) -> Vec<File> {
    let file = |(name, cost): (&String, _)| {
        let kind = if name.ends_with(".cu") { Kind::Device } else { Kind::Host };
        File {
            job: Job { name: name.clone(), kind, passes: 1, min_threads: 1, max_threads: 1 },
            cost,
            kills: 0,
        }
    };
    costs
        .iter()
        .filter(|(name, _)| !name.ends_with(".link"))
        .map(|(name, cost)| file((name, *cost)))
        .collect()
}

fn simulate(
    files: &[File],
    cpus: usize,
    budget: u64,
    fixed_jobs: Option<usize>,
    history: Costs,
) -> Result<Replay> {
    let limits = Limits {
        cpus,
        max_jobs: fixed_jobs.unwrap_or(cpus),
        offered: fixed_jobs.unwrap_or(offered_jobs(budget, cpus)),
        hard_bytes: Some(budget),
        reserve_bytes: 0,
        job_bytes: 2 * GIB,
        job_bytes_is_stated: false,
        static_threads: fixed_jobs.map(|_| 1),
        deadline: None,
    };
    let replay =
        replay(files, &Machine { limits, memory_at: &|_| budget, launcher_bytes: WAITING_BYTES }, history);
    ensure!(replay.finished == files.len(), "the replay did not finish: {:?}", replay.given_up);
    Ok(replay)
}
