//! What a build's wheel must pass before it reaches `--out`.

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, Os, Vendor, cuda::PtxLimit};
use gpuwheel_plan::Plan;
use gpuwheel_wheel::{Coverage, Inspection, Standard, TargetTorch, Wanted, Wheel};

use super::{
    attempt::Built,
    diagnosis, loading,
    verify::{self, coverage, device_code},
};
use crate::session::{Session, excluded};

pub(super) struct Checked {
    pub(super) inspection: Inspection,
    /// Why its device code passes.
    pub(super) verdict: String,
    pub(super) coverage: Vec<Coverage>,
}

pub(super) fn run(session: &Session, plan: &Plan, built: &Built, wheel: &Utf8Path) -> Result<Checked> {
    let inspection = gpuwheel_wheel::inspect(wheel)?;
    session.provisioner().check_ranges(&session.project.name, &inspection.requires)?;
    check_for_secrets(session, wheel)?;
    let ptx_limit = gpuwheel_plan::ptx_limit(&session.host.cuda).filter(|_| plan.target.is_none());
    let (verdict, coverage) = check_device_code(session, plan, built, &inspection, ptx_limit.as_ref())?;

    let torch = plan.torch.as_ref().filter(|_| inspection.links_torch());
    let torch = torch.map(|it| TargetTorch::installed(&it.site_dir, &it.version)).transpose()?;
    let (options, exclude) = (&session.config.publishing, &excluded(&session.config, &session.project.name));
    let audit = |has_loaded| {
        let standard = Standard { exclude, max_size: options.max_size, torch: torch.as_ref(), has_loaded };
        let mut findings = gpuwheel_wheel::audit(&inspection, &standard);
        if !options.repair {
            // Such a wheel is for this machine, where loading it shows whether these do harm.
            let is_about_others = |cause| {
                [Cause::MissingLibrary, Cause::BadSearchPath].contains(&cause)
                    || cause == Cause::WrongTag && Os::THIS != Os::Macos
            };
            let harmless = findings.problems.extract_if(.., |problem| is_about_others(problem.cause));
            findings.warnings = harmless
                .filter(|it| it.cause != Cause::MissingLibrary)
                .map(|it| format!("{it}; --repair mends that"))
                .collect();
        }
        findings
    };
    // Reading names a fault better than the loader does, so what is certain from reading comes first.
    let mut findings = audit(true);
    if findings.problems.is_empty() && !loading::check(session, plan, &built.environment, wheel, &inspection)?
    {
        findings = audit(false);
    }
    findings.warnings.extend(coverage::gaps(&coverage));
    verify::conclude(findings, session.console)?;
    Ok(Checked { inspection, verdict, coverage })
}

/// Projects write their build's flags or environment into files such as `_build_info.py`.
fn check_for_secrets(session: &Session, path: &Utf8Path) -> Result<()> {
    let (secrets, wheel) = (session.log.secrets().unguessable(), Wheel::open(path)?);
    let values: Vec<_> = secrets.keys().map(String::as_str).collect();
    if let Some((file, value)) = wheel.find_any(&values)? {
        bail!(Failure::new(
            Cause::LeakedSecret,
            format!("{file} in the wheel holds the secret from {}", secrets[value]),
            "Keep it out of the project's files and macros, or unset it for the build. If the value is meant to be public, give it under a name that does not suggest a secret.",
        ));
    }
    Ok(())
}

fn check_device_code(
    session: &Session,
    plan: &Plan,
    built: &Built,
    inspection: &Inspection,
    ptx_limit: Option<&PtxLimit>,
) -> Result<(String, Vec<Coverage>)> {
    let vendor = plan.accelerator.kind;
    if vendor == Vendor::Cpu {
        return Ok(("built for the CPU".to_owned(), Vec::new()));
    }
    let mut gpus = plan.targets.clone();
    let mut wanted = Wanted { vendor: Some(vendor), targets: &plan.targets, ptx_limit };
    if plan.view.launcher.cuda.as_ref().is_some_and(|it| it.requests_are_defaults) {
        // Nobody asked for these GPUs, so a project's own list may leave some out and add others.
        wanted.targets = &[];
        gpus.extend(inspection.compiled_for());
    }
    let expectation =
        device_code::expectation(plan.no_kernels, session.project.sources.has_kernels_for(vendor));
    let verdict = match device_code::judge(inspection, wanted, expectation) {
        Err(failure) if inspection.archs.is_empty() => {
            bail!(diagnosis::quiet_cpu_build(
                failure,
                &mut built.output.borrow_mut(),
                &session.project,
                plan
            )?)
        }
        verdict => verdict?,
    };
    // Shaders may be shipped as source, and their compiler does not pass through the launcher.
    let has_compiled_code = inspection.archs.iter().any(|arch| arch.vendor() != Vendor::Metal);
    if has_compiled_code && !plan.no_kernels && built.status.finished == 0 && !built.status.saw_outsiders {
        let message =
            "nothing was compiled, so the wheel's binaries were downloaded or left from another build";
        let remedy =
            "Pass the project's switch for a source build with --env, or remove its old build products.";
        bail!(Failure::new(Cause::StaleBuild, message, remedy));
    }
    let coverage = gpuwheel_wheel::coverage(inspection, Wanted { targets: &gpus, ..wanted }, |unit| {
        built.kernels.sources_of(unit)
    });
    Ok((verdict, coverage))
}
