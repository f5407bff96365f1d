//! Whether a wheel's binaries run wherever its tags admit it.

use std::collections::BTreeSet;

use gpuwheel_model::{Cause, Manylinux, Os, Version};

use super::{Findings, some_of};
use crate::{Binary, Inspection, platform::Platform};

/// The tag of NVIDIA's own libraries from that version on.
const CUDA_13: Manylinux = Manylinux(Version::new(2, 27));
const RETAG: &str = "Build it for that platform, or correct the tag with `rename`.";

pub(super) fn judge(wheel: &Inspection, findings: &mut Findings) {
    let libraries: Vec<_> = wheel.binaries.iter().filter(|it| it.os().is_some() && it.is_library()).collect();
    // One fault of a tag is enough, and its aliases have the same.
    let fault = wheel.platforms().iter().find_map(|platform| {
        let in_words =
            |(fault, remedy)| (format!("the wheel is tagged {}, but {fault}", platform.tag), remedy);
        if let Some(fault) = machine_fault(platform, &libraries) {
            return Some(in_words(fault));
        }
        let fault = in_words(age_fault(wheel, platform)?);
        if !is_excused_by_cuda(wheel, platform) {
            return Some(fault);
        }
        findings.warnings.push(format!("{}; every system that runs CUDA 13 has that", fault.0));
        None
    });
    let faults = fault
        .into_iter()
        .chain(any_fault(wheel, &libraries))
        .chain(python_fault(wheel))
        .chain(cpu_fault(wheel));
    faults.for_each(|(message, remedy)| findings.fail(Cause::WrongTag, message, remedy));
}

/// A wheel may carry helpers for other machines, but not instead of its own, nor as modules.
fn machine_fault(platform: &Platform, libraries: &[&Binary]) -> Option<(String, &'static str)> {
    // 32-bit ELF files are not read.
    if platform.os == Os::Linux && ["i686", "armv7l"].contains(&platform.machine) {
        return None;
    }
    let has_own = libraries.iter().any(|it| platform.can_load(it));
    let judged = libraries.iter().filter(|it| {
        !has_own || platform.can_load(it) || it.is_python_module() && it.os() == Some(platform.os)
    });
    judged.into_iter().find_map(|binary| {
        let lacks = |machine: &&str| !binary.machines.iter().any(|own| own == machine);
        match binary.os().filter(|os| *os != platform.os) {
            Some(os) => Some((format!("{} is for {os}", binary.path), RETAG)),
            None => Some((
                format!("{} has no {} code", binary.path, platform.machines().into_iter().find(lacks)?),
                RETAG,
            )),
        }
    })
}

fn age_fault(wheel: &Inspection, platform: &Platform) -> Option<(String, &'static str)> {
    wheel.binaries.iter().filter(|it| platform.can_load(it)).find_map(|binary| {
        let path = &binary.path;
        if let Some(needed) =
            binary.min_os.filter(|it| platform.oldest_macos.is_some_and(|oldest| *it > oldest))
        {
            let remedy =
                "Give MACOSX_DEPLOYMENT_TARGET and ARCHFLAGS the values that the project builds with.";
            return Some((format!("{path} needs macOS {needed}"), remedy));
        }
        if platform.tag.starts_with("musllinux") && binary.linking.needs.iter().any(|it| it == "libc.so.6") {
            return Some((format!("{path} needs glibc"), RETAG));
        }
        let is_too_new = |version: &&str| {
            platform.manylinux.is_some_and(|tag: Manylinux| !tag.allows(version, platform.machine))
        };
        let versions: BTreeSet<_> = binary.system_versions().filter(is_too_new).collect();
        let remedy = "Build it with --manylinux, or let `repair` give it the tag that it meets.";
        (!versions.is_empty()).then(|| (format!("{path} needs {}", some_of(versions, ", ")), remedy))
    })
}

/// The tag admits systems on which the wheel's CUDA libraries could not load either.
fn is_excused_by_cuda(wheel: &Inspection, platform: &Platform) -> bool {
    let mut versions = wheel.native_binaries().into_iter().flat_map(Binary::system_versions);
    let is_met = |version: &str| {
        let tag = if version.starts_with("GLIBC_") {
            platform.manylinux
        } else {
            platform.manylinux.map(|_| CUDA_13)
        };
        tag.is_some_and(|tag| tag.allows(version, platform.machine))
    };
    wheel.cuda_major() >= Some(13) && versions.all(is_met)
}

fn cpu_fault(wheel: &Inspection) -> Option<(String, &'static str)> {
    let platform = wheel.platforms().into_iter().find(|it| it.manylinux.is_some())?;
    let message = format!(
        "the wheel is tagged {}, but {} is compiled with -march=native",
        platform.tag,
        wheel.for_one_cpu.as_ref()?
    );
    Some((message, crate::repair::WITHOUT_NATIVE))
}

/// A wheel for every platform may hold a library for each.
fn any_fault(wheel: &Inspection, libraries: &[&Binary]) -> Option<(String, &'static str)> {
    let first = libraries.first().filter(|_| wheel.tags.iter().any(|tag| tag.ends_with("-any")))?;
    libraries.iter().all(|it| (it.os(), &it.machines) == (first.os(), &first.machines)).then(|| {
        let message = format!("the wheel is tagged for any platform, but {} runs on one", first.path);
        (message, "Run `repair`, which gives it that platform's tag.")
    })
}

/// A module whose name holds a Python's version is imported by that Python alone.
fn python_fault(wheel: &Inspection) -> Option<(String, &'static str)> {
    let modules: Vec<_> =
        wheel.native_binaries().into_iter().filter_map(|it| Some((it.python_abi()?, &it.path))).collect();
    let (first, path) = modules.first()?;
    let tag = wheel.tags.iter().find(|tag| match tag.split('-').collect::<Vec<_>>()[..] {
        [python, "none", _] if python.starts_with("cp") => {
            modules.iter().all(|(abi, _)| abi.trim_end_matches('t') != python)
        }
        [_, "none" | "abi3", _] => modules.iter().all(|(abi, _)| abi == first),
        [_, wanted, _] => wanted.starts_with("cp") && modules.iter().all(|(abi, _)| abi != wanted),
        _ => false,
    })?;
    let remedy = "Build it for that Python, or correct the tags with `rename --python-tag --abi-tag`.";
    Some((format!("the wheel is tagged {tag}, but only {first} imports {path}"), remedy))
}
