//! Replays compiles of known cost through the policy, on an imagined machine.
//!
//! A build system offers the files in order, a limited number at a time. Each thread's
//! memory rises evenly to its peak over the first half of a pass and stays there,
//! which is harsher than a real compiler. Threads beyond the CPUs share them equally.

use std::collections::BTreeMap;

use crate::{Action, Cost, Costs, Id, Job, Limits, Outcome, Policy, Reading, Reason, Spent, Use, Verdict};

#[derive(Clone, Debug)]
pub struct File {
    pub job: Job,
    pub cost: Cost,
    /// How many of its tries are killed from outside, half-way through.
    pub kills: usize,
}

pub struct Machine<'a> {
    pub limits: Limits,
    /// The memory that other programs leave to the build at each time.
    pub memory_at: &'a dyn Fn(f64) -> u64,
    /// What each offered compile costs while it waits.
    pub launcher_bytes: u64,
}

#[derive(Debug, Default)]
pub struct Replay {
    pub seconds: f64,
    pub finished: usize,
    pub peak_bytes: u64,
    pub stops: usize,
    /// How often the build held more than the machine had.
    pub kernel_kills: usize,
    pub given_up: Option<(Id, Reason)>,
    pub starts: Vec<Start>,
    pub measured: Costs,
}

#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub id: Id,
    pub at: f64,
    pub threads: usize,
    /// The number and summed claims of the compiles that then ran, this one included.
    pub running: usize,
    pub claimed_bytes: u64,
}

struct Running {
    threads: usize,
    claim_bytes: u64,
    /// Seconds that each thread has had on a CPU.
    done: f64,
    length: f64,
    is_doomed: bool,
}

impl Running {
    fn bytes(&self, file: &File) -> u64 {
        let risen = (2.0 * self.done / file.cost.seconds).min(1.0);
        (file.cost.peak_bytes as f64 * risen) as u64 * self.threads as u64
    }

    fn spent(&self, file: &File) -> Spent {
        let share = self.done / (file.cost.seconds * file.job.rounds(self.threads));
        let cpu_seconds = share * file.cost.seconds * file.job.passes as f64;
        Spent { cpu_seconds, largest_bytes: self.bytes(file) / self.threads as u64 }
    }
}

/// No schedule can beat the longest compile, the work over the CPUs, or memory × time over the budget.
pub fn lower_bound(files: &[File], cpus: usize, budget_bytes: u64) -> f64 {
    let work = |file: &File| file.cost.seconds * file.job.passes as f64;
    let longest = files.iter().map(|it| it.cost.seconds * it.job.rounds(it.job.max_threads.min(cpus)));
    let byte_seconds: f64 = files.iter().map(|it| work(it) * it.cost.peak_bytes as f64).sum();
    let by_cpus = files.iter().map(work).sum::<f64>() / cpus as f64;
    longest.fold(by_cpus.max(byte_seconds / budget_bytes as f64), f64::max)
}

/// Gives up, with `finished` short of all files, if nothing has run for an hour.
pub fn replay(files: &[File], machine: &Machine, history: Costs) -> Replay {
    let mut running = BTreeMap::<Id, Running>::new();
    let mut tries = vec![0; files.len()];
    let (mut replay, mut offered, mut last_busy) = (Replay::default(), 0, 0.0);
    let read = |running: &BTreeMap<Id, Running>, outstanding: usize, now: f64| {
        let seen =
            |id: Id, run: &Running| Use { bytes: run.bytes(&files[id as usize]), runnable: run.threads };
        let compiles: BTreeMap<_, _> = running.iter().map(|(id, run)| (*id, seen(*id, run))).collect();
        let other_bytes = machine.launcher_bytes * outstanding as u64;
        let used = other_bytes + compiles.values().map(|it| it.bytes).sum::<u64>();
        let available_bytes = (machine.memory_at)(now).saturating_sub(used);
        (Reading { compiles, other_bytes, available_bytes, ..Reading::default() }, used)
    };
    let mut policy = Policy::new(machine.limits.clone(), history, &read(&running, 0, 0.0).0);
    while replay.finished < files.len() && replay.given_up.is_none() && replay.seconds - last_busy < 3600.0 {
        let now = replay.seconds;
        while offered < files.len().min(replay.finished + machine.limits.offered) {
            policy.offer(offered as Id, files[offered].job.clone());
            offered += 1;
        }
        let (reading, used) = read(&running, offered - replay.finished, now);
        replay.peak_bytes = replay.peak_bytes.max(used);
        policy.observe(now, &reading);
        let mut ended = Vec::new();
        for action in policy.decide(now) {
            match action {
                Action::Start { id, threads, claim_bytes } => {
                    let file = &files[id as usize];
                    let is_doomed = tries[id as usize] < file.kills;
                    let length =
                        file.cost.seconds * file.job.rounds(threads) / if is_doomed { 2.0 } else { 1.0 };
                    running.insert(id, Running { threads, claim_bytes, done: 0.0, length, is_doomed });
                    let claimed_bytes = running.values().map(|run| run.claim_bytes).sum();
                    replay.starts.push(Start { id, at: now, threads, running: running.len(), claimed_bytes });
                }
                Action::Stop(id) => {
                    replay.stops += 1;
                    ended.push((id, Outcome::Killed));
                }
                Action::GiveUp { id, reason, .. } => replay.given_up = Some((id, reason)),
            }
        }
        if ended.is_empty() {
            let threads: usize = running.values().map(|run| run.threads).sum();
            let speed = (machine.limits.cpus as f64 / threads as f64).min(1.0);
            let to_ends = running.values().map(|run| (run.length - run.done) / speed);
            let step = to_ends.fold(policy.seconds_to_next_look(), f64::min);
            replay.seconds += step;
            for (id, run) in &mut running {
                last_busy = replay.seconds;
                run.done += step * speed;
                if run.done >= run.length - 1e-9 {
                    tries[*id as usize] += 1;
                    ended.push((*id, if run.is_doomed { Outcome::Killed } else { Outcome::Succeeded }));
                }
            }
            let used = read(&running, offered - replay.finished, now).1;
            replay.peak_bytes = replay.peak_bytes.max(used);
            replay.kernel_kills += usize::from(used > (machine.memory_at)(replay.seconds));
        }
        for (id, outcome) in ended {
            let spent = running.remove(&id).map(|run| run.spent(&files[id as usize])).unwrap_or_default();
            replay.finished +=
                usize::from(policy.ended(id, replay.seconds, outcome, spent) == Verdict::Final);
        }
    }
    Replay { measured: policy.measured().clone(), ..replay }
}
