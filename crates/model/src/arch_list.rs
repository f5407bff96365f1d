//! Parses the value of `--arch`: a list of GPU architectures or product names, such as `8.0;H100+PTX`.

use std::str::FromStr;

use crate::{
    ParseError, Target, Vendor,
    cuda::{self, ArchRequest},
    gpu_names,
    rocm::GfxTarget,
    text, xpu,
};

/// Characters that are read as spaces. cmd's `set` and Docker's `--env-file` keep the quotes around a
/// value, and people paste lists together with their brackets.
const IGNORED_CHARS: [char; 10] = ['"', '\'', '“', '”', '‘', '’', '[', ']', '(', ')'];

/// The GPUs that the user asks to build for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArchList {
    /// The targets that were named. They are sorted, and all belong to one vendor.
    pub targets: Vec<Target>,
    /// Whether the list has `native`, which stands for the GPUs that are visible on this machine.
    pub native: bool,
    /// Whether the list has `native+PTX`, which also asks for PTX.
    pub native_ptx: bool,
}

impl ArchList {
    /// Returns the vendor of the targets. A list of only `native` has none.
    pub fn vendor(&self) -> Option<Vendor> {
        self.targets.first().map(|target| target.vendor())
    }

    /// Sorts `targets`, and combines those for the same architecture into one.
    pub fn merge(mut targets: Vec<Target>) -> Vec<Target> {
        let cuda_requests = targets.iter().filter_map(|target| target.cuda()).collect();
        targets.retain(|target| target.cuda().is_none());
        targets.extend(ArchRequest::merge(cuda_requests).into_iter().map(Target::Cuda));

        targets.sort();
        targets.dedup();
        targets
    }

    /// Adds the entry that `words` begin with, and returns how many words it consists of.
    ///
    /// Spaces separate entries, but a product name such as `RTX 4090` has spaces too.
    fn add_leading_entry(&mut self, words: &[&str]) -> Result<usize, ParseError> {
        let name_words = words_up_to_ptx_suffix(words);
        let named_gpu = gpu_names::parse_leading_name(&name_words);
        let word_count = named_gpu.as_ref().map_or(1, |gpu| gpu.word_count);
        let last_word = words[word_count - 1];
        let (_, wants_ptx) = cuda::strip_ptx_suffix(last_word);

        if let Some(gpu) = named_gpu {
            self.targets.extend(gpu.targets);
        } else if name_words[0] == "native" {
            self.native = true;
            self.native_ptx |= wants_ptx;
            return Ok(1);
        } else {
            let target = parse_architecture(name_words[0]).map_err(|error| add_hint(error, &name_words))?;
            self.targets.push(target);
        }

        if wants_ptx {
            let Some(Target::Cuda(request)) = self.targets.last_mut() else {
                return Err(ParseError::new(format!("`{last_word}`: only CUDA has PTX")));
            };
            request.ptx = true;
        }
        Ok(word_count)
    }
}

/// Returns the words that can belong to the first entry. A `+ptx` suffix ends an entry, and is removed.
fn words_up_to_ptx_suffix<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let mut name_words = Vec::new();
    for word in words {
        let (name, has_ptx_suffix) = cuda::strip_ptx_suffix(word);
        name_words.push(name);
        if has_ptx_suffix {
            break;
        }
    }
    name_words
}

/// Parses an architecture as a compiler spells it, such as `8.6`, `gfx90a` or `pvc`.
fn parse_architecture(name: &str) -> Result<Target, ParseError> {
    if name.starts_with("gfx") || name.starts_with("amdgcn") {
        let gfx: GfxTarget = name.parse()?;
        if let Some(feature) = gfx.unsupported_feature() {
            return Err(ParseError::new(format!("`{name}`: {} has no {feature}", gfx.processor)));
        }
        return Ok(Target::Rocm(gfx));
    }
    if let Ok(image) = name.parse() {
        return Ok(Target::Xpu(image));
    }
    name.parse().map(Target::Cuda)
}

