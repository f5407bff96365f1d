//! The value of `--arch`.

use std::str::FromStr;

use crate::{
    Target, Vendor,
    cuda::{self, ArchRequest},
    gpu_names,
    rocm::Gfx,
    text, xpu,
};

/// Quotes survive cmd's `set` and Docker's `--env-file`, and people paste lists with their brackets.
const IGNORED: [char; 10] = ['"', '\'', '“', '”', '‘', '’', '[', ']', '(', ')'];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArchList {
    /// In order, and all of one vendor.
    pub targets: Vec<Target>,
    /// `native`: the visible GPUs.
    pub native: bool,
    /// `native+PTX`.
    pub native_ptx: bool,
}

impl ArchList {
    /// The vendor that the list implies; `native` alone implies none.
    pub fn vendor(&self) -> Option<Vendor> {
        self.targets.first().map(|target| target.vendor())
    }

    /// Sorts, and makes one target of those for the same GPU.
    pub fn merge(mut targets: Vec<Target>) -> Vec<Target> {
        let requests = targets.extract_if(.., |it| it.cuda().is_some()).filter_map(Target::cuda).collect();
        targets.extend(ArchRequest::merge(requests).into_iter().map(Target::Cuda));
        targets.sort();
        targets.dedup();
        targets
    }

    /// Adds the entry that `words` begin with, and returns how many of them it takes.
    fn add(&mut self, words: &[&str]) -> Result<usize, String> {
        // `+PTX` ends an entry.
        let mut names = Vec::new();
        for word in words {
            let (name, ptx) = cuda::split_ptx(word);
            names.push(name);
            if ptx {
                break;
            }
        }
        let named = gpu_names::read(&names);
        let length = named.map_or(1, |(_, length)| length);
        let (word, ptx) = (words[length - 1], cuda::split_ptx(words[length - 1]).1);
        match named {
            Some((targets, _)) => self.targets.extend(targets),
            None if names[0] == "native" => {
                self.native = true;
                self.native_ptx |= ptx;
                return Ok(1);
            }
            None => self.targets.push(spelt_out(names[0]).map_err(|problem| unknown(problem, &names))?),
        }
        match self.targets.last_mut() {
            Some(Target::Cuda(request)) => request.ptx |= ptx,
            _ if ptx => return Err(format!("`{word}`: only CUDA has PTX")),
            _ => {}
        }
        Ok(length)
    }
}

fn spelt_out(name: &str) -> Result<Target, String> {
    if name.starts_with("gfx") || name.starts_with("amdgcn") {
        let gfx: Gfx = name.parse()?;
        return match gfx.foreign_feature() {
            Some(feature) => Err(format!("`{name}`: {} has no {feature}", gfx.processor)),
            None => Ok(Target::Rocm(gfx)),
        };
    }
    name.parse().map(Target::Xpu).or_else(|_| name.parse().map(Target::Cuda))
}

/// A name of several words gets no guess, since a GPU with a similar name is often of another generation.
fn unknown(problem: String, words: &[&str]) -> String {
    let first = words[0];
    if words.len() > 1 && first.chars().all(char::is_alphabetic) {
        return format!(
            "`{}` is not a known GPU; give its architecture, such as the 8.9 that `nvidia-smi --query-gpu=compute_cap --format=csv` prints",
            words.join(" ")
        );
    }
    problem + &text::did_you_mean(first, gpu_names::known().chain(xpu::devices()).chain(["native", "spir64"]))
}

impl FromStr for ArchList {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let plain = given.to_lowercase().replace(IGNORED, " ").replace(" +", "+");
        let mut list = Self::default();
        for entry in plain.split([';', ',', '\n']) {
            let words: Vec<_> = entry.split_whitespace().collect();
            let mut done = 0;
            while done < words.len() {
                done += list.add(&words[done..])?;
            }
        }
        list.targets = Self::merge(list.targets);
        match list.targets[..] {
            [first, .., last] if first.vendor() != last.vendor() => Err(format!(
                "`{last}` is a {} target, and one wheel cannot mix it with {}'s",
                last.vendor(),
                first.vendor()
            )),
            [] if !list.native => Err("the list of architectures is empty".to_owned()),
            _ => Ok(list),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codes(list: &str) -> String {
        text::join(Target::all_code(&list.parse::<ArchList>().unwrap().targets), " ")
    }

    #[test]
    fn reads_every_spelling() {
        for list in [
            "8.0;9.0+PTX",
            "90+ptx, 80",
            "SM_80 sm90 compute_90",
            "A100;H100+PTX;",
            "9.0 +PTX 80-real",
            "80;90;90-virtual",
        ] {
            assert_eq!(codes(list), "sm_80 sm_90 compute_90", "{list}");
        }
        assert_eq!(codes("RTX 4090, Ampere 9.0A 10.0f"), "sm_80 sm_86 sm_89 sm_90a sm_100f");
        assert_eq!(
            codes("MI300X;RX 7900 GFX90A:XNACK-, gfx11-generic mi300a"),
            "gfx90a:xnack- gfx942 gfx1100 gfx11-generic"
        );
        assert_eq!(codes("Max 1550, B580 intel_gpu_mtl_h SPIR64"), "spir64 bmg mtl-h pvc");
    }

    #[test]
    fn reads_names_as_tools_print_them_and_as_people_type_them() {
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
            names.split('|').for_each(|name| assert_eq!(codes(name), expected, "{name}"));
        }
        for ambiguous in ["RTX 6000", "NVIDIA", "RTX 7090", "A100-banana"] {
            assert!(
                ambiguous.parse::<ArchList>().is_err_and(|it| !it.contains("did you mean")),
                "{ambiguous}"
            );
        }
    }

    #[test]
    fn every_product_has_a_name_of_its_own() {
        for (name, target) in Target::products() {
            assert_eq!(name.parse::<ArchList>().map(|it| it.targets), Ok(vec![target]), "{name}");
        }
    }

    #[test]
    fn refuses_what_is_no_architecture() {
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
        for near in ["h10", "mi300y", "pvx"] {
            assert!(near.parse::<ArchList>().unwrap_err().contains("did you mean"), "{near}");
        }
    }

    #[test]
    fn whatever_it_accepts_prints_and_reads_back_the_same() {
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
            let given: String = (0..random.usize(1..6)).map(|_| random.choice(pieces).unwrap()).collect();
            if let Ok(list) = given.parse::<ArchList>() {
                assert_eq!(text::join(&list.targets, ";").parse(), Ok(list), "{given}");
                accepted += 1;
            }
        }
        assert!(accepted > 500);
    }
}
