//! Raises a C++ standard that a project hard-codes, if the headers of torch or of another library need a newer one.

use gpuwheel_model::launcher::{LauncherConfig, RewriteMode};

use super::command_line::{Argument, CommandLine, HOST_FLAGS_OPTIONS};

/// An old standard and its replacement, such as `gnu++17` and `gnu++20`.
pub(super) struct Upgrade {
    old: String,
    new: String,
}

/// Raises each older standard in a command that may include torch's headers. Returns a description of
/// the last change, if there was one.
pub(super) fn raise_for_torch(line: &mut CommandLine, config: &LauncherConfig) -> Option<String> {
    let required = config.torch_standard?;
    if config.rewrite == RewriteMode::Off || !line.may_include_torch() {
        return None;
    }

    let Upgrade { old, new } = raise(line, required)?;
    Some(format!("raised -std={old} to {new}, which torch needs"))
}

/// Raises each standard that is older than `required`, and returns the last such change.
pub(super) fn raise(line: &mut CommandLine, required: u8) -> Option<Upgrade> {
    let mut last_upgrade = None;
    for argument in &mut line.arguments {
        let upgrade =
            raise_std_option(argument, required).or_else(|| raise_host_std_option(argument, required));
        last_upgrade = upgrade.or(last_upgrade);
    }
    last_upgrade
}

/// Raises the `-std` option of GCC, clang or nvcc.
fn raise_std_option(argument: &mut Argument, required: u8) -> Option<Upgrade> {
    let upgrade = find_upgrade(argument.value_of(&["-std", "--std"])?, required)?;
    *argument = Argument::from_word(format!("-std={}", upgrade.new));
    Some(upgrade)
}

/// Raises cl's `/std:` option, or a standard among the flags that nvcc passes on to its host compiler.
fn raise_host_std_option(argument: &mut Argument, required: u8) -> Option<Upgrade> {
    let is_msvc_option = argument.first_word().get(1..5) == Some("std:");
    let flags = match argument.value_of(&HOST_FLAGS_OPTIONS) {
        Some(host_flags) => host_flags,
        None if is_msvc_option => argument.first_word(),
        None => return None,
    };

    for prefix in ["std=", "std:"] {
        let Some((_, rest)) = flags.split_once(prefix) else { continue };
        let standard = rest.split([',', ' ', '"', '\'']).next().unwrap_or_default();
        let Some(upgrade) = find_upgrade(standard, required) else { continue };

        let old_option = format!("{prefix}{}", upgrade.old);
        let new_option = format!("{prefix}{}", upgrade.new);
        for word in &mut argument.words {
            *word = word.replace(&old_option, &new_option);
        }
        return Some(upgrade);
    }
    None
}

/// Returns the replacement for `standard` if it is a C++ standard older than `required`, which is a
/// two-digit year such as 20. The dialect, `c++` or `gnu++`, stays the same.
fn find_upgrade(standard: &str, required: u8) -> Option<Upgrade> {
    let (dialect, edition) = standard.split_once("++")?;
    if year_of_edition(edition)? >= 2000 + u16::from(required) {
        return None;
    }
    Some(Upgrade { old: standard.to_owned(), new: format!("{dialect}++{required}") })
}

/// Returns the year of an edition such as `17`, or of a draft name such as `1z`.
fn year_of_edition(edition: &str) -> Option<u16> {
    match edition {
        "98" => Some(1998),
        "0x" => Some(2011),
        "1y" => Some(2014),
        "1z" => Some(2017),
        _ => edition.parse::<u8>().ok().map(|two_digits| 2000 + u16::from(two_digits)),
    }
}
