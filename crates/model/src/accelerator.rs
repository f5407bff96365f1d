//! The kinds of accelerator, and the value of `--accelerator`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{ParseError, Version, text};

/// A kind of accelerator, named after its programming platform. `Cpu` means that there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    #[default]
    Cpu,
    Cuda,
    Rocm,
    Xpu,
    Metal,
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "CPU",
            Self::Cuda => "CUDA",
            Self::Rocm => "ROCm",
            Self::Xpu => "XPU",
            Self::Metal => "Metal",
        })
    }
}

impl Vendor {
    /// Returns the name of the vendor's toolkit, for messages.
    pub fn toolkit_name(self) -> String {
        if self == Self::Xpu { "oneAPI".to_owned() } else { self.to_string() }
    }
}

/// The value of `--accelerator`, such as `cuda12.9`, `rocm` or `auto`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AcceleratorRequest {
    /// The vendor, or `None` for `auto`.
    pub vendor: Option<Vendor>,
    /// The toolkit's version, if the user named one.
    pub version: Option<Version>,
}

/// The names that `--accelerator` accepts. A vendor's first name is the one that is printed.
const ACCELERATOR_NAMES: [(&str, Option<Vendor>); 7] = [
    ("auto", None),
    ("cpu", Some(Vendor::Cpu)),
    ("cuda", Some(Vendor::Cuda)),
    ("cu", Some(Vendor::Cuda)),
    ("rocm", Some(Vendor::Rocm)),
    ("xpu", Some(Vendor::Xpu)),
    ("metal", Some(Vendor::Metal)),
];

impl AcceleratorRequest {
    /// Returns what PyTorch writes after the `+` of its version, such as `cu129`, `rocm7.2` or `xpu`.
    pub fn local_version(self) -> String {
        match (self.vendor, self.version) {
            (Some(Vendor::Cuda), Some(version)) => format!("cu{}", version.without_dot()),
            (Some(Vendor::Rocm), _) => self.to_string(),
            _ => self.vendor_name().to_owned(),
        }
    }

    fn vendor_name(self) -> &'static str {
        ACCELERATOR_NAMES.iter().find(|(_, vendor)| *vendor == self.vendor).map_or("auto", |(name, _)| name)
    }
}

impl fmt::Display for AcceleratorRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.vendor_name())?;
        if let Some(version) = self.version {
            write!(f, "{version}")?;
        }
        Ok(())
    }
}

impl FromStr for AcceleratorRequest {
    type Err = ParseError;

    fn from_str(input: &str) -> Result<Self, ParseError> {
        let lowercase = input.trim().to_lowercase();
        let (name, after_name) = text::split_before(&lowercase, |c| !c.is_ascii_alphabetic());
        let version_text = after_name.trim_start_matches(['-', '_', ' ']);

        let Some(&(_, vendor)) = ACCELERATOR_NAMES.iter().find(|(known, _)| *known == name) else {
            let hint = text::did_you_mean(name, ACCELERATOR_NAMES.map(|(known, _)| known));
            return Err(ParseError::new(format!("`{input}` is not an accelerator{hint}")));
        };
        if version_text.is_empty() {
            return Ok(Self { vendor, version: None });
        }

        let version = match vendor {
            Some(Vendor::Cuda) => {
                Version::parse_without_dot(version_text).or_else(|| version_text.parse().ok())
            }
            Some(Vendor::Rocm | Vendor::Xpu) => version_text.parse().ok(),
            _ => return Err(ParseError::new(format!("`{name}` takes no version"))),
        };
        if version.is_none() {
            return Err(ParseError::new(format!(
                "`{input}` needs a major and a minor version, as in cuda12.9, rocm7.1 or xpu2025.3"
            )));
        }
        Ok(Self { vendor, version })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_every_spelling_of_a_cuda_version() {
        for spelling in ["cuda12.9", "cu129", "CUDA12.9", " cuda-12.9 ", "cuda129"] {
            let request: AcceleratorRequest = spelling.parse().unwrap();
            assert_eq!(request.vendor, Some(Vendor::Cuda), "{spelling}");
            assert_eq!(request.version, Some(Version::new(12, 9)), "{spelling}");
        }
    }

    #[test]
    fn rejects_incomplete_or_unknown_accelerators() {
        for bad in ["", "cuda12", "cpu1.0", "cuda12.x", "12.9"] {
            assert!(bad.parse::<AcceleratorRequest>().is_err(), "{bad}");
        }
        assert!("cdua".parse::<AcceleratorRequest>().unwrap_err().to_string().contains("`cuda`"));
    }
}
