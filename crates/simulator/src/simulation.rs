//! The simulation's loop, which plays the parts of the build system, the compilers and the governor.

use std::collections::BTreeMap;

use gpuwheel_schedule::{
    Action, CompileOutcome, CompileSample, Costs, JobId, MemorySample, Policy, ResourceUsage, RetryDecision,
};

use crate::{
    report::{CompileStart, SimulationReport},
    scenario::{SimulatedFile, SimulatedMachine},
};

/// The simulation ends when no compile has run for this long.
const MAX_IDLE_SECONDS: f64 = 3600.0;
/// A compile with less time left than this is done. The remainder is a rounding error.
const TIME_TOLERANCE_SECONDS: f64 = 1e-9;

/// Simulates a build of `files`. `history` holds the costs that the policy knows at the start.
///
/// The simulation ends with some files unfinished if the policy gives up, or if no compile has run for an hour.
pub fn simulate_build(
    files: &[SimulatedFile],
    machine: &SimulatedMachine,
    history: Costs,
) -> SimulationReport {
    let mut simulation = Simulation::new(files, machine, history);
    while !simulation.is_over() {
        simulation.step();
    }
    SimulationReport { measured_costs: simulation.policy.measured_costs().clone(), ..simulation.report }
}

struct Simulation<'a> {
    files: &'a [SimulatedFile],
    machine: &'a SimulatedMachine<'a>,
    policy: Policy,
    running: BTreeMap<JobId, SimulatedCompile<'a>>,
    /// How many files have been offered so far, including the finished ones.
    offered_files: usize,
    /// For each file, how many of its compiles are still to be killed from outside.
    remaining_kills: Vec<usize>,
    /// The latest time at which a compile was running.
    last_busy_at: f64,
    /// The results so far. Its `seconds` is the simulation's clock.
    report: SimulationReport,
}

impl<'a> Simulation<'a> {
    fn new(files: &'a [SimulatedFile], machine: &'a SimulatedMachine<'a>, history: Costs) -> Self {
        let first_sample =
            MemorySample { available_bytes: (machine.memory_at)(0.0), ..MemorySample::default() };
        Self {
            files,
            machine,
            policy: Policy::new(machine.limits.clone(), history, &first_sample),
            running: BTreeMap::new(),
            offered_files: 0,
            remaining_kills: files.iter().map(|file| file.external_kills).collect(),
            last_busy_at: 0.0,
            report: SimulationReport::default(),
        }
    }

    fn now(&self) -> f64 {
        self.report.seconds
    }

    fn is_over(&self) -> bool {
        self.report.finished_files >= self.files.len()
            || self.report.given_up.is_some()
            || self.now() - self.last_busy_at >= MAX_IDLE_SECONDS
    }

    /// Asks the policy once and carries out its decisions. Time then passes, unless it preempted a compile.
    fn step(&mut self) {
        self.offer_files();
        self.send_sample();

        let mut has_preempted = false;
        for action in self.policy.decide(self.now()) {
            match action {
                Action::Start { id, threads, granted_bytes } => {
                    self.start_compile(id, threads, granted_bytes)
                }
                Action::Preempt(id) => {
                    has_preempted = true;
                    self.report.preemptions += 1;
                    self.end_compile(id, CompileOutcome::Killed);
                }
                Action::GiveUp { id, reason, .. } => self.report.given_up = Some((id, reason)),
            }
        }

        if !has_preempted {
            self.advance_time();
            self.end_completed_compiles();
        }
    }

    /// Offers further files, until the limit on unfinished offers is reached.
    fn offer_files(&mut self) {
        let offer_limit =
            self.files.len().min(self.report.finished_files + self.machine.limits.max_offered_jobs);
        while self.offered_files < offer_limit {
            self.policy.offer(self.offered_files as JobId, self.files[self.offered_files].job.clone());
            self.offered_files += 1;
        }
    }

    /// Shows the policy the current memory use.
    fn send_sample(&mut self) {
        let used_bytes = self.used_bytes();
        self.report.peak_bytes = self.report.peak_bytes.max(used_bytes);

        let sample = MemorySample {
            compiles: self.running.iter().map(|(&id, compile)| (id, compile.sample())).collect(),
            other_bytes: self.launcher_bytes(),
            available_bytes: (self.machine.memory_at)(self.now()).saturating_sub(used_bytes),
            ..MemorySample::default()
        };
        self.policy.observe(self.now(), &sample);
    }

    fn launcher_bytes(&self) -> u64 {
        let unfinished_offers = self.offered_files - self.report.finished_files;
        self.machine.launcher_bytes * unfinished_offers as u64
    }

