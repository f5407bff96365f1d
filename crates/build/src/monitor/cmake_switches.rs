//! Notices a build script that overrides the CMake options for the GPU, as soon as CMake has configured the build.

use camino::Utf8Path;
use gpuwheel_host::{project::vendor_of_switch, read_text};
use gpuwheel_model::{Cause, Exit, Failure, Result, text};

use crate::prepared::PreparedBuild;

/// Fails if CMake has configured the build with every one of the project's GPU options off, although the plan turns them on.
///
/// `object` is the first file that the build compiles, so this saves the whole of a build for the CPU.
pub(super) fn check(prepared: &PreparedBuild, object: &Utf8Path) -> Result<()> {
    let PreparedBuild { settings, project, plan, .. } = prepared;
    // A script with several extensions may configure one for the CPU first.
    let may_configure_twice = project.scripts.code.matches("Extension(").count() > 2;
    if settings.no_fixes || plan.no_kernels || may_configure_twice {
        return Ok(());
    }
    let is_for_this_build = |name: &&String| vendor_of_switch(name) == Some(plan.accelerator.vendor);
    let switches: Vec<_> = project.cmake_switches.iter().filter(is_for_this_build).collect();
    let mut cache_files = object.ancestors().map(|dir| dir.join("CMakeCache.txt"));
    let Some(cache_file) = cache_files.find(|file| file.is_file()).filter(|_| !switches.is_empty()) else {
        return Ok(());
    };

    let cache = read_text(&cache_file).unwrap_or_default();
    let is_off = |name: &&String| {
        let entry = cache.lines().find(|line| line.starts_with(&format!("{name}:")));
        let value = entry.and_then(|line| line.split_once('=')).map(|(_, value)| value.to_uppercase());
        value.is_some_and(|value| ["OFF", "FALSE", "NO", "0"].contains(&value.as_str()))
    };
    let is_users_choice = |name: &&String| {
        settings
            .env
            .values()
            .chain(settings.config_settings.values().flatten())
            .any(|value| value.contains(name.as_str()))
    };
    if !switches.iter().all(is_off) || switches.iter().any(is_users_choice) {
        return Ok(());
    }

    let names = text::join(&switches, " and ");
    let mut own_switches: Vec<_> =
        project.backend_switches.iter().map(|switch| format!("-C {}={}", switch.key, switch.value)).collect();
    own_switches.extend(project.possible_switches.iter().map(|name| format!("--env {name}=1")));
    let advice = if own_switches.is_empty() {
        format!("Find what decides {names} in the project's build script, and pass that with --env or -C.")
    } else {
        format!("Try `{}`.", own_switches.join(" "))
    };
    let failure = Failure::new(
        Cause::NoDeviceCode,
        format!(
            "the project's build script turns the CMake option {names} off, so the wheel would have no device code"
        ),
        format!("{advice} If the script builds for the GPU later on, --no-fixes lets it finish."),
    );
    Err(failure.with_exit(Exit::ChecksFailed))
}
