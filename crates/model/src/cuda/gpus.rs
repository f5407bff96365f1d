//! Lists the names of NVIDIA's GPUs and generations, with their architectures.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{ArchRequest, Sm};
use crate::parse_embedded_toml;

/// Product names by compute capability, such as 86.
type ProductTable = BTreeMap<u16, Vec<String>>;

/// The content of `data/cuda-gpus.toml`, which describes the fields.
#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct GpuData {
    generations: BTreeMap<String, Vec<Sm>>,
    products: ProductTable,
    unlisted_products: ProductTable,
}

static GPU_DATA: LazyLock<GpuData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/cuda-gpus.toml")));

/// Returns torch's name for each generation, such as `ampere`, with the architectures that it stands for.
pub(crate) fn generations() -> impl Iterator<Item = (&'static str, Vec<ArchRequest>)> {
    GPU_DATA.generations.iter().map(|(name, architectures)| {
        let requests = architectures.iter().copied().map(ArchRequest::cubin).collect();
        (name.as_str(), requests)
    })
}

/// Whether `word` names a generation for which torch also builds PTX.
///
/// torch does so for every generation except those like `Ampere+Tegra`.
pub fn is_generation_with_ptx(word: &str) -> bool {
    GPU_DATA.generations.contains_key(&word.to_lowercase()) && !word.contains('+')
}

/// Returns the name and the compute capability of each common GPU, from the oldest to the newest.
pub fn products() -> impl Iterator<Item = (&'static str, u16)> {
    flatten(&GPU_DATA.products)
}

/// Returns the less common GPUs, which `--arch` accepts but which are too many to list in output.
pub(crate) fn unlisted_products() -> impl Iterator<Item = (&'static str, u16)> {
    flatten(&GPU_DATA.unlisted_products)
}

fn flatten(table: &ProductTable) -> impl Iterator<Item = (&str, u16)> {
    table.iter().flat_map(|(capability, names)| names.iter().map(|name| (name.as_str(), *capability)))
}
