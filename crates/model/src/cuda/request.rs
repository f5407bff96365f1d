//! The NVIDIA GPUs that are asked for.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::LazyLock};

use super::{Code, Sm, Suffix};
use crate::built_in;

/// One requested GPU, and the forms of code wanted for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArchRequest {
    pub sm: Sm,
    pub cubin: bool,
    pub ptx: bool,
}

impl ArchRequest {
    pub fn cubin(sm: Sm) -> Self {
        Self { sm, cubin: true, ptx: false }
    }

    /// Exactly the code that `requests` name, cubins first.
    pub fn all_codes(requests: &[Self]) -> Vec<Code> {
        let cubins = requests.iter().filter(|it| it.cubin).map(|it| Code::Cubin(it.sm));
        cubins.chain(requests.iter().filter(|it| it.ptx).map(|it| Code::Ptx(it.sm))).collect()
    }

    /// Whether `code` runs on every GPU that this request stands for.
    pub fn is_served_by(self, code: Code) -> bool {
        let too_narrow = self.sm.suffix == Suffix::Family && code.sm().suffix == Suffix::Specific;
        code.runs_on(self.sm.number) && !too_narrow
    }

    /// Sorts, and makes one request of those for the same architecture.
    pub fn merge(mut requests: Vec<Self>) -> Vec<Self> {
        requests.sort();
        requests.dedup_by(|next, kept| {
            let same = next.sm == kept.sm;
            if same {
                kept.cubin |= next.cubin;
                kept.ptx |= next.ptx;
            }
            same
        });
        requests
    }
}

impl fmt::Display for ArchRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.cubin, self.ptx) {
            (false, _) => Code::Ptx(self.sm).fmt(f),
            (true, false) => f.write_str(&self.sm.dotted()),
            (true, true) => write!(f, "{}+PTX", self.sm.dotted()),
        }
    }
}

impl FromStr for ArchRequest {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let lower = given.to_lowercase();
        let (name, ptx) = split_ptx(&lower);
        let virtual_name = name.strip_prefix("compute_").or_else(|| name.strip_suffix("-virtual"));
        let digits = virtual_name.unwrap_or_else(|| {
            let name = name.strip_suffix("-real").unwrap_or(name);
            name.strip_prefix("sm_").or_else(|| name.strip_prefix("sm")).unwrap_or(name)
        });
        let digits = match digits.split_once('.') {
            Some((major, minor)) if minor.trim_end_matches(['a', 'f']).len() == 1 => {
                format!("{major}{minor}")
            }
            _ => digits.to_owned(),
        };
        let sm: Sm = digits.parse().map_err(|_| format!("`{given}` is not a GPU architecture"))?;
        match (sm.suffix, sm.number) {
            (Suffix::Specific, ..90) => Err(format!("`{given}`: the `a` suffix begins with 9.0")),
            (Suffix::Family, ..100) => Err(format!("`{given}`: the `f` suffix begins with 10.0")),
            _ => Ok(Self { sm, cubin: virtual_name.is_none(), ptx: ptx || virtual_name.is_some() }),
        }
    }
}

crate::serde_as_text!(ArchRequest);

pub(crate) fn split_ptx(word: &str) -> (&str, bool) {
    word.strip_suffix("+ptx").map_or((word, false), |name| (name, true))
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Gpus {
    generations: BTreeMap<String, Vec<Sm>>,
    products: BTreeMap<u16, Vec<String>>,
    other_products: BTreeMap<u16, Vec<String>>,
}

static GPUS: LazyLock<Gpus> = LazyLock::new(|| built_in(include_str!("../../data/cuda-gpus.toml")));

/// torch's names for generations of GPUs.
pub(crate) fn generations() -> impl Iterator<Item = (&'static str, Vec<ArchRequest>)> {
    GPUS.generations
        .iter()
        .map(|(name, sms)| (name.as_str(), sms.iter().copied().map(ArchRequest::cubin).collect()))
}

/// Whether `word` is one of those names that torch takes to include PTX.
pub fn is_generation_with_ptx(word: &str) -> bool {
    GPUS.generations.contains_key(&word.to_lowercase()) && !word.contains('+')
}

/// GPUs that are known by name, but too many to list.
pub(crate) fn other_products() -> impl Iterator<Item = (&'static str, u16)> {
    GPUS.other_products.iter().flat_map(|(number, names)| names.iter().map(|name| (name.as_str(), *number)))
}

/// Each known GPU's name and compute capability, from the oldest.
pub fn products() -> impl Iterator<Item = (&'static str, u16)> {
    GPUS.products.iter().flat_map(|(number, names)| names.iter().map(|name| (name.as_str(), *number)))
}
