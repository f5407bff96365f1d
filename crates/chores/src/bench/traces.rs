//! The `traces` benchmark: simulates the governor on large machines.
//!
//! A trace is the recorded CPU time and peak memory of each file in the build of a real package.
//! Times are compared with a lower bound, which no schedule can beat.

use anyhow::{Result, ensure};
use camino::Utf8Path;
use gpuwheel_compile::history::History;
use gpuwheel_model::size::GIB;
use gpuwheel_plan::offered_jobs;
use gpuwheel_schedule::{Costs, Job, JobKind, Limits, WAITING_JOB_BYTES};
use gpuwheel_simulator::{
    SimulatedFile, SimulatedMachine, SimulationReport, lower_bound_seconds, simulate_build,
};

use super::row::BenchmarkRow;
use crate::gpuwheel_command::Gpuwheel;

const CPU_COUNTS: [usize; 3] = [8, 32, 96];
const GIB_PER_CPU: [u64; 3] = [1, 2, 4];

/// The size of a simulated machine.
#[derive(Clone, Copy)]
struct MachineSize {
    cpus: usize,
    memory_bytes: u64,
}

/// How a simulated build decides when to start a compile.
enum Scheduler<'a> {
    /// gpuwheel's governor, with what earlier builds recorded of each file's cost.
    Governor { history: &'a Costs },
    /// A fixed number of compiles at once.
    FixedJobs(usize),
}

/// One trace on one machine, under each way of scheduling.
struct Comparison {
    lower_bound_seconds: f64,
    with_history: SimulationReport,
    without_history: SimulationReport,
    with_pytorch_formula: SimulationReport,
    with_flash_attn_formula: SimulationReport,
}

/// Prints a table of every comparison on stderr, and returns the governor's worst results.
pub(super) fn replay_all(_gpuwheel: &Gpuwheel, _scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let traces = History::read(&gpuwheel_devkit::repository().join("crates/chores/data/traces.json"))
        .map_err(anyhow::Error::msg)?;
    eprintln!("| Trace | CPUs | GiB each | Bound | History | None | PyTorch | flash-attn |");
    eprintln!("|---|---|---|---|---|---|---|---|");

    let mut worst_ratio = 0.0;
    let mut worst_case = String::new();
    let mut kernel_kills = 0;
    for (name, trace) in &traces.projects {
        for cpus in CPU_COUNTS {
            for gib_per_cpu in GIB_PER_CPU {
                let machine = MachineSize { cpus, memory_bytes: cpus as u64 * gib_per_cpu * GIB };
                let comparison = Comparison::simulate(&trace.files, machine)?;
                eprintln!("| {name} | {cpus} | {gib_per_cpu} | {} |", comparison.table_cells().join(" | "));

                kernel_kills +=
                    comparison.with_history.kernel_kills + comparison.without_history.kernel_kills;
                let ratio = comparison.with_history.seconds / comparison.lower_bound_seconds;
                if ratio > worst_ratio {
                    worst_ratio = ratio;
                    worst_case = format!("{name}, {cpus} CPUs with {gib_per_cpu} GiB each");
                }
            }
        }
    }

    Ok(vec![
        BenchmarkRow {
            label: "simulated time against the bound",
            value: worst_ratio,
            limit: 1.1,
            unit: "×",
            readings: worst_case,
        },
        BenchmarkRow {
            label: "simulated kernel kills",
            value: kernel_kills as f64,
            limit: 0.0,
            unit: "",
            readings: String::new(),
        },
    ])
}

impl Comparison {
    fn simulate(trace: &Costs, machine: MachineSize) -> Result<Self> {
        let files = compiled_files(trace);
        let no_history = Costs::new();
        let simulate_with = |scheduler| simulate_scheduler(&files, machine, scheduler);
        Ok(Self {
            lower_bound_seconds: lower_bound_seconds(&files, machine.cpus, machine.memory_bytes),
            with_history: simulate_with(Scheduler::Governor { history: trace })?,
            without_history: simulate_with(Scheduler::Governor { history: &no_history })?,
            with_pytorch_formula: simulate_with(Scheduler::FixedJobs(pytorch_job_count(machine)))?,
            with_flash_attn_formula: simulate_with(Scheduler::FixedJobs(flash_attn_job_count(machine)))?,
        })
    }

    /// Returns the lower bound, and then each time as a multiple of it.
    fn table_cells(&self) -> Vec<String> {
        let mut cells = vec![format!("{:.0} s", self.lower_bound_seconds)];
        let builds = [
            &self.with_history,
            &self.without_history,
            &self.with_pytorch_formula,
            &self.with_flash_attn_formula,
        ];
        for build in builds {
            if build.kernel_kills > 0 {
                cells.push("killed".to_owned());
            } else {
                cells.push(format!("{:.2}×", build.seconds / self.lower_bound_seconds));
            }
        }
        cells
    }
}

/// The job count with which PyTorch builds its Linux wheels.
fn pytorch_job_count(machine: MachineSize) -> usize {
    (machine.cpus - 2).min(12)
}

/// The job count that flash-attn's `setup.py` chooses. It expects four threads of 5 GiB in each job.
fn flash_attn_job_count(machine: MachineSize) -> usize {
    let jobs_that_fit = (machine.memory_bytes / (20 * GIB)) as usize;
    (machine.cpus / 2).min(jobs_that_fit).max(1)
}

/// Returns the compiles of a trace. Link steps are left out, because a trace does not say what they wait for.
fn compiled_files(trace: &Costs) -> Vec<SimulatedFile> {
    let mut files = Vec::new();
    for (name, cost) in trace {
        if name.ends_with(".link") {
            continue;
        }
        let kind = if name.ends_with(".cu") { JobKind::Device } else { JobKind::Host };
        let job = Job { name: name.clone(), kind, target_count: 1, min_threads: 1, max_threads: 1 };
        files.push(SimulatedFile { job, cost: *cost, external_kills: 0 });
    }
    files
}

fn simulate_scheduler(
    files: &[SimulatedFile],
    size: MachineSize,
    scheduler: Scheduler,
) -> Result<SimulationReport> {
    let mut limits = Limits {
        cpus: size.cpus,
        max_jobs: size.cpus,
        max_offered_jobs: offered_jobs(size.memory_bytes, size.cpus),
        hard_limit_bytes: Some(size.memory_bytes),
        reserve_bytes: 0,
        job_bytes: 2 * GIB,
        is_job_bytes_explicit: false,
        static_threads: None,
        deadline: None,
    };
    let history = match scheduler {
        Scheduler::Governor { history } => history.clone(),
        Scheduler::FixedJobs(jobs) => {
            limits.max_jobs = jobs;
            limits.max_offered_jobs = jobs;
            limits.static_threads = Some(1);
            Costs::new()
        }
    };

    let machine =
        SimulatedMachine { limits, memory_at: &|_| size.memory_bytes, launcher_bytes: WAITING_JOB_BYTES };
    let build = simulate_build(files, &machine, history);
    ensure!(build.finished_files == files.len(), "the replay did not finish: {:?}", build.given_up);
    Ok(build)
}
