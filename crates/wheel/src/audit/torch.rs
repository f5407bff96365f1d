//! Whether a torch has the libraries and symbols that an extension needs.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
};

use anyhow::{Context, Result, bail};
use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, Os};

use super::{Findings, runtime, some_of};
use crate::{
    Binary, Inspection,
    format::{Format, read_head},
    inspection::unreadable,
    known,
    linking::symbol_hash,
    providers::{Need, Provider},
};

/// The torch that a wheel is to run with.
pub struct TargetTorch {
    pub version: String,
    pub(super) libraries: Vec<Binary>,
}

impl TargetTorch {
    /// `site_dir` holds the `torch` package.
    pub fn installed(site_dir: &Utf8Path, version: &str) -> Result<Self> {
        let (dir, mut libraries) = (site_dir.join("torch/lib"), Vec::new());
        for entry in dir.read_dir_utf8().into_iter().flatten() {
            let path = entry?.into_path();
            if let Some(name) = path.file_name().filter(|name| is_judged(name) && path.is_file()) {
                libraries.extend(outline(name, &path).map_err(|error| unreadable(&path, error))?);
            }
        }
        Ok(Self { version: version.to_owned(), libraries })
    }

    /// For a torch that this machine cannot install.
    pub fn in_wheel(path: &Utf8Path) -> Result<Self> {
        let Inspection { version, mut binaries, .. } = crate::inspect(path)?;
        binaries.retain(|binary| binary.path.starts_with("torch/lib/") && is_judged(binary.file_name()));
        if binaries.is_empty() {
            bail!(Failure::new(
                Cause::BadInput,
                format!("{path} holds none of torch's libraries"),
                "Give a wheel of torch."
            ));
        }
        Ok(Self { version: version.context("it has no version")?, libraries: binaries })
    }

    pub fn os(&self) -> Option<Os> {
        self.libraries.first()?.os()
    }

    /// As [`Inspection::machine`] spells it.
    pub fn machine(&self) -> Option<String> {
        self.libraries.first()?.machine()
    }

    pub(super) fn judge(&self, wheel: &Inspection, needs: &[Need], findings: &mut Findings) {
        let version = &self.version;
        let remedy = format!(
            "Build it against this torch with `--torch {version}`, or pin it to its own with `repair --pin-torch`."
        );
        let has = |name| self.libraries.iter().any(|it| it.file_name().eq_ignore_ascii_case(name));
        let from_torch = needs
            .iter()
            .filter(|it| matches!(it.provider, Provider::Torch) && known::is_torch_library(it.name));
        let absent: BTreeSet<_> =
            from_torch.map(|need| known::file_name(need.name)).filter(|name| !has(name)).collect();
        if !absent.is_empty() {
            return findings.fail(
                Cause::TorchAbi,
                format!("torch {version} has no {}", some_of(absent, ", ")),
                remedy,
            );
        }
        runtime::judge(version, &self.libraries, needs, findings);
        // An extension may itself define names in torch's namespaces.
        let defined: HashSet<_> =
            self.libraries.iter().chain(&wheel.binaries).flat_map(|it| &it.linking.exports).collect();
        for binary in wheel.native_binaries().into_iter().filter(|binary| binary.links_torch()) {
            let imports = binary.linking.torch_imports.iter();
            let lacking: Vec<_> =
                imports.filter(|symbol| !defined.contains(&symbol_hash(symbol.as_bytes()))).collect();
            if !lacking.is_empty() {
                let message = format!(
                    "{} needs symbols that torch {version} lacks:\n  {}",
                    binary.path,
                    some_of(lacking, "\n  ")
                );
                findings.fail(Cause::TorchAbi, message, &remedy);
            }
        }
    }
}

fn is_judged(name: &str) -> bool {
    known::is_torch_library(name) || known::runtime_of(name).is_some()
}

pub(super) fn outline(name: &str, path: &Utf8Path) -> Result<Option<Binary>> {
    let mut file = File::open(path)?;
    let Some(format) = Format::of(name, &read_head(&mut file)?) else { return Ok(None) };
    Ok(Binary::outline(name, format, &file)?.map(|(binary, _)| binary))
}
