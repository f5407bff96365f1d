//! `verify`: every check of a wheel, with none of its code run.

pub(super) mod coverage;
pub(super) mod device_code;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_host::{Variables, cuda::CudaFacts};
use gpuwheel_model::{Cause, Failure, Os, Target, cuda::PtxLimit};
use gpuwheel_plan::{Profile, config::Config};
use gpuwheel_wheel::{Findings, Inspection, Sbom, Standard, TargetTorch, Wanted, Wheel};
use serde_json::json;

use crate::{
    cli::{VerifyOptions, flags},
    output::Console,
    session::{Session, config_for_wheel, excluded},
};

pub(super) fn run(
    wheel: &Utf8Path,
    torch_wheel: Option<&Utf8Path>,
    options: &VerifyOptions,
    console: &Console,
) -> Result<()> {
    let flags = flags(options);
    // A mistake in the options is found before a large wheel is read.
    config_for_wheel(&flags, None)?;
    let inspection = gpuwheel_wheel::inspect_with_hashes(wheel)?;
    let config = config_for_wheel(&flags, inspection.name.as_deref())?;
    config.warnings.iter().for_each(|warning| console.warn(warning));
    let (targets, ptx_limit) = wanted_gpus(&config)?;
    let wanted = Wanted {
        vendor: targets.first().map(|it| it.vendor()),
        targets: &targets,
        ptx_limit: ptx_limit.as_ref(),
    };
    let profile = Profile::of(inspection.name.as_deref().unwrap_or_default());
    let expectation =
        device_code::expectation(config.no_kernels || profile.no_kernels, profile.has_kernels());
    let verdict = device_code::judge(&inspection, wanted, expectation);
    // With no GPU named, the wheel is held to those that it has code for.
    let gpus = if targets.is_empty() { inspection.compiled_for() } else { targets.clone() };
    let coverage =
        gpuwheel_wheel::coverage(&inspection, Wanted { targets: &gpus, ..wanted }, |_| BTreeSet::new());
    console.tally.borrow_mut()["coverage"] = json!(coverage);

    let torch = match torch_wheel {
        _ if !inspection.is_torch_extension() => None,
        Some(path) => Some(torch_in(path, &inspection)?),
        None => target_torch(&mut Session::with(config.clone(), None, console)?, wheel, &inspection)?,
    };
    let exclude = &excluded(&config, inspection.name.as_deref().unwrap_or_default());
    let mut findings = gpuwheel_wheel::audit(
        &inspection,
        &Standard { exclude, max_size: config.publishing.max_size, torch: torch.as_ref(), has_loaded: false },
    );
    findings.problems.splice(..0, verdict.clone().err());
    // Both checks find device code that was never linked.
    let mut seen = BTreeSet::new();
    findings.problems.retain(|problem| seen.insert(problem.message.clone()));
    for gap in coverage::gaps(&coverage) {
        if targets.is_empty() { console.note("coverage", &gap) } else { findings.warnings.push(gap) }
    }
    let warnings = findings.warnings.clone();
    conclude(findings, console)?;
    let (verdict, torch) = (verdict?, torch.map(|it| it.version));
    let symbols =
        torch.as_ref().map(|version| format!("; torch {version} has its symbols")).unwrap_or_default();
    console.result(
        json!({ "path": wheel, "archs": inspection.archs, "coverage": coverage, "verdict": verdict, "torch": torch, "problems": [], "warnings": warnings }),
        &format!("{wheel}: {verdict}{symbols}\n"),
    );
    Ok(())
}

/// Shows every finding, and fails with the first problem.
pub(super) fn conclude(findings: Findings, console: &Console) -> Result<(), Failure> {
    findings.warnings.iter().for_each(|warning| console.warn(warning));
    super::refuse_for(findings.problems, console)
}

/// With what this machine's driver makes of PTX, since one of them may be here.
fn wanted_gpus(config: &Config) -> Result<(Vec<Target>, Option<PtxLimit>)> {
    let Some(list) = &config.arch else { return Ok((Vec::new(), None)) };
    let variables = Variables::of_process();
    let visible = list.value.native.then(|| gpuwheel_host::visible_gpus(&variables));
    let targets = gpuwheel_plan::targets_of(list, &visible.unwrap_or_default())?;
    Ok((targets, gpuwheel_plan::ptx_limit(&CudaFacts::of_driver(&variables))))
}

fn torch_in(path: &Utf8Path, wheel: &Inspection) -> Result<TargetTorch> {
    let torch = TargetTorch::in_wheel(path)?;
    if torch.os() != wheel.os() || wheel.os() != Some(Os::Macos) && torch.machine() != wheel.machine() {
        bail!(Failure::new(
            Cause::BadUsage,
            format!("{path} is for another system or processor than the wheel"),
            "Give the torch for its system."
        ));
    }
    Ok(torch)
}

pub(super) fn is_for_another_processor(wheel: &Inspection) -> bool {
    wheel.os() == Some(Os::Linux) && wheel.machine().is_some_and(|it| it != std::env::consts::ARCH)
}

/// Warns when there is none.
pub(super) fn target_torch(
    session: &mut Session,
    wheel: &Utf8Path,
    inspection: &Inspection,
) -> Result<Option<TargetTorch>> {
    let sbom = inspection.name.as_ref().map(|_| Sbom::of(&Wheel::open(wheel)?)).transpose()?.flatten();
    // This machine's torch says nothing of the one for another processor.
    let is_foreign = is_for_another_processor(inspection);
    let torch = match is_foreign {
        true => None,
        false => session.torch_for(inspection, sbom.as_ref().and_then(|it| it.version_of("torch")))?,
    };
    if torch.is_none() {
        let option = if inspection.os() == Some(Os::THIS) && !is_foreign {
            "--torch"
        } else {
            "`verify --torch-wheel`"
        };
        session.console.warn(&format!(
            "torch's symbols are not checked, as no torch that fits is at hand; name one with {option}"
        ));
    }
    torch.map(|it| TargetTorch::installed(&it.site_dir, &it.version)).transpose()
}
