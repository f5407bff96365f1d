//! `verify`, and the same check after a build.

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_host::{Variables, cuda::Driver};
use gpuwheel_model::{Cause, Failure, cuda::ArchRequest, text};
use gpuwheel_plan::{Profile, config::Config};
use gpuwheel_wheel::{Expectation, Inspection, Shortfall, Verdict};
use serde_json::json;

use crate::{output::Console, session::current_dir};

pub(super) fn run(wheel: &Utf8Path, archs: Vec<String>, no_kernels: bool, console: &Console) -> Result<()> {
    let variables = Variables::of_process();
    let flags: Vec<_> = archs.into_iter().map(|list| ("arch", list)).collect();
    let config = Config::resolve(&flags, &variables, &[], &current_dir()?)?;
    let requests = match config.arch {
        Some(list) => {
            let gpus =
                list.value.native.then(|| Driver::probe(&variables)).flatten().map(|driver| driver.gpus);
            gpuwheel_plan::cuda_requests(&list, &gpus.unwrap_or_default())?
        }
        None => Vec::new(),
    };
    let inspection = gpuwheel_wheel::inspect(wheel)?;
    if let (Some(path), true) = (inspection.unread.first(), inspection.binaries.is_empty()) {
        bail!(Failure::new(
            Cause::BadInput,
            format!("cannot check {path}, which is for Windows or macOS"),
            "Give a Linux wheel."
        ));
    }
    let profile = Profile::of(inspection.name.as_deref().unwrap_or_default());
    let expectation =
        expectation(no_kernels || config.no_kernels || profile.no_kernels, profile.has_kernels());
    let verdict = check(&inspection, &requests, expectation)?;
    console.result(
        json!({ "path": wheel, "archs": inspection.archs, "verdict": verdict }),
        &format!("{wheel}: {verdict}\n"),
    );
    Ok(())
}

pub(super) fn expectation(no_kernels: bool, has_kernels: bool) -> Expectation {
    match (no_kernels, has_kernels) {
        (true, _) => Expectation::Nothing,
        (false, true) => Expectation::Kernels,
        (false, false) => Expectation::KernelsOrGpuLibrary,
    }
}

/// Says in words why the wheel passes.
pub(super) fn check(
    wheel: &Inspection,
    requests: &[ArchRequest],
    expectation: Expectation,
) -> Result<String, Failure> {
    match gpuwheel_wheel::check(wheel, requests, expectation) {
        Ok(Verdict::DeviceCode(codes)) if requests.is_empty() => {
            Ok(format!("holds {}", text::join(codes, " ")))
        }
        Ok(Verdict::DeviceCode(codes)) => {
            Ok(format!("holds {}, which serves {}", text::join(codes, " "), text::join(requests, ", ")))
        }
        Ok(Verdict::CallsLibraries(names)) => {
            Ok(format!("has no kernels of its own, and calls {}", names.join(" ")))
        }
        Ok(Verdict::NothingExpected) => Ok("needs no device code".to_owned()),
        Err(Shortfall::NoDeviceCode) => Err(Failure::new(
            Cause::NoDeviceCode,
            "the wheel's own binaries hold no device code",
            "If the project has a switch for CUDA, pass it with --env or -C. If it compiles no kernels, say --no-kernels or --accelerator cpu.",
        )),
        Err(Shortfall::Unserved { requests, present }) => Err(Failure::new(
            Cause::NoDeviceCode,
            format!(
                "the wheel has no code for {}; it holds only {}",
                text::join(requests, ", "),
                text::join(present, " ")
            ),
            "Build with that --arch. If the project's own list of targets lacks it, add --replace-archs.",
        )),
    }
}