/// Makes the error for an unknown entry that begins with `words` more helpful.
fn add_hint(error: ParseError, words: &[&str]) -> ParseError {
    let first_word = words[0];
    // A product name gets no suggestion, because a GPU with a similar name is often of another generation.
    let looks_like_product_name = words.len() > 1 && first_word.chars().all(char::is_alphabetic);
    if looks_like_product_name {
        return ParseError::new(format!(
            "`{}` is not a known GPU; give its architecture, such as the 8.9 that `nvidia-smi --query-gpu=compute_cap --format=csv` prints",
            words.join(" ")
        ));
    }

    let known_names = gpu_names::known_models().chain(xpu::devices()).chain(["native", "spir64"]);
    ParseError::new(format!("{error}{}", text::did_you_mean(first_word, known_names)))
}

impl FromStr for ArchList {
    type Err = ParseError;

    fn from_str(input: &str) -> Result<Self, ParseError> {
        let normalized = input.to_lowercase().replace(IGNORED_CHARS, " ").replace(" +", "+");

        let mut list = Self::default();
        for section in normalized.split([';', ',', '\n']) {
            let words: Vec<_> = section.split_whitespace().collect();
            let mut position = 0;
            while position < words.len() {
                position += list.add_leading_entry(&words[position..])?;
            }
        }
        list.targets = Self::merge(list.targets);

        // The targets are sorted by vendor, so it is enough to compare the first with the last.
        match list.targets[..] {
            [first, .., last] if first.vendor() != last.vendor() => Err(ParseError::new(format!(
                "`{last}` is a {} target, and one wheel cannot mix it with {}'s",
                last.vendor(),
                first.vendor()
            ))),
            [] if !list.native => Err(ParseError::new("the list of architectures is empty")),
            _ => Ok(list),
        }
    }
}

/// A target is parsed as a list with one entry, so that it accepts the same spellings as `--arch`.
impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.parse::<ArchList>()?.targets[..] {
            [target] => Ok(target),
            _ => Err(ParseError::new(format!("`{text}` is not one target"))),
        }
    }
}

