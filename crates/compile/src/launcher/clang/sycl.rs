//! Makes a SYCL compile or link produce the device images that the user requested.
//!
//! icpx has two targets for Intel GPUs. `spir64` is SPIR-V, which the GPU driver compiles just in time
//! (JIT). `spir64_gen` is compiled ahead of time (AOT) by the `ocloc` tool, for the GPUs that its
//! `-device` option names.

use gpuwheel_model::{text, xpu::Image};

use crate::{
    launcher::{
        command_line::{Argument, CommandLine},
        target_changes::describe_target_changes,
    },
    protocol::CompileJob,
};

const TARGETS_OPTION: &str = "-fsycl-targets";
/// Options with this prefix pass their value to one tool, for one target if they end in `=TARGET`.
const TOOL_OPTION_PREFIX: &str = "-Xsycl-target-";
/// Passes its value to a target's backend, which is ocloc for AOT and the GPU driver for JIT.
const BACKEND_OPTION: &str = "-Xsycl-target-backend";
const SHORT_BACKEND_OPTION: &str = "-Xs";
const JIT_TARGET: &str = "spir64";
const AOT_TARGET: &str = "spir64_gen";

/// Sets the command's targets and devices to match `requests`, and records the change in `job`.
pub(super) fn rewrite_targets(line: &mut CommandLine, job: &mut CompileJob, requests: &[Image]) {
    let requested_devices: Vec<_> =
        requests.iter().filter(|image| **image != Image::Spirv).map(Image::to_string).collect();

    // Without the option, icpx compiles for the JIT target.
    let targets_value = line.last_value(&[TARGETS_OPTION]);
    let old_targets: Vec<_> = targets_value.unwrap_or(JIT_TARGET).split(',').map(short_target_name).collect();
    let project_asks_for_jit =
        targets_value.is_some() && old_targets.iter().any(|target| target == JIT_TARGET);

    let mut new_targets = Vec::new();
    if !requested_devices.is_empty() {
        new_targets.push(AOT_TARGET.to_owned());
    }
    if project_asks_for_jit || requests.contains(&Image::Spirv) {
        new_targets.push(JIT_TARGET.to_owned());
    }

    if new_targets != old_targets {
        qualify_tool_options(line, &old_targets, &new_targets);
        line.remove_options(&[TARGETS_OPTION]);
        line.push_word(format!("{TARGETS_OPTION}={}", new_targets.join(",")));
    }
    let old_devices = remove_device_lists(line);
    remove_unused_tool_options(line, &new_targets);

    // Device code is generated at link time, unless the project turns off relocatable device code.
    // Only the command that generates it needs the list of devices.
    let generates_device_code = !line.has_any(&["-c", "/c"]) || line.has_any(&["-fno-sycl-rdc"]);
    if generates_device_code && !requested_devices.is_empty() {
        let device_list = format!("-device {}", requested_devices.join(","));
        line.arguments.push(tool_option(BACKEND_OPTION, AOT_TARGET, &device_list));
    }

    let new_devices = if generates_device_code { requested_devices } else { old_devices.clone() };
    let before = [old_targets, old_devices].concat();
    let after = [new_targets, new_devices].concat();
    job.changes.extend(describe_target_changes(&before, &after));
}

/// An option with a separate value, such as `-Xsycl-target-backend=spir64_gen VALUE`.
struct ParsedOption<'a> {
    /// The part before any `=`.
    name: &'a str,
    /// The target that the option is limited to, if it names one.
    target: Option<String>,
    value: &'a str,
}

impl<'a> ParsedOption<'a> {
    fn parse(argument: &'a Argument) -> Option<Self> {
        let [option, value] = &argument.words[..] else { return None };
        match option.split_once('=') {
            Some((name, triple)) => Some(Self { name, target: Some(short_target_name(triple)), value }),
            None => Some(Self { name: option, target: None, value }),
        }
    }

    fn is_for_backend(&self) -> bool {
        self.name == BACKEND_OPTION || self.name == SHORT_BACKEND_OPTION
    }

