//! AMD's target IDs, such as `gfx90a:xnack-`, and which GPUs can run the code for each.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::LazyLock};

use crate::{ParseError, parse_embedded_toml};

/// The first part of a target ID, which names the hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Processor {
    /// One chip. `gfx90a` has major version 9, minor version 0 and stepping 10 (hexadecimal `a`).
    Chip { major: u8, minor: u8, stepping: u8 },
    /// A family of chips that can share one code object, such as `gfx10-3-generic` or `gfx11-generic`.
    Generic { major: u8, minor: Option<u8> },
    /// `amdgcnspirv`: SPIR-V, which the runtime compiles for whichever GPU it finds.
    Spirv,
}

/// A target ID such as `gfx90a:xnack-`: a processor, and the GPU modes that the code needs.
///
/// A feature that is `None` is not named, which means that the code runs with it on or off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GfxTarget {
    pub processor: Processor,
    /// Whether error correction for the GPU's on-chip memory must be on or off.
    pub sramecc: Option<bool>,
    /// Whether the retrying of memory accesses after a page fault must be on or off.
    pub xnack: Option<bool>,
}

/// The content of `data/rocm-gpus.toml`, which describes the fields.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct GpuData {
    xnack: Vec<Processor>,
    sramecc: Vec<Processor>,
    generics: BTreeMap<Processor, Vec<Processor>>,
    products: BTreeMap<Processor, Vec<String>>,
}

static GPU_DATA: LazyLock<GpuData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/rocm-gpus.toml")));

/// Returns the product name and the target of each known GPU, from the oldest to the newest.
pub fn products() -> impl Iterator<Item = (&'static str, GfxTarget)> {
    GPU_DATA
        .products
        .iter()
        .flat_map(|(chip, names)| names.iter().map(|name| (name.as_str(), GfxTarget::from(*chip))))
}

impl Processor {
    /// Returns the chips that a generic processor covers. Any other processor covers only itself.
    pub fn members(self) -> Vec<Self> {
        GPU_DATA.generics.get(&self).cloned().unwrap_or_else(|| vec![self])
    }
}

impl GfxTarget {
    /// Whether code for this target runs on every GPU that `request` stands for.
    pub fn serves(self, request: Self) -> bool {
        let processor_fits = self.processor == request.processor
            || self.processor == Processor::Spirv
            || self.processor.members().contains(&request.processor);
        let sramecc_fits = self.sramecc.is_none() || self.sramecc == request.sramecc;
        let xnack_fits = self.xnack.is_none() || self.xnack == request.xnack;
        processor_fits && sramecc_fits && xnack_fits
    }

    /// A lenient [`Self::serves`]: the code may need either setting of a feature that `request` omits.
    ///
    /// Libraries often ship only `gfx90a:xnack-`, which runs on a `gfx90a` in its default mode.
    pub fn may_serve(self, request: Self) -> bool {
        self.serves(Self {
            sramecc: request.sramecc.or(self.sramecc),
            xnack: request.xnack.or(self.xnack),
            ..request
        })
    }

    /// Returns a feature that this target names although its processor does not have it.
    pub(crate) fn unsupported_feature(self) -> Option<&'static str> {
        if self.sramecc.is_some() && !GPU_DATA.sramecc.contains(&self.processor) {
            return Some("sramecc");
        }
        if self.xnack.is_some() && !GPU_DATA.xnack.contains(&self.processor) {
            return Some("xnack");
        }
        None
    }
}

impl From<Processor> for GfxTarget {
    fn from(processor: Processor) -> Self {
        Self { processor, sramecc: None, xnack: None }
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chip { major, minor, stepping } => write!(f, "gfx{major}{minor}{stepping:x}"),
            Self::Generic { major, minor: Some(minor) } => write!(f, "gfx{major}-{minor}-generic"),
            Self::Generic { major, minor: None } => write!(f, "gfx{major}-generic"),
            Self::Spirv => f.write_str("amdgcnspirv"),
        }
    }
}

