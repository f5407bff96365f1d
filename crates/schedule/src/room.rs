//! How much memory the compiles may have at this moment.

use std::collections::BTreeMap;

use gpuwheel_model::size::MIB;

use crate::{Id, Limits};

/// What one thread can add between a look and the stop that follows it.
pub(crate) const THREAD_MARGIN: u64 = 24 * MIB;

/// One look at the build and the machine.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub compiles: BTreeMap<Id, Use>,
    /// The rest of the build: gpuwheel, the backend, waiting launchers.
    pub other_bytes: u64,
    /// What the machine or container could still give.
    pub available_bytes: u64,
    pub neighbours: Neighbours,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    pub bytes: u64,
    /// Its processes that are running or ready to.
    pub runnable: usize,
}

/// The machine's other gpuwheel builds that are compiling.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Neighbours {
    pub count: usize,
    /// Memory that they have promised to compiles which do not use it yet.
    pub promised_bytes: u64,
    /// Whether one began before this build, which then gives way first.
    pub has_senior: bool,
}

/// Bytes for all compiles together.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Room {
    /// For the claims of those that run.
    pub(crate) to_admit: u64,
    /// Beyond this, one of several is stopped.
    pub(crate) to_share: u64,
    /// Beyond this, even the only one is.
    pub(crate) alone: u64,
    /// What a hard limit leaves, whatever the machine has.
    pub(crate) in_budget: u64,
}

impl Room {
    pub(crate) fn of(limits: &Limits, reading: &Reading) -> Self {
        let in_budget = limits.hard_bytes.map_or(u64::MAX, |hard| hard.saturating_sub(reading.other_bytes));
        let compiling: u64 = reading.compiles.values().map(|it| it.bytes).sum();
        let leaving = |spare: u64| (compiling + reading.available_bytes).saturating_sub(spare).min(in_budget);
        let reserve = limits.reserve_bytes;
        // A junior build has stopped its last compile before the senior stops any.
        let (shared, last) = match reading.neighbours.has_senior {
            true => (reserve * 7 / 8, reserve * 3 / 4),
            false => (reserve / 2, reserve / 4),
        };
        Self {
            to_admit: leaving(reserve + reading.neighbours.promised_bytes),
            to_share: leaving(shared),
            alone: leaving(last),
            in_budget,
        }
    }
}
