//! The check of a wheel's device code, in words.

use gpuwheel_model::{Cause, Failure, Target, Vendor, text};
use gpuwheel_wheel::{Expectation, Inspection, Shortfall, Verdict, Wanted};

pub(in crate::tasks) fn expectation(no_kernels: bool, has_kernels: bool) -> Expectation {
    match (no_kernels, has_kernels) {
        (true, _) => Expectation::Nothing,
        (false, true) => Expectation::Kernels,
        (false, false) => Expectation::KernelsOrGpuLibrary,
    }
}

/// Says why the wheel passes.
pub(in crate::tasks) fn judge(
    wheel: &Inspection,
    wanted: Wanted,
    expectation: Expectation,
) -> Result<String, Failure> {
    wheel.check_device_link()?;
    let vendor = wanted.vendor.map_or_else(|| "the GPU".to_owned(), |it| it.to_string());
    let code = match wanted.vendor {
        None => "device code".to_owned(),
        Some(Vendor::Metal) => "Metal library or shader source".to_owned(),
        Some(vendor) => format!("{vendor} code"),
    };
    match gpuwheel_wheel::check(wheel, wanted, expectation) {
        Ok(Verdict::DeviceCode(archs)) => Ok(match wanted.targets {
            requests @ [first, ..] if *first != Target::Metal => {
                format!("holds {}, which serves {}", text::join(archs, " "), text::join(requests, ", "))
            }
            _ => format!("holds {}", text::join(archs, " ")),
        }),
        Ok(Verdict::CallsLibraries(names)) => {
            Ok(format!("has no kernels of its own, and calls {}", names.join(" ")))
        }
        Ok(Verdict::KernelsApart(packs)) => {
            Ok(format!("leaves its kernels to other packages, unchecked: {}", text::join(packs, " ")))
        }
        Err(Shortfall::PacksMissing(packs)) => Err(Failure::new(
            Cause::NoDeviceCode,
            format!(
                "the wheel's kernels are in {}, which it neither holds nor requires",
                text::join(packs, " ")
            ),
            "Put the packs in the wheel, or require a package for each target, such as NAME-device-gfx942.",
        )),
        Ok(Verdict::NothingExpected) => Ok("needs no device code".to_owned()),
        Err(Shortfall::NoDeviceCode) => Err(Failure::new(
            Cause::NoDeviceCode,
            "the wheel's own binaries hold no device code",
            format!(
                "If the project has a switch for {vendor}, pass it with --env or -C. If it compiles no kernels, say --no-kernels or --accelerator cpu."
            ),
        )),
        Err(Shortfall::OtherVendor(present)) => Err(Failure::new(
            Cause::NoDeviceCode,
            format!("the wheel has no {code}; it holds only {}", text::join(present, " ")),
            format!("Build it for {vendor}, or give the --arch that it was built for."),
        )),
        Err(Shortfall::PtxTooNew { gpu, driver }) => Err(Failure::new(
            Cause::NoDeviceCode,
            format!(
                "the wheel serves {gpu} only through PTX that is newer than this machine's driver, which takes CUDA {driver}'s"
            ),
            format!(
                "Build machine code for it with `--arch {gpu} --replace-archs`, use `--accelerator cuda{driver}`, or update the driver."
            ),
        )),
        Err(Shortfall::Unserved { requests, present }) => Err(Failure::new(
            Cause::NoDeviceCode,
            format!(
                "the wheel has no code for {}; it holds only {}",
                text::join(requests, ", "),
                text::join(present, " ")
            ),
            "Build with that --arch. If the project builds its files only for other GPUs, --replace-archs compiles them for it anyway.",
        )),
    }
}
