//! Estimates what a file will cost to compile: from its own history if it has one, and otherwise from
//! the files whose names are most similar.

use std::collections::BTreeMap;

use gpuwheel_model::size::MIB;

use crate::{
    cost::{Cost, Costs},
    job::{Job, JobKind},
    limits::Limits,
};

/// How many known files on each side, in name order, are candidates for being similar.
const NEARBY_FILES: usize = 4;
/// Sharing the budget among many CPUs never lowers the guess for an unknown file below this.
const MIN_GUESS_BYTES: u64 = 256 * MIB;
const MAX_LINK_GUESS_BYTES: u64 = 512 * MIB;
const PROBE_GUESS_BYTES: u64 = 128 * MIB;
/// A file that takes at least this long makes the order of the jobs matter.
const SLOW_FILE_SECONDS: f64 = 1.0;

/// The predicted cost of one thread compiling one file for one target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub(crate) peak_bytes: u64,
    pub(crate) cpu_seconds: f64,
    pub(crate) basis: EstimateBasis,
}

/// What an estimate is based on, from the least reliable to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum EstimateBasis {
    /// Nothing is known, so the estimate is the default for the kind of job.
    NoData,
    /// It comes from other files whose names share a prefix with this one's.
    SimilarFiles { shared_prefix_length: usize },
    /// It comes from a compile of this file that was cut short.
    PartialCompile,
    /// It comes from a complete compile of this file.
    CompleteCompile,
}

impl Estimate {
    /// Adds a safety margin to a measured cost.
    fn from_cost(cost: &Cost, basis: EstimateBasis) -> Self {
        if cost.is_partial {
            // An unfinished compile would have used more memory and more time.
            Self {
                peak_bytes: cost.peak_bytes + cost.peak_bytes / 4,
                cpu_seconds: cost.cpu_seconds * 1.5,
                basis,
            }
        } else {
            // A file's peak varies little between builds.
            Self { peak_bytes: cost.peak_bytes + cost.peak_bytes / 100, cpu_seconds: cost.cpu_seconds, basis }
        }
    }

    /// Returns whether the estimate is based on no measurement of the file itself.
    pub(crate) fn is_guess(&self) -> bool {
        self.basis < EstimateBasis::PartialCompile
    }
}

/// The known costs of files, from which estimates are made.
pub(crate) struct Forecast {
    /// The costs that earlier builds measured.
    history: Costs,
    /// The costs that this build has measured.
    measured: Costs,
    /// The latest cost of every file in either, grouped by file extension.
    costs_by_extension: BTreeMap<String, Costs>,
    /// The assumed peak memory of a source about which nothing is known.
    default_peak_bytes: u64,
}

impl Forecast {
    /// `budget_bytes` is the memory that compiles may use at the start of the build.
    pub(crate) fn new(limits: &Limits, history: Costs, budget_bytes: u64) -> Self {
        let mut costs_by_extension = BTreeMap::<String, Costs>::new();
        for (name, cost) in &history {
            costs_by_extension.entry(extension(name).to_owned()).or_default().insert(name.clone(), *cost);
        }

        let default_peak_bytes = if limits.is_job_bytes_explicit {
            limits.job_bytes
        } else {
            // Guess low enough to start a job on every CPU. If that is too low, a compile is preempted,
            // and all that is lost is the time of a CPU that would otherwise have been idle.
            let bytes_per_cpu = (budget_bytes / limits.cpus as u64 * 7 / 8).max(MIN_GUESS_BYTES);
            limits.job_bytes.min(bytes_per_cpu)
        };
        Self { history, measured: Costs::new(), costs_by_extension, default_peak_bytes }
    }

    /// Returns the costs that this build has measured.
    pub(crate) fn measured_costs(&self) -> &Costs {
        &self.measured
    }

    pub(crate) fn history_has_slow_file(&self) -> bool {
        self.history.values().any(|cost| cost.cpu_seconds >= SLOW_FILE_SECONDS)
    }

