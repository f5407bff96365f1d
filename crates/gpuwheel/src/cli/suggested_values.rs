//! The words that a flag's value is usually one of, for completions and for "did you mean".
//! clap does not know them, because it hands most values on as text.

use clap::{Arg, ArgMatches};
use gpuwheel_config::{
    catalog,
    section_keys::{NAMINGS, PACKAGE_TYPES, SYSTEMS},
};

use super::parsing::command;

pub(crate) fn of_flag(task: &str, flag: &Arg) -> Vec<&'static str> {
    let words: &[&str] = match (task, flag.get_long().unwrap_or_default()) {
        ("matrix", "os") => &SYSTEMS,
        ("matrix", "package-type") => &["wheel", "libtorch", "all"],
        ("matrix", "channel") => &["nightly", "test", "release", "all"],
        ("matrix", "naming") => NAMINGS,
        ("matrix", _) if value_name(flag) == "SWITCH" => &["enable", "disable", "true", "false"],
        ("matrix", "accelerator") => &["cpu", "cuda", "rocm", "xpu", "metal"],
        ("image", "accelerator") => &["cpu", "cuda", "rocm", "xpu"],
        ("image", "os") => &["linux", "linux-aarch64"],
        ("image", "package-type") => PACKAGE_TYPES,
        ("image", "distribution") => &["manylinux", "almalinux"],
        (_, "container-engine") => &["docker", "podman", "buildah"],
        ("index", _) => &[],
        (_, name) => {
            let Some(option) = catalog::find(name) else { return Vec::new() };
            return option.suggested_values.iter().map(String::as_str).collect();
        }
    };
    words.to_vec()
}

/// The placeholder that `--help` shows for a flag's value, such as `DIR`.
pub(crate) fn value_name(flag: &Arg) -> &str {
    flag.get_value_names().and_then(|names| names.first()).map_or("", |name| name.as_str())
}

/// A "did you mean" clause for a failure whose `message` repeats a value that is nearly one of its flag's words.
pub(crate) fn hint_for(matches: &ArgMatches, message: &str) -> Option<String> {
    if message.contains("did you mean") {
        return None;
    }
    let (task, given) = matches.subcommand()?;
    for flag in command().find_subcommand(task)?.get_arguments() {
        let values =
            given.get_raw(flag.get_id().as_str()).unwrap_or_default().filter_map(|value| value.to_str());
        for value in values.filter(|value| message.contains(value)) {
            let hint = catalog::spelling_hint(value, &of_flag(task, flag));
            if !hint.is_empty() {
                return Some(hint);
            }
        }
    }
    None
}
