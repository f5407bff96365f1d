//! Works out which versions of the tools were current when a project was released, from `data/release-dates.toml`.

use std::{collections::BTreeMap, sync::LazyLock};

use gpuwheel_model::{Month, Requirement, Target, Version, parse_embedded_toml};
use serde::Deserialize;

use crate::Plan;

/// The contents of `data/release-dates.toml`, which describes the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ReleaseDates {
    cuda: BTreeMap<Version, Month>,
    torch: BTreeMap<Version, Month>,
    gcc: BTreeMap<Version, Month>,
    packages: BTreeMap<String, BTreeMap<Version, Month>>,
    first_torch_for_python: BTreeMap<Version, Version>,
    first_torch_for_gpu: BTreeMap<Version, Version>,
}

static DATES: LazyLock<ReleaseDates> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../data/release-dates.toml")));

fn released_after(releases: &BTreeMap<Version, Month>, month: Month) -> impl Iterator<Item = Version> {
    releases.iter().filter(move |(_, released)| **released > month).map(|(version, _)| *version)
}

/// The CUDA versions that came after `month`, from the oldest on. The first that leaves a usable toolkit is the best limit.
pub fn cuda_limits(month: Month) -> impl Iterator<Item = Version> {
    released_after(&DATES.cuda, month)
}

/// The first torch that came after `month`, and that leaves an older one for the plan's Python and GPUs.
pub fn torch_limit(month: Month, plan: &Plan) -> Option<Version> {
    released_after(&DATES.torch, month).find(|limit| *limit > oldest_usable_torch(plan))
}

/// The first torch that can build for the plan's Python and GPUs, with a toolkit that gpuwheel can fetch.
pub fn oldest_usable_torch(plan: &Plan) -> Version {
    let first_for = |table: &BTreeMap<Version, Version>, version| {
        table.range(..=version).next_back().map(|(_, torch)| *torch)
    };
    let for_python =
        plan.python.minor_version().and_then(|python| first_for(&DATES.first_torch_for_python, python));
    let for_gpus = plan.targets.iter().copied().filter_map(Target::cuda).filter_map(|request| {
        let number = u32::from(request.sm.number);
        first_for(&DATES.first_torch_for_gpu, Version::new(number / 10, number % 10))
    });
    for_gpus.chain(for_python).max().unwrap_or(Version::new(0, 0))
}

/// The major version of the first gcc that came after `month`.
pub fn gcc_limit(month: Month) -> Option<u32> {
    released_after(&DATES.gcc, month).next().map(|version| version.major)
}

/// Whether the table has the breaking releases of this Python package.
pub fn has_dates_of(package: &str) -> bool {
    DATES.packages.contains_key(package)
}

/// Limits that keep `package` below each of its breaking releases, from the newest release to the oldest.
/// With a `month`, there is at most one, which is for the first such release after it.
pub fn package_limits(package: &str, month: Option<Month>) -> Vec<Requirement> {
    let Some(releases) = DATES.packages.get(package) else { return Vec::new() };
    let limits: Vec<_> = match month {
        Some(month) => released_after(releases, month).take(1).collect(),
        None => releases.keys().rev().copied().collect(),
    };
    let shortened = |limit: Version| limit.to_string().trim_end_matches(".0").to_owned();
    limits.into_iter().map(|limit| Requirement::new(format!("{package}<{}", shortened(limit)))).collect()
}