impl FromStr for Processor {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match parse_processor(text) {
            // Comparing with the printed form rejects spellings such as `gfx090a` and `gfx+90a`.
            Some(processor) if processor.to_string() == text => Ok(processor),
            _ => Err(ParseError::new(format!("`{text}` is not an AMD GPU's target"))),
        }
    }
}

fn parse_processor(text: &str) -> Option<Processor> {
    if text == "amdgcnspirv" {
        return Some(Processor::Spirv);
    }
    let version = text.strip_prefix("gfx")?;

    if let Some(family) = version.strip_suffix("-generic") {
        let Some((major, minor)) = family.split_once('-') else {
            return Some(Processor::Generic { major: parse_major(family)?, minor: None });
        };
        return Some(Processor::Generic { major: parse_major(major)?, minor: Some(minor.parse().ok()?) });
    }

    // The last two characters are the minor version and the stepping.
    let (major, last_two) = version.split_at_checked(version.len().checked_sub(2)?)?;
    let (minor, stepping) = last_two.split_at_checked(1)?;
    Some(Processor::Chip {
        major: parse_major(major)?,
        minor: minor.parse().ok()?,
        stepping: u8::from_str_radix(stepping, 16).ok()?,
    })
}

/// Parses a processor's major version, and rejects a number that cannot be one.
fn parse_major(digits: &str) -> Option<u8> {
    digits.parse().ok().filter(|major| (6..30).contains(major))
}

impl fmt::Display for GfxTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.processor.fmt(f)?;
        for (feature, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(is_on) = setting {
                let sign = if is_on { '+' } else { '-' };
                write!(f, ":{feature}{sign}")?;
            }
        }
        Ok(())
    }
}

impl FromStr for GfxTarget {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut fields = text.split(':');
        let processor: Processor = fields.next().unwrap_or_default().parse()?;

        let mut gfx = Self::from(processor);
        for feature in fields {
            let setting = match feature {
                "sramecc+" | "sramecc-" => &mut gfx.sramecc,
                "xnack+" | "xnack-" => &mut gfx.xnack,
                _ => {
                    let problem = format!("`{text}`: the features are xnack and sramecc, each with + or -");
                    return Err(ParseError::new(problem));
                }
            };
            if setting.is_some() {
                return Err(ParseError::new(format!("`{text}` names a feature twice")));
            }
            *setting = Some(feature.ends_with('+'));
        }
        Ok(gfx)
    }
}

crate::serde_as_text!(Processor);
crate::serde_as_text!(GfxTarget);

#[cfg(test)]
mod tests {
    use super::*;

    fn gfx(text: &str) -> GfxTarget {
        text.parse().unwrap()
    }

    #[test]
    fn code_runs_on_its_own_chip_or_family_with_matching_features() {
        for (code, request, serves, may_serve) in [
            ("gfx90a", "gfx90a:xnack+", true, true),
            ("gfx90a:xnack-", "gfx90a", false, true),
            ("gfx90a:xnack-", "gfx90a:sramecc+:xnack+", false, false),
            ("gfx1030", "gfx1031", false, false),
            ("gfx10-3-generic", "gfx1031", true, true),
            ("gfx1100", "gfx11-generic", false, false),
            ("gfx9-generic", "gfx90a", false, false),
            ("amdgcnspirv", "gfx942", true, true),
        ] {
            let code = gfx(code);
            let request = gfx(request);
            assert_eq!(
                (code.serves(request), code.may_serve(request)),
                (serves, may_serve),
                "{code} {request}"
            );
        }
    }

    #[test]
    fn prints_features_in_clang_order_and_rejects_invalid_targets() {
        assert_eq!(gfx("gfx942:xnack-:sramecc+").to_string(), "gfx942:sramecc+:xnack-");
        for bad in [
            "gfx",
            "gfx90",
            "gfx090a",
            "gfx+90a",
            "gfx90a:xnack",
            "gfx90a:xnack+:xnack-",
            "gfx-generic",
            "gfx9é",
        ] {
            assert!(bad.parse::<GfxTarget>().is_err(), "{bad}");
        }
    }
}