crate::serde_as_text!(Target);

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses `list`, and returns the device code that it asks for.
    fn requested_code(list: &str) -> String {
        text::join(Target::requested_code(&list.parse::<ArchList>().unwrap().targets), " ")
    }

    #[test]
    fn parses_every_spelling_of_an_architecture() {
        for list in [
            "8.0;9.0+PTX",
            "90+ptx, 80",
            "SM_80 sm90 compute_90",
            "A100;H100+PTX;",
            "9.0 +PTX 80-real",
            "80;90;90-virtual",
        ] {
            assert_eq!(requested_code(list), "sm_80 sm_90 compute_90", "{list}");
        }
        assert_eq!(requested_code("RTX 4090, Ampere 9.0A 10.0f"), "sm_80 sm_86 sm_89 sm_90a sm_100f");
        assert_eq!(
            requested_code("MI300X;RX 7900 GFX90A:XNACK-, gfx11-generic mi300a"),
            "gfx90a:xnack- gfx942 gfx1100 gfx11-generic"
        );
        assert_eq!(requested_code("Max 1550, B580 intel_gpu_mtl_h SPIR64"), "spir64 bmg mtl-h pvc");
    }

    #[test]
    fn parses_product_names_as_tools_print_them_and_as_people_type_them() {
        for (expected, names) in [
            ("sm_70", "Tesla V100-SXM2-16GB|Tesla V100S-PCIE-32GB|NVIDIA TITAN V"),
            (
                "sm_75",
                "Tesla T4|nvidia-tesla-t4|Quadro RTX 6000|NVIDIA GeForce GTX 1660 SUPER|2080Ti|GeForce RTX 2080 with Max-Q Design",
            ),
            (
                "sm_80",
                "A100-80GB|NVIDIA A100 80GB PCIe|A100 (80 GB)|NVIDIA A100-SXM4-40GB MIG 1g.5gb|GRID A100-4C",
            ),
            (
                "sm_86",
                "NVIDIA GeForce RTX 3090|NVIDIA RTX A2000 12GB|NVIDIA GeForce RTX 3050 Ti Laptop GPU|NVIDIA\u{a0}A10G",
            ),
            ("sm_87", "Orin (nvgpu)|Jetson AGX Orin|Jetson Orin Nano|Ampere+Tegra"),
            (
                "sm_89",
                "4090|RTX 4070 Ti|rtx4070ti|NVIDIA RTX 6000 Ada Generation|NVIDIA GeForce RTX 4090 D|NVIDIA L40S",
            ),
            ("sm_90", "NVIDIA H100|NVIDIA H100 80GB HBM3|NVIDIA H200 NVL|NVIDIA GH200 480GB|NVIDIA H20-3e"),
            ("sm_120", "RTX 5050|RTX PRO 6000|NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition"),
            ("sm_121", "DGX Spark|NVIDIA GB10"),
            (
                "sm_80 sm_86",
                "\"8.0;8.6\"|'8.0 8.6'|[8.0, 8.6]|['8.0', '8.6']|“8.0;8.6”|NVIDIA A100 NVIDIA A10|A100 86",
            ),
            ("sm_80 sm_90 compute_90", "NVIDIA A100\r\nNVIDIA H100 PCIe+PTX\r\n"),
            ("gfx1100", "AMD Radeon RX 7900 XTX|AMD Radeon PRO W7900"),
            ("gfx942", "AMD Instinct MI300X"),
            ("dg2", "Intel(R) Arc(TM) A770 Graphics"),
            ("pvc", "Intel(R) Data Center GPU Max 1550"),
        ] {
            for name in names.split('|') {
                assert_eq!(requested_code(name), expected, "{name}");
            }
        }
        for ambiguous in ["RTX 6000", "NVIDIA", "RTX 7090", "A100-banana"] {
            assert!(
                ambiguous.parse::<ArchList>().is_err_and(|error| !error.to_string().contains("did you mean")),
                "{ambiguous}"
            );
        }
    }

    #[test]
    fn every_product_name_parses_to_its_own_target() {
        for (name, target) in Target::products() {
            assert_eq!(name.parse::<ArchList>().map(|list| list.targets), Ok(vec![target]), "{name}");
        }
    }

    #[test]
    fn rejects_invalid_lists_and_suggests_fixes_for_typos() {
        for bad in [
            "",
            ";",
            "9",
            "8.10",
            "sm_999",
            "8.0a",
            "9.0f",
            "+PTX",
            "8.0;gfx90a",
            "0.90",
            "9.0+",
            "gfx9",
            "pvc;gfx90a",
            "gfx90a+PTX",
            "gfx1030:xnack+",
        ] {
            assert!(bad.parse::<ArchList>().is_err(), "{bad}");
        }
        for typo in ["h10", "mi300y", "pvx"] {
            assert!(typo.parse::<ArchList>().unwrap_err().to_string().contains("did you mean"), "{typo}");
        }
    }

    #[test]
    fn random_valid_lists_survive_printing_and_parsing() {
        let pieces = [
            "8",
            "9",
            "0",
            "10",
            ".",
            "a",
            "f",
            "sm_",
            "compute_",
            "+PTX",
            ";",
            " ",
            "é",
            "-real",
            "90",
            "h100",
            "gfx",
            "gfx90a",
            ":xnack+",
            ":sramecc-",
            "-generic",
            "pvc",
            "spir64",
        ];
        let mut random = fastrand::Rng::with_seed(2);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let input: String = (0..random.usize(1..6)).map(|_| random.choice(pieces).unwrap()).collect();
            if let Ok(list) = input.parse::<ArchList>() {
                assert_eq!(text::join(&list.targets, ";").parse(), Ok(list), "{input}");
                accepted += 1;
            }
        }
        assert!(accepted > 500);
    }
}
