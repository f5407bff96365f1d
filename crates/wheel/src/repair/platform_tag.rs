//! Chooses the platform tag that a wheel's binaries qualify for.

use gpuwheel_model::{Cause, Failure, Manylinux, Os, Version};

use crate::{binary::Binary, inspection::Inspection, platform::Platform};

/// What to do about code that was compiled with `-march=native`.
pub(crate) const MARCH_NATIVE_REMEDY: &str = "Build it without that option. The project may have a switch for it, as llama.cpp has `-DGGML_NATIVE=OFF`.";
/// Used if no binary states the oldest macOS that it runs on.
const DEFAULT_MACOS_VERSION: Version = Version::new(11, 0);

/// The failure for a wheel that cannot get the manylinux `tag`, because `code` is compiled
/// with `-march=native`.
pub fn march_native_failure(code: &str, tag: Manylinux) -> Failure {
    let message = format!(
        "{code} is compiled with -march=native, for this machine's CPU alone, so the wheel cannot be manylinux_{tag}"
    );
    Failure::new(Cause::WrongTag, message, MARCH_NATIVE_REMEDY)
}

/// Returns `None` if the wheel's own tag can stay. The wheel must have a loadable binary for `os`.
pub(super) fn choose_platform_tag(
    wheel: &Inspection,
    os: Os,
    requested_manylinux: Option<Manylinux>,
) -> Result<Option<String>, Failure> {
    let platforms = wheel.platforms();
    let binaries = wheel.loadable_binaries();
    let machine = binaries[0].machines.first().map_or("", String::as_str);

    // Windows and macOS wheels get a tag only if they have none yet. A musllinux wheel keeps its tag.
    match os {
        Os::Linux if !platforms.iter().any(Platform::is_musllinux) => {
            choose_linux_tag(wheel, &machine.replace("arm64", "aarch64"), requested_manylinux)
        }
        Os::Windows if platforms.is_empty() => Ok(Some(windows_tag(machine))),
        Os::Macos if platforms.is_empty() => Ok(Some(macos_tag(&binaries, machine))),
        _ => Ok(None),
    }
}

fn choose_linux_tag(
    wheel: &Inspection,
    machine: &str,
    requested_manylinux: Option<Manylinux>,
) -> Result<Option<String>, Failure> {
    if let Some(code) = &wheel.march_native_code {
        return match requested_manylinux {
            Some(manylinux) => Err(march_native_failure(code, manylinux)),
            None => Ok(Some(format!("linux_{machine}"))),
        };
    }
    // A requested tag is not checked here. The audit after the repair names any binary that does not meet it.
    if let Some(manylinux) = requested_manylinux {
        return Ok(Some(manylinux.platform_tag(machine)));
    }

    let symbol_versions: Vec<&str> =
        wheel.loadable_binaries().into_iter().flat_map(Binary::system_symbol_versions).collect();
    let is_met =
        |manylinux: Manylinux| symbol_versions.iter().all(|version| manylinux.allows(version, machine));
    let platforms = wheel.platforms();
    if !platforms.is_empty() && platforms.iter().all(|platform| platform.manylinux.is_some_and(is_met)) {
        return Ok(None);
    }

    let Some(manylinux) = Manylinux::oldest_allowing(&symbol_versions, machine) else {
        let message =
            "the wheel needs newer or more private symbols of the system than any manylinux tag allows";
        return Err(Failure::new(Cause::WrongTag, message, "Build it with --manylinux 2_28."));
    };
    Ok(Some(manylinux.platform_tag(machine)))
}

fn windows_tag(machine: &str) -> String {
    if machine == "x86" { "win32".to_owned() } else { format!("win_{}", machine.replace("x86_64", "amd64")) }
}

/// The tag for the oldest macOS, and for the CPUs, on which all `binaries` run.
fn macos_tag(binaries: &[&Binary], fallback_machine: &str) -> String {
    let version = binaries.iter().filter_map(|binary| binary.min_os).max().unwrap_or(DEFAULT_MACOS_VERSION);
    // From macOS 11 on, the minor version in a tag is always 0.
    let minor = if version.major > 10 { 0 } else { version.minor };

    let all_run_on = |machine: &str| {
        binaries.iter().all(|binary| binary.machines.iter().any(|present| present == machine))
    };
    let machine = match (all_run_on("arm64"), all_run_on("x86_64")) {
        (true, true) => "universal2",
        (true, false) => "arm64",
        (false, true) => "x86_64",
        (false, false) => fallback_machine,
    };
    format!("macosx_{}_{minor}_{machine}", version.major)
}
