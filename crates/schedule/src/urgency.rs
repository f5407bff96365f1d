//! Orders the waiting files, so that the build ends soonest.

use std::cmp::Reverse;

use crate::{Id, Kind, Policy, forecast::Basis, job::Entry};

/// From the least urgent to the most. Within a rank, the longest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// It would be cut off by the deadline, and its work lost.
    Futile,
    Ordinary,
    /// It evens out the mix of heavy and light files that run.
    Balancing,
    /// Few others can run beside it, so it is hard to place late.
    Bulky,
    /// The build cannot end before it does, or others' sizes are to be learnt from it.
    Critical,
    /// More work waits on it.
    Blocking,
    Starved,
}

impl Policy {
    pub(crate) fn by_urgency(&self, now: f64, horizon: f64) -> Vec<(Id, &Entry)> {
        let (scout, (left, running)) = (self.scout(), self.mix(now));
        let is_short = left * self.limits.cpus as f64 > self.room.to_admit as f64 / 2.0;
        let urgency = |id: Id, entry: &Entry| {
            let (seconds, bytes) = (entry.seconds(entry.job.min_threads), entry.thread_bytes() as f64);
            let misses_deadline = entry.estimate.basis >= Basis::Partial
                && self.limits.deadline.is_some_and(|end| now + entry.seconds(entry.job.max_threads) > end);
            // A guess is not worth leaving a long file for, unless memory is short.
            let may_balance = is_short || entry.estimate.basis == Basis::Measured;
            match entry.job.kind {
                _ if self.is_starved(entry) => (Rank::Starved, 0.0),
                Kind::Link | Kind::Probe => (Rank::Blocking, 0.0),
                _ if misses_deadline => (Rank::Futile, -seconds),
                _ if seconds >= horizon * 0.7 => (Rank::Critical, seconds),
                _ if Some(id) == scout => (Rank::Critical, 0.0),
                _ if bytes > self.room.to_admit as f64 / 4.0 => (Rank::Bulky, seconds * bytes),
                _ if may_balance && (bytes >= left) == (running <= left) => (Rank::Balancing, seconds),
                _ => (Rank::Ordinary, seconds),
            }
        };
        let mut queue: Vec<_> = self.waiting().map(|(id, entry)| (urgency(id, entry), id, entry)).collect();
        queue.sort_by(|(a, ..), (b, ..)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        queue.into_iter().map(|(_, id, entry)| (id, entry)).collect()
    }

    pub(crate) fn is_starved(&self, entry: &Entry) -> bool {
        entry.overtaken >= 4 * self.limits.offered
    }

    /// With no history, one file at a time is taken from where least is known.
    /// So a family of heavy files is found while there are still light ones to run beside it.
    pub(crate) fn scout(&self) -> Option<Id> {
        if self.scouting.is_some_and(|id| self.entries.get(&id).is_some_and(|entry| entry.run.is_some())) {
            return None;
        }
        let unknown =
            self.waiting().filter(|(_, it)| it.estimate.basis < Basis::Partial && it.job.kind <= Kind::Host);
        unknown.min_by_key(|(id, it)| (it.estimate.basis, it.job.kind, Reverse(*id))).map(|(id, _)| id)
    }

    /// The least time in which all that is on offer could finish, as CPUs and memory allow.
    pub(crate) fn horizon(&self, now: f64) -> f64 {
        let (work, byte_seconds) = self.left(now);
        (work / self.limits.cpus as f64).max(byte_seconds / self.room.to_admit.max(1) as f64)
    }

    /// How long the compiles on offer will take, if each has been measured before.
    pub fn seconds_left(&self, now: f64) -> Option<f64> {
        let ends = self.runs().map(|(_, entry, run)| run.started + entry.seconds(run.threads) - now);
        let is_known = self.entries.values().all(|entry| entry.estimate.basis == Basis::Measured);
        (is_known && !self.entries.is_empty()).then(|| ends.fold(self.horizon(now), f64::max))
    }

    /// What a thread needs on average in the work that is left, and in what runs.
    /// Keeping the two alike avoids a heavy phase with idle CPUs, and then a light one with idle memory.
    fn mix(&self, now: f64) -> (f64, f64) {
        let (work, byte_seconds) = self.left(now);
        let threads: usize = self.runs().map(|(_, _, run)| run.threads).sum();
        let claimed: u64 = self.runs().map(|(_, _, run)| run.claim_bytes).sum();
        (byte_seconds / work, claimed as f64 / threads.max(1) as f64)
    }

    /// CPU seconds, and memory × time.
    fn left(&self, now: f64) -> (f64, f64) {
        self.entries.values().fold((0.0, 0.0), |(work, byte_seconds), entry| {
            let seconds = entry.work_left(now);
            (work + seconds, byte_seconds + seconds * entry.thread_bytes() as f64)
        })
    }
}
