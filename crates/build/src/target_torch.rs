//! Finds the torch that a finished wheel's symbols are checked against.

use camino::Utf8Path;
use gpuwheel_config::values::TorchVersions;
use gpuwheel_host::{Installed, torch::Torch};
use gpuwheel_model::{Os, Result};
use gpuwheel_wheel::{Inspection, Sbom, TargetTorch, Wheel};

use crate::workspace::Workspace;

/// Warns if no torch fits.
pub(crate) fn find(
    workspace: &mut Workspace,
    path: &Utf8Path,
    wheel: &Inspection,
) -> Result<Option<TargetTorch>> {
    // `path` may be a bare library, which has no name and no bill of materials.
    let sbom = if wheel.name.is_some() { Sbom::read(&Wheel::open(path)?)? } else { None };
    let is_for_this_machine = wheel.os() == Some(Os::CURRENT) && !is_for_another_processor(wheel);

    let torch = if !is_for_this_machine {
        None
    } else if workspace.settings().torch.is_some() {
        fetch_named_torch(workspace, wheel)?
    } else {
        let built_with = sbom.as_ref().and_then(|sbom| sbom.version_of("torch"));
        installed_torch(workspace, wheel).or_else(|| cached_torch(workspace, built_with?)).cloned()
    };
    let Some(torch) = torch else {
        let option = if is_for_this_machine { "--torch" } else { "`verify --torch-wheel`" };
        let warning = format!(
            "torch's symbols are not checked, as no torch that fits is at hand; name one with {option}"
        );
        workspace.context().warn(&warning);
        return Ok(None);
    };
    Ok(Some(TargetTorch::from_site_packages(&torch.site_dir, &torch.version)?))
}

pub(crate) fn is_for_another_processor(wheel: &Inspection) -> bool {
    wheel.os() == Some(Os::Linux) && wheel.machine().is_some_and(|machine| machine != std::env::consts::ARCH)
}

/// The torch that `--torch` names.
fn fetch_named_torch(workspace: &mut Workspace, wheel: &Inspection) -> Result<Option<Torch>> {
    loop {
        let (torch, download) = workspace
            .with_plan_inputs(|inputs| gpuwheel_plan::requested_torch(inputs, wheel.cuda_major()))?;
        let Some(download) = download else { return Ok(torch) };
        // Until now `verify` has only read, so Ctrl-C could simply end it. A download has to be cleaned up.
        workspace.context().cancel.listen_for_signals()?;
        workspace.claim_cache()?;
        workspace.fetch(&download)?;
    }
}

/// The torch in the chosen Python, if the user named that Python or the wheel's requirements allow that torch.
fn installed_torch<'a>(workspace: &'a Workspace, wheel: &Inspection) -> Option<&'a Torch> {
    let torch = workspace.host().python.as_ref()?.torch.as_ref()?;
    if workspace.settings().python.is_some() {
        return Some(torch);
    }
    let range = wheel.requirement_on("torch").and_then(|requirement| requirement.range_text().parse().ok());
    match (range, torch.version.parse()) {
        (Some(TorchVersions(range)), Ok(version)) if !range.contains(&version) => None,
        _ => Some(torch),
    }
}

fn cached_torch<'a>(workspace: &'a Workspace, version: &str) -> Option<&'a Torch> {
    workspace.host().provisioned.values().find_map(|installed| match installed {
        Installed::Torch(torch) if torch.version == version => Some(torch),
        _ => None,
    })
}
