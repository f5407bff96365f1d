//! A request to build for one CUDA architecture, such as `9.0+PTX`.

use std::{fmt, str::FromStr};

use super::{Code, Sm, Suffix};
use crate::ParseError;

/// One requested architecture, and the kinds of device code that are wanted for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArchRequest {
    pub sm: Sm,
    /// Whether machine code is wanted.
    pub cubin: bool,
    /// Whether PTX is wanted.
    pub ptx: bool,
}

impl ArchRequest {
    /// Returns a request for machine code only.
    pub fn cubin(sm: Sm) -> Self {
        Self { sm, cubin: true, ptx: false }
    }

    /// Returns exactly the device code that `requests` ask for: all cubins, and then all PTX.
    pub fn requested_code(requests: &[Self]) -> Vec<Code> {
        let cubins = requests.iter().filter(|request| request.cubin).map(|request| Code::Cubin(request.sm));
        let ptx = requests.iter().filter(|request| request.ptx).map(|request| Code::Ptx(request.sm));
        cubins.chain(ptx).collect()
    }

    /// Whether `code` runs on every GPU that this request stands for.
    pub fn is_served_by(self, code: Code) -> bool {
        // A request for `10.0f` stands for a whole family of chips, but `sm_100a` runs on only one.
        let is_too_specific = self.sm.suffix == Suffix::Family && code.sm().suffix == Suffix::Specific;
        code.runs_on(self.sm.number) && !is_too_specific
    }

    /// Sorts `requests`, and combines those for the same architecture into one.
    pub fn merge(mut requests: Vec<Self>) -> Vec<Self> {
        requests.sort();
        let mut merged: Vec<Self> = Vec::new();
        for request in requests {
            match merged.last_mut() {
                Some(previous) if previous.sm == request.sm => {
                    previous.cubin |= request.cubin;
                    previous.ptx |= request.ptx;
                }
                _ => merged.push(request),
            }
        }
        merged
    }
}

impl fmt::Display for ArchRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.cubin {
            return Code::Ptx(self.sm).fmt(f);
        }
        let ptx_suffix = if self.ptx { "+PTX" } else { "" };
        write!(f, "{}{ptx_suffix}", self.sm.dotted())
    }
}

impl FromStr for ArchRequest {
    type Err = ParseError;

    /// Parses the spellings of torch (`8.6+PTX`), nvcc (`sm_86`, `compute_86`) and CMake (`86-real`).
    fn from_str(input: &str) -> Result<Self, ParseError> {
        let lowercase = input.to_lowercase();
        let (name, has_ptx_suffix) = strip_ptx_suffix(&lowercase);

        let ptx_only_number = name.strip_prefix("compute_").or_else(|| name.strip_suffix("-virtual"));
        let is_ptx_only = ptx_only_number.is_some();
        let number = ptx_only_number.unwrap_or_else(|| strip_cubin_affixes(name));
        let Ok(sm) = remove_dot(number).parse::<Sm>() else {
            return Err(ParseError::new(format!("`{input}` is not a GPU architecture")));
        };

        if sm.suffix == Suffix::Specific && sm.number < 90 {
            return Err(ParseError::new(format!("`{input}`: the `a` suffix begins with 9.0")));
        }
        if sm.suffix == Suffix::Family && sm.number < 100 {
            return Err(ParseError::new(format!("`{input}`: the `f` suffix begins with 10.0")));
        }
        Ok(Self { sm, cubin: !is_ptx_only, ptx: has_ptx_suffix || is_ptx_only })
    }
}

crate::serde_as_text!(ArchRequest);

/// Returns a lowercase `word` without its `+ptx` suffix, and whether it had one.
pub(crate) fn strip_ptx_suffix(word: &str) -> (&str, bool) {
    match word.strip_suffix("+ptx") {
        Some(name) => (name, true),
        None => (word, false),
    }
}

/// Turns `sm_86`, `sm86` and `86-real` into `86`.
fn strip_cubin_affixes(name: &str) -> &str {
    let name = name.strip_suffix("-real").unwrap_or(name);
    name.strip_prefix("sm_").or_else(|| name.strip_prefix("sm")).unwrap_or(name)
}

/// Turns `9.0a` into `90a`. A number such as `8.10` keeps its dot, so that it fails to parse.
fn remove_dot(number: &str) -> String {
    match number.split_once('.') {
        Some((major, minor)) if minor.trim_end_matches(['a', 'f']).len() == 1 => format!("{major}{minor}"),
        _ => number.to_owned(),
    }
}