    pub(crate) fn estimate(&self, job: &Job) -> Estimate {
        let default_estimate = self.default_estimate(job.kind);
        if job.kind == JobKind::Probe {
            return default_estimate;
        }

        let Some(known_costs) = self.costs_by_extension.get(extension(&job.name)) else {
            return default_estimate;
        };
        match known_costs.get(&job.name) {
            Some(cost) if cost.is_partial => Estimate::from_cost(cost, EstimateBasis::PartialCompile),
            Some(cost) => Estimate::from_cost(cost, EstimateBasis::CompleteCompile),
            None => estimate_from_similar_files(known_costs, &job.name).unwrap_or(default_estimate),
        }
    }

    fn default_estimate(&self, kind: JobKind) -> Estimate {
        let basis = EstimateBasis::NoData;
        let peak_bytes = self.default_peak_bytes;
        match kind {
            JobKind::Device => Estimate { peak_bytes, cpu_seconds: 30.0, basis },
            JobKind::Host => Estimate { peak_bytes, cpu_seconds: 10.0, basis },
            JobKind::Link => {
                Estimate { peak_bytes: peak_bytes.min(MAX_LINK_GUESS_BYTES), cpu_seconds: 2.0, basis }
            }
            JobKind::Probe => Estimate { peak_bytes: PROBE_GUESS_BYTES, cpu_seconds: 1.0, basis },
        }
    }

    /// Records a measurement. If a file is compiled more than once in a build, its highest cost is kept.
    pub(crate) fn record(&mut self, name: &str, cost: Cost) {
        // A partial cost is only a lower bound, so it must not lower what the history says.
        let previous_cost = match self.measured.get(name) {
            None if cost.is_partial => self.history.get(name),
            measured_cost => measured_cost,
        };
        let merged_cost = match previous_cost {
            None => cost,
            // A complete measurement replaces a partial one.
            Some(previous) if previous.is_partial && !cost.is_partial => cost,
            Some(previous) => Cost {
                peak_bytes: cost.peak_bytes.max(previous.peak_bytes),
                cpu_seconds: cost.cpu_seconds.max(previous.cpu_seconds),
                is_partial: cost.is_partial && previous.is_partial,
            },
        };

        self.measured.insert(name.to_owned(), merged_cost);
        let known_costs = self.costs_by_extension.entry(extension(name).to_owned()).or_default();
        known_costs.insert(name.to_owned(), merged_cost);
    }
}

fn extension(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Averages the costs of the known files that share the longest prefix with `name`.
///
/// This works because files that are generated from one template have similar names and similar costs.
fn estimate_from_similar_files(known_costs: &Costs, name: &str) -> Option<Estimate> {
    let files_before = known_costs.range(..name.to_owned()).rev().take(NEARBY_FILES);
    let files_after = known_costs.range(name.to_owned()..).take(NEARBY_FILES);
    let nearby_files: Vec<_> = files_before.chain(files_after).collect();

    let longest_prefix =
        nearby_files.iter().map(|(other_name, _)| shared_prefix_length(name, other_name)).max()?;
    let basis = EstimateBasis::SimilarFiles { shared_prefix_length: longest_prefix };
    let estimates: Vec<_> = nearby_files
        .iter()
        .filter(|(other_name, _)| shared_prefix_length(name, other_name) == longest_prefix)
        .map(|(_, cost)| Estimate::from_cost(cost, basis))
        .collect();

    let total_bytes: u64 = estimates.iter().map(|estimate| estimate.peak_bytes).sum();
    let total_seconds: f64 = estimates.iter().map(|estimate| estimate.cpu_seconds).sum();
    Some(Estimate {
        peak_bytes: total_bytes / estimates.len() as u64,
        cpu_seconds: total_seconds / estimates.len() as f64,
        basis,
    })
}

fn shared_prefix_length(left: &str, right: &str) -> usize {
    left.bytes().zip(right.bytes()).take_while(|(left_byte, right_byte)| left_byte == right_byte).count()
}
