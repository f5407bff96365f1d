//! The state of a build's compiles, and what becomes of one that is stopped or dies.

use std::collections::BTreeMap;

use crate::{
    Cost, Costs, Id, Job, Kind, Limits, Neighbours, Outcome, Reading, Spent,
    forecast::{Basis, Forecast},
    job::{Entry, Run},
    room::Room,
};

/// A file that is killed or exhausted this often is given up. Its last try is alone.
pub(crate) const MOST_DEATHS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Start {
        id: Id,
        threads: usize,
        claim_bytes: u64,
    },
    /// End its processes, and report with [`Policy::ended`].
    Stop(Id),
    /// The build cannot go on.
    GiveUp {
        id: Id,
        peak_bytes: u64,
        reason: Reason,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Alone, it outgrew the hard limit.
    Budget,
    /// Alone, it outgrew the machine's free memory.
    Machine,
    Died {
        tries: usize,
        last: Outcome,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The build system gets this try's result.
    Final,
    /// The job waits again, unless [`Action::GiveUp`] follows.
    Requeued,
}

pub struct Policy {
    pub(crate) limits: Limits,
    pub(crate) entries: BTreeMap<Id, Entry>,
    pub(crate) forecast: Forecast,
    pub(crate) room: Room,
    pub(crate) neighbours: Neighbours,
    /// The most that one compile could ever have had, to tell when others have taken some.
    pub(crate) best_room: u64,
    /// What the compiles used together at each death, which may be a limit that we cannot see.
    deadly_totals: Vec<u64>,
    /// CPU seconds in finished compiles, and in gambles that were lost.
    pub(crate) useful_seconds: f64,
    pub(crate) lost_seconds: f64,
    /// The latest file that was started to learn about its like.
    pub(crate) scouting: Option<Id>,
    hopeless: Option<Action>,
}

impl Policy {
    pub fn new(limits: Limits, history: Costs, reading: &Reading) -> Self {
        let room = Room::of(&limits, reading);
        Self {
            forecast: Forecast::new(&limits, history, room.to_admit),
            limits,
            entries: BTreeMap::new(),
            room,
            neighbours: reading.neighbours,
            best_room: 0,
            deadly_totals: Vec::new(),
            useful_seconds: 0.0,
            lost_seconds: 0.0,
            scouting: None,
            hopeless: None,
        }
    }

    pub fn offer(&mut self, id: Id, job: Job) {
        let entry = Entry {
            estimate: self.forecast.estimate(&job),
            job,
            run: None,
            floor_bytes: 0,
            deaths: 0,
            has_gambled: false,
            overtaken: 0,
            squeezed_at: None,
            squeezes: 0,
        };
        self.entries.insert(id, entry);
    }

    /// Whether it is worth a moment's wait to see what else is on offer before starting `job`.
    pub fn rewards_waiting(&self, job: &Job) -> bool {
        let has_choice = job.max_threads > job.min_threads || self.forecast.knows_a_long_file();
        has_choice && job.kind <= Kind::Host && self.limits.static_threads.is_none()
    }

    /// Forgets a job. What an unfinished try showed is kept for the next build.
    pub fn withdraw(&mut self, id: Id, now: f64) {
        if let Some(Entry { job, run: Some(run), .. }) = self.entries.remove(&id) {
            self.learn(&job, &run, Spent { cpu_seconds: run.invested(now), largest_bytes: 0 }, true);
        }
    }

    pub fn observe(&mut self, now: f64, reading: &Reading) {
        for (id, seen) in &reading.compiles {
            self.entries.get_mut(id).into_iter().for_each(|entry| entry.observe(now, *seen));
        }
        (self.room, self.neighbours) = (Room::of(&self.limits, reading), reading.neighbours);
        self.note_room();
        // One death may be chance. Two suggest a limit, which is no lower than the larger total.
        if let [_, _, ..] = self.deadly_totals[..] {
            let survivable = self.deadly_totals.iter().max().map_or(0, |total| total / 8 * 7);
            self.room.to_admit = self.room.to_admit.min(survivable);
        }
    }

    /// Stops come first, and nothing starts until the stopped have ended.
    pub fn decide(&mut self, now: f64) -> Vec<Action> {
        if let Some(action) = self.hopeless.or_else(|| self.out_of_patience(now)) {
            return vec![action];
        }
        let stops = if self.limits.static_threads.is_none() { self.relieve(now) } else { Vec::new() };
        if self.runs().any(|(_, _, run)| run.is_stopping) {
            return stops;
        }
        std::iter::from_fn(|| self.admit_one(now)).collect()
    }

    pub fn ended(&mut self, id: Id, now: f64, outcome: Outcome, spent: Spent) -> Verdict {
        let (others, total) = (self.runs().count().saturating_sub(1), self.compiling_bytes());
        let Some(mut entry) = self.entries.remove(&id) else { return Verdict::Final };
        let Some(run) = entry.run.take() else { return Verdict::Final };
        if outcome == Outcome::Succeeded {
            self.useful_seconds += spent.cpu_seconds;
            self.learn(&entry.job, &run, spent, false);
        }
        if outcome == Outcome::Succeeded || (outcome == Outcome::Failed && !run.is_stopping) {
            return Verdict::Final;
        }
        // Killed processes report to nobody, so the kernel's account of them is short.
        self.learn(&entry.job, &run, Spent { cpu_seconds: run.invested(now), ..spent }, true);
        entry.estimate = self.forecast.estimate(&entry.job);
        let peak_bytes = run.peak_bytes.max(spent.largest_bytes);
        let had_all = others == 0 && run.threads == entry.job.min_threads;
        let mut reason = None;
        if run.is_stopping {
            self.lost_seconds += if run.is_gamble { run.invested(now) } else { 0.0 };
            if peak_bytes > run.claim_bytes {
                entry.floor_bytes = entry.floor_bytes.max(peak_bytes / run.threads as u64 / 4 * 5);
            }
            if had_all && run.was_last {
                entry.squeezes += 1;
                reason = self.why_it_cannot_fit(&entry);
                entry.squeezed_at = Some(now);
                entry.floor_bytes = entry.floor_bytes.max(peak_bytes / run.threads as u64 / 8 * 9);
            } else if run.was_last {
                entry.job.max_threads = (run.threads / 2).max(entry.job.min_threads);
            }
        } else {
            entry.deaths += 1;
            entry.floor_bytes = 2 * (peak_bytes / run.threads as u64).max(entry.estimate.bytes);
            entry.job.max_threads = entry.job.min_threads;
            self.deadly_totals.extend((others > 0).then_some(total));
            reason =
                (entry.deaths >= MOST_DEATHS).then_some(Reason::Died { tries: entry.deaths, last: outcome });
        }
        self.hopeless = self.hopeless.or(reason.map(|reason| Action::GiveUp { id, peak_bytes, reason }));
        self.entries.insert(id, entry);
        Verdict::Requeued
    }

    /// What this build has measured, for the history.
    pub fn measured(&self) -> &Costs {
        &self.forecast.measured
    }

    /// Memory that running compiles are expected to take, and have not yet.
    pub fn promised_bytes(&self) -> u64 {
        self.runs().map(|(_, _, run)| run.reserved_bytes().saturating_sub(run.bytes)).sum()
    }

    /// How long until the next look, for growth at a gigabyte a second to be seen in time.
    pub fn seconds_to_next_look(&self) -> f64 {
        let threads: usize = self.runs().map(|(_, _, run)| run.threads).sum();
        let room = if self.runs().count() > 1 { self.room.to_share } else { self.room.alone };
        let slack = room.saturating_sub(self.compiling_bytes());
        (slack as f64 / 1e9 / threads.clamp(1, self.limits.cpus) as f64).clamp(0.01, 0.25)
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = (Id, &Entry, &Run)> {
        self.entries.iter().filter_map(|(id, entry)| Some((*id, entry, entry.run.as_ref()?)))
    }

    fn compiling_bytes(&self) -> u64 {
        self.runs().map(|(_, _, run)| run.bytes).sum()
    }

    fn learn(&mut self, job: &Job, run: &Run, spent: Spent, partial: bool) {
        // The first moments of a compile say nothing about the file.
        if job.kind == Kind::Probe || (partial && spent.cpu_seconds < 1.0) {
            return;
        }
        let peak_bytes = (run.peak_bytes / run.threads as u64).max(spent.largest_bytes);
        let seconds = (spent.cpu_seconds / job.passes as f64 * 100.0).round() / 100.0;
        self.forecast.learn(&job.name, Cost { peak_bytes, seconds, partial });
        for entry in self.entries.values_mut().filter(|entry| entry.estimate.basis < Basis::Partial) {
            entry.estimate = self.forecast.estimate(&entry.job);
        }
    }
}
