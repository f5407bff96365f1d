//! Device code, and which GPUs run it.

use std::{fmt, str::FromStr};

/// Ordered from the most portable code to the most specialised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suffix {
    Plain,
    /// `f`: later chips of the same major version.
    Family,
    /// `a`: this chip only.
    Specific,
}

/// An architecture: the `90a` of `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sm {
    pub number: u16,
    pub suffix: Suffix,
}

/// Tegra chips. Although the numbers suggest it, they share no cubins with other chips.
const TEGRA: [u16; 7] = [53, 62, 72, 87, 88, 101, 110];

impl Sm {
    pub const fn plain(number: u16) -> Self {
        Self { number, suffix: Suffix::Plain }
    }

    /// `9.0a`, as torch writes it.
    pub fn dotted(self) -> String {
        format!("{}.{}{}", self.number / 10, self.number % 10, self.letter())
    }

    fn letter(self) -> &'static str {
        match self.suffix {
            Suffix::Plain => "",
            Suffix::Family => "f",
            Suffix::Specific => "a",
        }
    }
}

impl fmt::Display for Sm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.number, self.letter())
    }
}

impl FromStr for Sm {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (digits, suffix) = match (text.strip_suffix('a'), text.strip_suffix('f')) {
            (Some(digits), _) => (digits, Suffix::Specific),
            (_, Some(digits)) => (digits, Suffix::Family),
            _ => (text, Suffix::Plain),
        };
        match digits.parse() {
            Ok(number @ 20..=299) if !digits.starts_with(['0', '+']) => Ok(Self { number, suffix }),
            _ => Err(format!("`{text}` is not a CUDA architecture")),
        }
    }
}

/// One piece of device code: machine code, or PTX for the driver to compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    Cubin(Sm),
    Ptx(Sm),
}

impl Code {
    pub fn sm(self) -> Sm {
        match self {
            Self::Cubin(sm) | Self::Ptx(sm) => sm,
        }
    }

    pub fn is_ptx(self) -> bool {
        matches!(self, Self::Ptx(_))
    }

    /// Whether a GPU of compute capability `gpu` (86 for 8.6) can run this.
    pub fn runs_on(self, gpu: u16) -> bool {
        let Sm { number, suffix } = self.sm();
        let in_family =
            gpu / 10 == number / 10 && gpu >= number && !TEGRA.contains(&number) && !TEGRA.contains(&gpu);
        match (self, suffix) {
            (_, Suffix::Specific) => gpu == number,
            (Self::Ptx(_), Suffix::Plain) => gpu >= number,
            _ => gpu == number || in_family,
        }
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
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('_') {
            Some(("sm", sm)) => sm.parse().map(Self::Cubin),
            Some(("compute", sm)) => sm.parse().map(Self::Ptx),
            _ => Err(format!("`{text}` is not a CUDA target")),
        }
    }
}

crate::serde_as_text!(Sm);
crate::serde_as_text!(Code);

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus_for(code: &str) -> Vec<u16> {
        let code: Code = code.parse().unwrap();
        [75, 80, 86, 87, 89, 90, 100, 103, 110, 120].into_iter().filter(|gpu| code.runs_on(*gpu)).collect()
    }

    #[test]
    fn a_cubin_runs_on_later_minors_of_its_major() {
        assert_eq!(gpus_for("sm_86"), [86, 89]);
        assert_eq!(gpus_for("sm_100f"), [100, 103]);
    }

    #[test]
    fn specific_and_tegra_code_runs_on_one_chip() {
        assert_eq!(gpus_for("sm_100a"), [100]);
        assert_eq!(gpus_for("compute_90a"), [90]);
        assert_eq!(gpus_for("sm_87"), [87]);
        assert_eq!(gpus_for("sm_80"), [80, 86, 89]);
        assert!(gpus_for("compute_80").contains(&87));
    }

    #[test]
    fn plain_ptx_runs_on_everything_newer() {
        assert_eq!(gpus_for("compute_90"), [90, 100, 103, 110, 120]);
        assert_eq!(gpus_for("compute_100f"), [100, 103]);
    }
}