    /// Returns the memory that the whole build uses.
    fn used_bytes(&self) -> u64 {
        self.launcher_bytes() + self.running.values().map(SimulatedCompile::current_bytes).sum::<u64>()
    }

    fn start_compile(&mut self, id: JobId, threads: usize, granted_bytes: u64) {
        let file = &self.files[id as usize];
        let will_be_killed = self.remaining_kills[id as usize] > 0;
        let compile =
            SimulatedCompile { file, threads, granted_bytes, progress_seconds: 0.0, will_be_killed };
        self.running.insert(id, compile);

        self.report.starts.push(CompileStart {
            id,
            started_at: self.now(),
            threads,
            running_compiles: self.running.len(),
            total_granted_bytes: self.running.values().map(|compile| compile.granted_bytes).sum(),
        });
    }

    /// Runs the compiles until one of them ends or the policy wants its next sample.
    fn advance_time(&mut self) {
        let threads: usize = self.running.values().map(|compile| compile.threads).sum();
        let cpu_share = (self.machine.limits.cpus as f64 / threads as f64).min(1.0);

        let mut step_seconds = self.policy.seconds_to_next_sample();
        for compile in self.running.values() {
            step_seconds =
                step_seconds.min((compile.lifetime_seconds() - compile.progress_seconds) / cpu_share);
        }

        self.report.seconds += step_seconds;
        for compile in self.running.values_mut() {
            compile.progress_seconds += step_seconds * cpu_share;
        }
        if !self.running.is_empty() {
            self.last_busy_at = self.now();
        }

        let used_bytes = self.used_bytes();
        self.report.peak_bytes = self.report.peak_bytes.max(used_bytes);
        if used_bytes > (self.machine.memory_at)(self.now()) {
            self.report.kernel_kills += 1;
        }
    }

    /// Ends the compiles that have succeeded, or that have reached the moment of their external kill.
    fn end_completed_compiles(&mut self) {
        let completed_ids: Vec<JobId> =
            self.running.iter().filter(|(_, compile)| compile.has_ended()).map(|(&id, _)| id).collect();
        for id in completed_ids {
            if self.running[&id].will_be_killed {
                self.remaining_kills[id as usize] -= 1;
                self.end_compile(id, CompileOutcome::Killed);
            } else {
                self.end_compile(id, CompileOutcome::Succeeded);
            }
        }
    }

    fn end_compile(&mut self, id: JobId, outcome: CompileOutcome) {
        let usage = self.running.remove(&id).map(|compile| compile.usage()).unwrap_or_default();
        if self.policy.report_end(id, self.now(), outcome, usage) == RetryDecision::Final {
            self.report.finished_files += 1;
        }
    }
}

/// A compile that is running.
struct SimulatedCompile<'a> {
    file: &'a SimulatedFile,
    threads: usize,
    granted_bytes: u64,
    /// The CPU time that each of its threads has had so far.
    progress_seconds: f64,
    /// Whether it will be killed from outside when it is half done.
    will_be_killed: bool,
}

impl SimulatedCompile<'_> {
    /// Returns the CPU time that its busiest thread needs to finish.
    fn full_duration_seconds(&self) -> f64 {
        self.file.cost.cpu_seconds * self.file.job.targets_per_thread(self.threads)
    }

    /// Returns the progress at which it either finishes or is killed from outside.
    fn lifetime_seconds(&self) -> f64 {
        if self.will_be_killed { self.full_duration_seconds() / 2.0 } else { self.full_duration_seconds() }
    }

    fn has_ended(&self) -> bool {
        self.progress_seconds >= self.lifetime_seconds() - TIME_TOLERANCE_SECONDS
    }

    fn thread_bytes(&self) -> u64 {
        let share_of_peak = (2.0 * self.progress_seconds / self.file.cost.cpu_seconds).min(1.0);
        (self.file.cost.peak_bytes as f64 * share_of_peak) as u64
    }

    fn current_bytes(&self) -> u64 {
        self.thread_bytes() * self.threads as u64
    }

    fn sample(&self) -> CompileSample {
        CompileSample { bytes: self.current_bytes(), runnable_processes: self.threads }
    }

    /// Returns what the kernel would report if the compile ended now.
    fn usage(&self) -> ResourceUsage {
        let share_done = self.progress_seconds / self.full_duration_seconds();
        let cpu_seconds = share_done * self.file.cost.cpu_seconds * self.file.job.target_count as f64;
        ResourceUsage { cpu_seconds, largest_process_bytes: self.thread_bytes() }
    }
}
