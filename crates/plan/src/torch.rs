//! Which torch a project compiles against: the user's, or a private one.

use std::str::FromStr;

use gpuwheel_host::{Shelf, Stocked, project::vendor_of_switch, python::Python, torch::Torch};
use gpuwheel_model::{
    AcceleratorRequest, Cause, Failure, Os, Sibling, Target as Gpu, Vendor, Version, built_in, fingerprint,
    launcher::Rewrite, text,
};
use pep440_rs::VersionSpecifiers;
use serde::Deserialize;

use crate::{Need, Product, TorchIndex, draft::Draft, lock::Target};

/// The user's torch, where the build is to use it.
fn installed<'a>(draft: &Draft, python: &'a Python) -> Option<&'a Torch> {
    let wants_private =
        draft.config.torch.is_some() || draft.config.torch_index.is_some() || sibling(draft).is_some();
    python.torch.as_ref().filter(|_| draft.uses_torch() && !wants_private)
}

fn sibling<'a>(draft: &Draft<'a>) -> Option<&'a Sibling> {
    draft.siblings.iter().find(|it| it.name == "torch")
}

/// The vendor of the project's torch, where that is settled before the accelerator is.
pub(crate) fn known_vendor(draft: &Draft, python: &Python) -> Option<Vendor> {
    let named = || {
        named_backend(draft)
            .filter(|_| draft.uses_torch())
            .and_then(|backend| build_of(&backend))
            .map(|(vendor, _)| vendor)
    };
    installed(draft, python).map(|torch| torch.vendor).or_else(named)
}

/// `backend_for` is told the CUDA version of the default index's Linux build, and names the
/// right build as uv's `--torch-backend` does.
pub(crate) fn choose(
    draft: &mut Draft,
    python: &Python,
    backend_for: impl Fn(Version) -> String,
) -> Option<Torch> {
    if !draft.uses_torch() {
        return None;
    }
    let declared = declared_range(draft);
    if let Some(torch) = installed(draft, python) {
        if pep440_rs::Version::from_str(&torch.version).is_ok_and(|version| !declared.contains(&version)) {
            let name = &draft.project.name;
            draft.warnings.push(format!(
                "{name} asks for torch{declared} but {} is installed; --torch chooses another",
                torch.version
            ));
        }
        draft.came_from("torch", format!("installed in {}", torch.site_dir));
        return Some(torch.clone());
    }

    let range = draft.config.torch.as_ref().map_or(declared, |it| it.value.clone());
    let default_cuda = default_index_cuda(&range);
    // Only the default index's Linux build has CUDA, on aarch64 from CUDA 13 on. It has none for Windows on arm64.
    let default_build = match draft.os() {
        Os::Linux if python.machine == "aarch64" && default_cuda.major < 13 => Some((Vendor::Cpu, None)),
        Os::Linux => Some((Vendor::Cuda, Some(default_cuda))),
        Os::Windows if python.machine == "aarch64" => None,
        _ => Some((Vendor::Cpu, None)),
    };
    let backend = named_backend(draft).unwrap_or_else(|| backend_for(default_cuda));
    let pins = draft.lock.and_then(|lock| lock.parts.get(Target::TORCH));
    let index = match &draft.config.torch_index {
        Some(url) => TorchIndex::Url(url.value.clone()),
        None if pins.is_some() => {
            pins.and_then(|it| it.index.clone()).map_or(TorchIndex::Default, TorchIndex::Backend)
        }
        None if build_of(&backend) == default_build => TorchIndex::Default,
        None => TorchIndex::Backend(backend.clone()),
    };
    let mut requirement = format!("torch{range}");
    let source = match &index {
        TorchIndex::Default => {
            // The default index's files have no local version.
            requirement = requirement.replace(&format!("+{backend}"), "");
            "the default index".to_owned()
        }
        TorchIndex::Backend(backend) => format!("PyTorch's {backend} index"),
        TorchIndex::Url(url) => url.clone(),
    };
    let why = draft.config.torch.as_ref().map(|it| &it.origin).or(draft
        .config
        .torch_index
        .as_ref()
        .map(|it| &it.origin));
    draft.came_from(
        "torch",
        format!("private, from {source}; {}", why.map_or("none is installed", String::as_str)),
    );

    // Pins alone decide what a locked torch is, however it was asked for.
    let name = match draft.lock {
        Some(_) => format!("torch-{}", python.abi),
        None => {
            entry_name(draft, &format!("torch-{}", fingerprint(&(&requirement, &index, &python.abi))), &index)
        }
    };
    let dir = draft.cache.entry(Shelf::Packages, &name);
    let need = Need::from_pypi(format!("{requirement} from {source}"), dir, vec![requirement])
        .pinned_as(Target::TORCH, draft.lock);
    let (need, index) = match sibling(draft) {
        Some(own) => {
            draft.came_from("torch", own.path.as_str());
            let dir = draft
                .cache
                .entry(Shelf::Packages, &format!("torch-{}", fingerprint(&(&own.sha256, &python.abi))));
            (Need::from_pypi(own.path.as_str(), dir, vec![own.requirement(&[])]), TorchIndex::Default)
        }
        None => (need, index),
    };
    let dir = need.dir.clone();
    if let Some(Stocked::Torch(torch)) = draft.require(need.yielding(Product::Torch { index })) {
        return Some(torch.clone());
    }
    let (vendor, version) = build_of(&backend).unwrap_or_default();
    let (cuda, sdk) = if vendor == Vendor::Cuda { (version, None) } else { (None, version) };
    Some(Torch { version: range.to_string(), site_dir: dir, vendor, cuda, sdk, ..Torch::default() })
}

