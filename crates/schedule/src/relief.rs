//! Stops compiles when memory runs short, and judges whether one that was alone could ever fit.

use gpuwheel_model::size::MIB;

use crate::{
    Action, Policy, Reason, WAITING_BYTES,
    job::{Entry, Run},
    room::THREAD_MARGIN,
};

/// How long a file waits for other programs to give memory back.
const SQUEEZE_PATIENCE: f64 = 120.0;
/// How often others may squeeze a lone file out. It may be its own files in memory that do it.
const MOST_SQUEEZES: usize = 5;
/// Free memory wavers by this much with nobody taking any.
const WAVERING: u64 = 128 * MIB;

impl Policy {
    /// Stops the compiles that lose least for the memory that they free. The furthest along goes last.
    pub(crate) fn relieve(&mut self, now: f64) -> Vec<Action> {
        let mut stops = Vec::new();
        loop {
            let staying: Vec<_> = self.runs().filter(|(_, _, run)| !run.is_stopping).collect();
            let needed: u64 = staying.iter().map(|(_, _, run)| run.bytes + run.margin_bytes()).sum();
            let is_last = staying.len() == 1;
            if needed <= if is_last { self.room.alone } else { self.room.to_share } {
                return stops;
            }
            let furthest = staying.iter().max_by(|a, b| a.2.invested(now).total_cmp(&b.2.invested(now)));
            let loss = |run: &Run| (run.invested(now) + 0.1) / (run.bytes + THREAD_MARGIN) as f64;
            let cheapest = staying
                .iter()
                .filter(|(id, ..)| is_last || Some(*id) != furthest.map(|it| it.0))
                .min_by(|a, b| loss(a.2).total_cmp(&loss(b.2)));
            let Some(&(id, ..)) = cheapest else { return stops };
            if let Some(run) = self.entries.get_mut(&id).and_then(|entry| entry.run.as_mut()) {
                (run.is_stopping, run.was_last) = (true, is_last);
            }
            stops.push(Action::Stop(id));
        }
    }

    /// None while waiting may help, because others hold memory that they did not before.
    pub(crate) fn why_it_cannot_fit(&self, entry: &Entry) -> Option<Reason> {
        let is_the_budget = self.room.alone == self.room.in_budget;
        let is_contended =
            self.room.alone < self.usual_room() || (self.neighbours.count > 0 && !is_the_budget);
        let reason = if is_the_budget { Reason::Budget } else { Reason::Machine };
        (!is_contended || entry.squeezes >= MOST_SQUEEZES).then_some(reason)
    }

    /// Notes what one compile could have. Launchers come and go, and are no sign of contention.
    pub(crate) fn note_room(&mut self) {
        if !self.entries.is_empty() {
            self.best_room = self.best_room.max(self.room.alone + WAITING_BYTES * self.entries.len() as u64);
        }
    }

    /// What one compile has when nothing else is taking more than it did.
    pub(crate) fn usual_room(&self) -> u64 {
        self.best_room.saturating_sub(WAITING_BYTES * self.entries.len() as u64 + WAVERING)
    }

    /// Another gpuwheel will finish, so only the wait for other programs is bounded.
    pub(crate) fn out_of_patience(&mut self, now: f64) -> Option<Action> {
        let is_moving = self.neighbours.count > 0 || self.runs().next().is_some();
        self.entries.iter_mut().find_map(|(id, entry)| {
            let since = entry.squeezed_at.as_mut()?;
            if is_moving {
                *since = now;
            }
            let peak_bytes = entry.floor_bytes / 9 * 8;
            (now - *since > SQUEEZE_PATIENCE).then_some(Action::GiveUp {
                id: *id,
                peak_bytes,
                reason: Reason::Machine,
            })
        })
    }
}
