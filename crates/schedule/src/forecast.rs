//! What a file will cost: from its own history, else from the files most like it.

use std::collections::BTreeMap;

use gpuwheel_model::size::MIB;

use crate::{Cost, Costs, Job, Kind, Limits};

/// How many known files on each side, in name order, are considered.
const NEARBY: usize = 4;
const SMALLEST_GUESS: u64 = 256 * MIB;

/// For one thread and one target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub(crate) bytes: u64,
    pub(crate) seconds: f64,
    pub(crate) basis: Basis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Basis {
    Nothing,
    /// Files whose names begin with this many of the same bytes.
    Alike(usize),
    /// An unfinished try of this file.
    Partial,
    Measured,
}

pub(crate) struct Forecast {
    earlier: Costs,
    /// From this build alone.
    pub(crate) measured: Costs,
    /// Both, by file type, with names in order.
    by_type: BTreeMap<String, Costs>,
    first_guess: u64,
}

impl Forecast {
    pub(crate) fn new(limits: &Limits, earlier: Costs, room_bytes: u64) -> Self {
        let mut by_type = BTreeMap::<String, Costs>::new();
        for (name, cost) in &earlier {
            by_type.entry(file_type(name).to_owned()).or_default().insert(name.clone(), *cost);
        }
        // A wrong hope costs only the time of a CPU that would have been idle.
        let share = (room_bytes / limits.cpus as u64 * 7 / 8).max(SMALLEST_GUESS);
        let first_guess =
            if limits.job_bytes_is_stated { limits.job_bytes } else { limits.job_bytes.min(share) };
        Self { earlier, measured: Costs::new(), by_type, first_guess }
    }

    pub(crate) fn knows_a_long_file(&self) -> bool {
        self.earlier.values().any(|cost| cost.seconds >= 1.0)
    }

    pub(crate) fn estimate(&self, job: &Job) -> Estimate {
        let (bytes, seconds) = match job.kind {
            Kind::Device => (self.first_guess, 30.0),
            Kind::Host => (self.first_guess, 10.0),
            Kind::Link => (self.first_guess.min(2 * SMALLEST_GUESS), 2.0),
            Kind::Probe => {
                return Estimate { bytes: SMALLEST_GUESS / 2, seconds: 1.0, basis: Basis::Nothing };
            }
        };
        let nothing = Estimate { bytes, seconds, basis: Basis::Nothing };
        let Some(known) = self.by_type.get(file_type(&job.name)) else { return nothing };
        match known.get(&job.name) {
            Some(cost) => Estimate::from(cost, if cost.partial { Basis::Partial } else { Basis::Measured }),
            None => most_alike(known, &job.name).unwrap_or(nothing),
        }
    }

    /// A source that is compiled in several ways is remembered by the dearest.
    pub(crate) fn learn(&mut self, name: &str, cost: Cost) {
        let before = self.measured.get(name).or(self.earlier.get(name).filter(|_| cost.partial));
        let merged = match before {
            Some(before) if cost.partial || !before.partial => Cost {
                peak_bytes: cost.peak_bytes.max(before.peak_bytes),
                seconds: cost.seconds.max(before.seconds),
                partial: cost.partial && before.partial,
            },
            _ => cost,
        };
        self.measured.insert(name.to_owned(), merged);
        self.by_type.entry(file_type(name).to_owned()).or_default().insert(name.to_owned(), merged);
    }
}

impl Estimate {
    fn from(cost: &Cost, basis: Basis) -> Self {
        // A peak varies little between builds; an unfinished one had further to go.
        let (bytes, seconds) = match cost.partial {
            true => (cost.peak_bytes + cost.peak_bytes / 4, cost.seconds * 1.5),
            false => (cost.peak_bytes + cost.peak_bytes / 100, cost.seconds),
        };
        Self { bytes, seconds, basis }
    }
}

fn file_type(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Generated instances of one template share both the start of their names and their costs.
fn most_alike(known: &Costs, name: &str) -> Option<Estimate> {
    let shared = |other: &str| name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let before = known.range(..name.to_owned()).rev().take(NEARBY);
    let nearby: Vec<_> = before.chain(known.range(name.to_owned()..).take(NEARBY)).collect();
    let most = nearby.iter().map(|(other, _)| shared(other)).max()?;
    let alike: Vec<_> = nearby
        .iter()
        .filter(|(other, _)| shared(other) == most)
        .map(|(_, cost)| Estimate::from(cost, Basis::Alike(most)))
        .collect();
    Some(Estimate {
        bytes: alike.iter().map(|it| it.bytes).sum::<u64>() / alike.len() as u64,
        seconds: alike.iter().map(|it| it.seconds).sum::<f64>() / alike.len() as f64,
        basis: Basis::Alike(most),
    })
}