/// A private torch lasts only as long as the index that it came from is the one to use.
fn entry_name(draft: &Draft, stem: &str, index: &TorchIndex) -> String {
    let name = match index {
        TorchIndex::Default => format!("{stem}{}", draft.host.indexes.suffix("torch-")),
        TorchIndex::Backend(_) => stem.to_owned(),
        TorchIndex::Url(_) => format!("{stem}-named"),
    };
    // An offline machine often has no index settings.
    let stock = &draft.host.provisioned;
    match stock.keys().find(|it| it.starts_with(stem)) {
        Some(other) if draft.config.offline && !stock.contains_key(&name) => other.clone(),
        _ => name,
    }
}

pub(crate) fn check_vendor(draft: &Draft, torch: Option<&Torch>, vendor: Vendor) -> Result<(), Failure> {
    let Some(torch) = torch.filter(|torch| torch.vendor != vendor) else { return Ok(()) };
    let article = if vendor == Vendor::Xpu { "an" } else { "a" };
    let mut message = format!(
        "this is {article} {vendor} build, but torch {} is built for {} only",
        torch.version, torch.vendor
    );
    if draft.os() == Os::Windows && torch.vendor == Vendor::Cpu {
        message += "; on Windows, `pip install torch` gives a CPU-only build";
    }
    let own = AcceleratorRequest { vendor: Some(torch.vendor), version: None };
    let remedy = format!(
        "Install {article} {vendor} build of torch, let `--torch latest` fetch a private one, or use `--accelerator {own}`."
    );
    Err(Failure::new(Cause::ToolkitMismatch, message, remedy))
}

/// A `setup.py` with no switch that asks torch would build for this machine, or for no GPU.
pub(crate) fn gpus_to_report(draft: &Draft, targets: &[Gpu]) -> Vec<String> {
    let project = draft.project;
    let has_switch = draft.profile.is_known()
        || project.switch_variables.keys().any(|name| vendor_of_switch(name).is_some());
    let is_needed = draft.uses_torch()
        && project.asks_torch_for_gpus
        && !has_switch
        && draft.config.rewrite != Rewrite::Off;
    let name = |target: &Gpu| match target {
        Gpu::Cuda(request) => Some(format!("sm_{}", request.sm.number)),
        Gpu::Metal => None,
        other => Some(other.to_string()),
    };
    targets.iter().filter(|_| is_needed).filter_map(name).collect()
}

/// The versions that the project's build requirements allow.
fn declared_range(draft: &Draft) -> VersionSpecifiers {
    text::torch_ranges(draft.project.requires.iter().chain(&draft.added_requirements())).flatten().collect()
}

/// The `cu128` of `--torch 2.9.1+cu128` or of `--torch-index .../cu128`.
fn named_backend(draft: &Draft) -> Option<String> {
    let local =
        draft.config.torch.as_ref().and_then(|it| Some(it.value.to_string().split_once('+')?.1.to_owned()));
    let folder = draft
        .config
        .torch_index
        .as_ref()
        .and_then(|it| Some(it.value.trim_end_matches('/').rsplit('/').next()?.to_owned()));
    [local, folder].into_iter().flatten().find(|name| build_of(name).is_some())
}

fn build_of(backend: &str) -> Option<(Vendor, Option<Version>)> {
    let request: AcceleratorRequest = backend.parse().ok()?;
    Some((request.vendor?, request.version))
}

/// The CUDA version of the newest release in `range` on the default index.
fn default_index_cuda(range: &VersionSpecifiers) -> Version {
    #[derive(Deserialize)]
    struct Table {
        release: Vec<Release>,
    }
    #[derive(Deserialize)]
    struct Release {
        from: Version,
        cuda: Version,
    }
    let releases = built_in::<Table>(include_str!("../data/torch.toml")).release;
    let newest = &releases[releases.len() - 1];
    let named = range.iter().filter_map(|specifier| Version::find_in(&specifier.version().to_string())).max();
    let allows = |series: &Version| {
        let mut patches =
            (0..3).map(|patch| pep440_rs::Version::new([series.major, series.minor, patch].map(u64::from)));
        patches.any(|version| range.contains(&version))
    };
    // An exact pin with a local part matches no plain version, but names its series.
    let series = (0..=newest.from.minor)
        .rev()
        .map(|minor| Version::new(newest.from.major, minor))
        .find(allows)
        .or(named);
    series.and_then(|series| releases.iter().rfind(|release| release.from <= series)).unwrap_or(newest).cuda
}
