//! CUDA's architectures and kinds of device code, and which GPUs can run each.

use std::{fmt, str::FromStr};

use crate::ParseError;

/// The letter after an architecture's number. The variants go from the most portable to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suffix {
    /// No letter, as in `sm_90`.
    Plain,
    /// The `f` of `sm_100f`: the code runs on this chip and on later chips of the same major version.
    Family,
    /// The `a` of `sm_90a`: the code runs on this chip only.
    Specific,
}

/// A CUDA architecture, such as the `90a` of `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sm {
    /// The compute capability without its dot, such as 86 for 8.6.
    pub number: u16,
    pub suffix: Suffix,
}

/// The Tegra chips. They share no cubins with other chips, although their numbers suggest that they do.
const TEGRA_CHIPS: [u16; 7] = [53, 62, 72, 87, 88, 101, 110];

impl Sm {
    /// Returns the architecture with this number and no suffix.
    pub const fn plain(number: u16) -> Self {
        Self { number, suffix: Suffix::Plain }
    }

    /// Formats the architecture as torch does, as in `9.0a`.
    pub fn dotted(self) -> String {
        format!("{}.{}{}", self.number / 10, self.number % 10, self.suffix_letter())
    }

    fn suffix_letter(self) -> &'static str {
        match self.suffix {
            Suffix::Plain => "",
            Suffix::Family => "f",
            Suffix::Specific => "a",
        }
    }
}

impl fmt::Display for Sm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.number, self.suffix_letter())
    }
}

impl FromStr for Sm {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (digits, suffix) = split_suffix(text);
        match digits.parse() {
            Ok(number @ 20..=299) if !digits.starts_with(['0', '+']) => Ok(Self { number, suffix }),
            _ => Err(ParseError::new(format!("`{text}` is not a CUDA architecture"))),
        }
    }
}

fn split_suffix(text: &str) -> (&str, Suffix) {
    if let Some(digits) = text.strip_suffix('a') {
        (digits, Suffix::Specific)
    } else if let Some(digits) = text.strip_suffix('f') {
        (digits, Suffix::Family)
    } else {
        (text, Suffix::Plain)
    }
}

/// One kind of CUDA device code, and the architecture that it is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    /// Machine code, written as `sm_86`.
    Cubin(Sm),
    /// PTX, which the driver compiles at run time. It is written as `compute_86`.
    Ptx(Sm),
}

impl Code {
    /// Returns the architecture that the code is compiled for.
    pub fn sm(self) -> Sm {
        match self {
            Self::Cubin(sm) | Self::Ptx(sm) => sm,
        }
    }

    pub fn is_ptx(self) -> bool {
        matches!(self, Self::Ptx(_))
    }

    /// Whether this code runs on a GPU whose compute capability is `gpu`, such as 86 for 8.6.
    pub fn runs_on(self, gpu: u16) -> bool {
        let Sm { number, suffix } = self.sm();
        if gpu == number {
            return true;
        }
        if gpu < number || suffix == Suffix::Specific {
            return false;
        }
        if self.is_ptx() && suffix == Suffix::Plain {
            return true;
        }

        let has_same_major = gpu / 10 == number / 10;
        has_same_major && !TEGRA_CHIPS.contains(&number) && !TEGRA_CHIPS.contains(&gpu)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cubin(sm) => write!(f, "sm_{sm}"),
            Self::Ptx(sm) => write!(f, "compute_{sm}"),
        }
    }
}

impl FromStr for Code {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.split_once('_') {
            Some(("sm", sm)) => sm.parse().map(Self::Cubin),
            Some(("compute", sm)) => sm.parse().map(Self::Ptx),
            _ => Err(ParseError::new(format!("`{text}` is not a CUDA target"))),
        }
    }
}

crate::serde_as_text!(Sm);
crate::serde_as_text!(Code);

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus_that_run(code: &str) -> Vec<u16> {
        let code: Code = code.parse().unwrap();
        [75, 80, 86, 87, 89, 90, 100, 103, 110, 120].into_iter().filter(|gpu| code.runs_on(*gpu)).collect()
    }

    #[test]
    fn a_cubin_runs_on_later_minors_of_its_major() {
        assert_eq!(gpus_that_run("sm_86"), [86, 89]);
        assert_eq!(gpus_that_run("sm_100f"), [100, 103]);
    }

    #[test]
    fn specific_and_tegra_code_runs_on_one_chip() {
        assert_eq!(gpus_that_run("sm_100a"), [100]);
        assert_eq!(gpus_that_run("compute_90a"), [90]);
        assert_eq!(gpus_that_run("sm_87"), [87]);
        assert_eq!(gpus_that_run("sm_80"), [80, 86, 89]);
        assert!(gpus_that_run("compute_80").contains(&87));
    }

    #[test]
    fn plain_ptx_runs_on_everything_newer() {
        assert_eq!(gpus_that_run("compute_90"), [90, 100, 103, 110, 120]);
        assert_eq!(gpus_that_run("compute_100f"), [100, 103]);
    }
}