    /// Whether the value is for any of a target's tools: its front end, backend or linker.
    fn is_for_a_tool(&self) -> bool {
        self.name == SHORT_BACKEND_OPTION || self.name.starts_with(TOOL_OPTION_PREFIX)
    }
}

/// Builds the argument `NAME=TARGET VALUE`.
fn tool_option(name: &str, target: &str, value: &str) -> Argument {
    Argument::with_value(format!("{name}={target}"), value)
}

/// Gives an explicit target to each tool option that lacks one.
///
/// The project wrote such an option for `old_targets`, and the tools of another target may reject it.
fn qualify_tool_options(line: &mut CommandLine, old_targets: &[String], new_targets: &[String]) {
    let was_jit_only = old_targets == [JIT_TARGET];
    let had_jit = old_targets.iter().any(|target| target == JIT_TARGET);
    let had_aot = old_targets.iter().any(|target| target == AOT_TARGET || target.starts_with("intel_gpu_"));

    let mut jit_options = Vec::new();
    for argument in std::mem::take(&mut line.arguments) {
        let Some(option) = ParsedOption::parse(&argument).filter(ParsedOption::is_for_a_tool) else {
            line.arguments.push(argument);
            continue;
        };

        let applies_to_jit = option.target.as_deref().is_none_or(|target| target == JIT_TARGET);
        if option.is_for_backend() && was_jit_only && applies_to_jit {
            jit_options.push(option.value.to_owned());
            line.arguments.push(tool_option(BACKEND_OPTION, JIT_TARGET, option.value));
        } else if option.target.is_some() {
            line.arguments.push(argument);
        } else if !option.is_for_backend() {
            for target in new_targets {
                line.arguments.push(tool_option(option.name, target, option.value));
            }
        } else if had_aot && had_jit {
            // The project already passes this option to both backends.
            line.arguments.push(argument);
        } else if had_aot {
            line.arguments.push(tool_option(BACKEND_OPTION, AOT_TARGET, option.value));
        }
        // Any other backend option was meant for another vendor's target, and is dropped.
    }

    // ocloc accepts the GPU driver's options too, but only inside its own `-options`.
    if !jit_options.is_empty() {
        let ocloc_options = format!("-options \"{}\"", jit_options.join(" "));
        line.arguments.push(tool_option(BACKEND_OPTION, AOT_TARGET, &ocloc_options));
    }
}

/// Removes `-device LIST` from each backend option, and returns the devices that were listed.
fn remove_device_lists(line: &mut CommandLine) -> Vec<String> {
    let mut devices = Vec::new();
    for argument in &mut line.arguments {
        if ParsedOption::parse(argument).is_some_and(|option| option.is_for_backend()) {
            let value = &mut argument.words[1];
            devices.extend(remove_device_list(value));
        }
    }
    devices
}

/// Removes `-device LIST` from a string of ocloc's options, and returns the devices in the list.
fn remove_device_list(ocloc_options: &mut String) -> Vec<String> {
    let mut words: Vec<_> = ocloc_options.split(' ').collect();
    let Some(position) = words.iter().position(|word| *word == "-device") else { return Vec::new() };
    let Some(list) = words.get(position + 1) else { return Vec::new() };

    let devices = list.trim_matches(['"', '\'']).split(',').map(str::to_owned).collect();
    words.drain(position..=position + 1);
    *ocloc_options = text::join(words, " ");
    devices
}

/// Removes the tool options that are empty, or that are for a target which is not in `targets`.
fn remove_unused_tool_options(line: &mut CommandLine, targets: &[String]) {
    line.arguments.retain(|argument| match ParsedOption::parse(argument) {
        Some(option) if option.is_for_a_tool() => {
            !option.value.trim().is_empty() && option.target.is_none_or(|target| targets.contains(&target))
        }
        _ => true,
    });
}

/// Shortens a triple such as `spir64-unknown-unknown` to `spir64`.
fn short_target_name(triple: &str) -> String {
    triple.trim_end_matches("-unknown").to_owned()
}
