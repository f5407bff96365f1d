//! Chooses the next compile to start, and its threads.
//!
//! The most urgent waiting file has first call on memory. When it does not fit yet,
//! others may pass it only if they will not delay it.

use gpuwheel_model::size::MIB;

use crate::{
    Action, Id, Policy,
    forecast::Basis,
    job::{Entry, Run},
    policy::MOST_DEATHS,
    room::THREAD_MARGIN,
};

const SMALLEST_GAMBLE: u64 = 96 * MIB;
/// Lost gambles may take this share of the CPU time that went into real progress.
const GAMBLING_SHARE: f64 = 0.5;

struct Choice {
    id: Id,
    threads: usize,
    claim_bytes: u64,
    is_gamble: bool,
}

impl Policy {
    pub(crate) fn admit_one(&mut self, now: f64) -> Option<Action> {
        let is_full = self.runs().count() >= self.limits.max_jobs;
        if is_full || self.runs().any(|(_, entry, _)| is_last_try(entry)) {
            return None;
        }
        let Choice { id, threads, claim_bytes, is_gamble } = match self.limits.static_threads {
            Some(threads) => self.next_in_line(threads),
            None => self.best_choice(now),
        }?;
        if self.scout() == Some(id) {
            self.scouting = Some(id);
        }
        self.entries.range_mut(..id).for_each(|(_, earlier)| earlier.overtaken += 1);
        let entry = self.entries.get_mut(&id)?;
        entry.has_gambled |= is_gamble;
        entry.squeezed_at = None;
        entry.run = Some(Run {
            started: now,
            threads,
            claim_bytes,
            bytes: 0,
            peak_bytes: 0,
            decline: None,
            lanes: (threads, now),
            is_gamble,
            is_stopping: false,
            was_last: false,
        });
        Some(Action::Start { id, threads, claim_bytes })
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = (Id, &Entry)> {
        self.entries.iter().filter(|(_, entry)| entry.run.is_none()).map(|(id, entry)| (*id, entry))
    }

    fn next_in_line(&self, threads: usize) -> Option<Choice> {
        let (id, entry) = self.waiting().next()?;
        let threads = threads.clamp(entry.job.min_threads, entry.job.max_threads);
        let claim_bytes = self.limits.job_bytes * threads as u64;
        (!is_last_try(entry) || self.runs().next().is_none()).then_some(Choice {
            id,
            threads,
            claim_bytes,
            is_gamble: false,
        })
    }

    fn best_choice(&self, now: f64) -> Option<Choice> {
        if self.runs().map(|(_, _, run)| run.lanes.0).sum::<usize>() >= self.limits.cpus {
            return None;
        }
        let horizon = self.horizon(now);
        let queue = self.by_urgency(now, horizon);
        let &(first_id, first) = queue.first()?;
        let reserved: u64 = self.runs().map(|(_, _, run)| run.reserved_bytes()).sum();
        let free = self.room.to_admit.saturating_sub(reserved);
        let choose = |id, entry: &Entry, room| {
            let threads = self.threads_for(entry, room, horizon);
            Choice { id, threads, claim_bytes: entry.thread_bytes() * threads as u64, is_gamble: false }
        };
        let is_idle = self.runs().next().is_none();
        let fits = |entry: &Entry, room| least_bytes(entry) <= room && !is_last_try(entry);
        if fits(first, free) || (is_idle && self.may_try_alone(first)) {
            return Some(choose(first_id, first, free));
        }

        let (starts_at, spare) = self.turn_of(first, now);
        let is_starved = self.is_starved(first);
        let room_for = |entry: &Entry| {
            let ends_in_time = entry.estimate.basis != Basis::Nothing
                && now + entry.seconds(entry.job.min_threads) <= starts_at;
            if ends_in_time && !is_starved { free } else { free.min(spare) }
        };
        let passing = queue[1..].iter().find(|(_, entry)| fits(entry, room_for(entry)));
        let passing = passing.map(|(id, entry)| choose(*id, entry, room_for(entry)));
        passing.or_else(|| self.gamble(now, &queue, free, spare))
    }

    /// A prediction can be outdated, so even a file that seems too large gets a try.
    /// It waits only for memory that others hold and will give back.
    fn may_try_alone(&self, entry: &Entry) -> bool {
        let (needed, has_neighbours) = (least_bytes(entry), self.neighbours.count > 0);
        let is_held_by_neighbours = has_neighbours && needed.min(self.room.in_budget) > self.room.to_admit;
        match entry.squeezed_at {
            Some(_) => !is_held_by_neighbours && needed.min(self.usual_room()) <= self.room.alone,
            None => !is_held_by_neighbours || entry.estimate.basis < Basis::Partial,
        }
    }

    /// The fewest threads that keep this file from being the last to finish, as far as they fit.
    fn threads_for(&self, entry: &Entry, room: u64, horizon: f64) -> usize {
        let job = &entry.job;
        // Unlike a second file, a thread too many puts the first one's work at risk.
        let bytes = match entry.estimate.basis {
            Basis::Nothing => entry.thread_bytes().max(self.limits.job_bytes),
            _ => entry.thread_bytes(),
        };
        let fitting = (room / (bytes + THREAD_MARGIN)) as usize;
        let most = job.max_threads.min(fitting).min(self.limits.cpus).max(job.min_threads);
        let goal = (horizon * 1.05).max(entry.seconds(most));
        (job.min_threads..=most).find(|threads| entry.seconds(*threads) <= goal).unwrap_or(most)
    }

    /// When running compiles will have freed enough for `entry`, and how much is then left over.
    fn turn_of(&self, entry: &Entry, now: f64) -> (f64, u64) {
        let mut ends: Vec<_> = self
            .runs()
            .map(|(_, running, run)| {
                ((run.started + running.seconds(run.threads)).max(now), run.reserved_bytes())
            })
            .collect();
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        let needed = if is_last_try(entry) { u64::MAX } else { least_bytes(entry) };
        let (mut at, mut reserved) = (now, ends.iter().map(|(_, bytes)| bytes).sum::<u64>());
        for (end, bytes) in ends {
            (at, reserved) = (end, reserved - bytes);
            if self.room.to_admit.saturating_sub(reserved) >= needed {
                break;
            }
        }
        (at, self.room.to_admit.saturating_sub(reserved).saturating_sub(needed))
    }

    /// Spends an idle CPU on the file that least is known about, in whatever room there is.
    /// Either it is light, and so may be its like, or it is stopped at no cost in time.
    fn gamble(&self, now: f64, queue: &[(Id, &Entry)], free: u64, spare: u64) -> Option<Choice> {
        let progress = self.useful_seconds + self.runs().map(|(_, _, run)| run.invested(now)).sum::<f64>();
        if self.lost_seconds >= progress * GAMBLING_SHARE || self.runs().any(|(_, _, run)| run.is_gamble) {
            return None;
        }
        let &(first_id, first) = queue.first()?;
        // Room need not be kept for a file whose size is itself a guess.
        let room = if first.estimate.basis < Basis::Partial && !self.is_starved(first) {
            free
        } else {
            free.min(spare)
        };
        let candidates = queue.iter().filter(|(id, entry)| {
            let is_open = match entry.estimate.basis {
                Basis::Nothing => !self.limits.job_bytes_is_stated,
                basis => basis < Basis::Partial,
            };
            let is_fresh = !entry.has_gambled && entry.floor_bytes == 0 && entry.job.min_threads == 1;
            is_open && is_fresh && (*id != first_id || queue.len() == 1)
        });
        let &(id, entry) = candidates.rev().min_by_key(|(_, entry)| entry.estimate.basis)?;
        let claim_bytes = room.checked_sub(THREAD_MARGIN).filter(|bytes| *bytes >= SMALLEST_GAMBLE)?;
        Some(Choice { id, threads: 1, claim_bytes: claim_bytes.min(entry.thread_bytes()), is_gamble: true })
    }
}

fn least_bytes(entry: &Entry) -> u64 {
    (entry.thread_bytes() + THREAD_MARGIN) * entry.job.min_threads as u64
}

fn is_last_try(entry: &Entry) -> bool {
    entry.deaths + 1 >= MOST_DEATHS
}
