//! Finds out which GPUs the user wants to build for, whatever the vendor.

use std::collections::BTreeSet;

use gpuwheel_config::Setting;
use gpuwheel_model::{ArchList, Cause, Failure, Result, Target, Vendor, text};

use crate::{builder::PlanBuilder, cmake_args};

/// A list of targets that the user has set in another tool's variable, such as `TORCH_CUDA_ARCH_LIST`.
pub(crate) struct ArchVariable {
    pub(crate) name: &'static str,
    pub(crate) value: String,
}

/// Returns those of `names` that the user has set. A name that begins with `-D` is looked up in `CMAKE_ARGS`.
pub(crate) fn read_arch_variables(builder: &PlanBuilder, names: &[&'static str]) -> Vec<ArchVariable> {
    let user_cmake_args = builder.user_variable("CMAKE_ARGS").unwrap_or_default();
    let mut variables = Vec::new();
    for &name in names {
        if let Some(name) = name.strip_prefix("-D") {
            if let Some(value) = cmake_args::find_value(user_cmake_args, name) {
                variables.push(ArchVariable { name, value });
            }
        } else if let Some(value) = builder.user_variable(name) {
            variables.push(ArchVariable { name, value: value.to_owned() });
        }
    }
    variables
}

/// Returns the targets of `--arch`, or else of the first of `arch_variables`, or else the visible GPUs.
///
/// The result is `None` if there are none of these. The vendor's default list then applies.
pub(crate) fn requested_targets(
    builder: &mut PlanBuilder,
    vendor: Vendor,
    arch_variables: &[ArchVariable],
) -> Result<Option<Vec<Target>>> {
    let mut visible_gpus = builder.host.gpus();
    visible_gpus.retain(|gpu| gpu.target.vendor() == vendor && !builder.is_cross());
    let visible_targets: Vec<_> = visible_gpus.iter().map(|gpu| gpu.target).collect();

    if let Some(list) = explicit_list(builder, vendor, arch_variables)? {
        warn_about_overridden_variables(builder, &list, arch_variables);
        builder.record_origin("archs", &list.origin);
        return Ok(Some(resolve_targets(&list, &visible_targets)?));
    }

    if visible_gpus.is_empty() {
        let origin = if builder.is_cross() {
            "the default list for that machine"
        } else {
            "the default list, as no GPU is visible"
        };
        builder.record_origin("archs", origin);
        return Ok(None);
    }

    let gpu_names: BTreeSet<_> = visible_gpus.iter().map(|gpu| &gpu.name).collect();
    builder.record_origin("archs", format!("the visible {}", text::join(gpu_names, " and ")));
    Ok(Some(ArchList::merge(visible_targets)))
}

/// The list in `--arch`, or else in the first of `arch_variables`. It must be for `vendor`.
fn explicit_list(
    builder: &PlanBuilder,
    vendor: Vendor,
    arch_variables: &[ArchVariable],
) -> Result<Option<Setting<ArchList>>> {
    let list = if let Some(setting) = &builder.settings.arch {
        setting.clone()
    } else if let Some(ArchVariable { name, value }) = arch_variables.first() {
        let value = value.parse::<ArchList>().map_err(|problem| invalid_list(name, problem))?;
        Setting { value, origin: (*name).to_owned() }
    } else {
        return Ok(None);
    };

    if let Some(target) = list.value.targets.first()
        && target.vendor() != vendor
    {
        let problem = format!("`{target}` is a {} target, and this is a {vendor} build", target.vendor());
        return Err(invalid_list(&list.origin, problem));
    }
    Ok(Some(list))
}

fn invalid_list(origin: &str, problem: impl std::fmt::Display) -> Failure {
    Failure::new(Cause::BadConfig, format!("{origin}: {problem}"), "Correct it, or override it with --arch.")
}

fn warn_about_overridden_variables(
    builder: &mut PlanBuilder,
    chosen: &Setting<ArchList>,
    arch_variables: &[ArchVariable],
) {
    for ArchVariable { name, value } in arch_variables {
        let agrees = value.parse::<ArchList>().is_ok_and(|list| list == chosen.value);
        if *name != chosen.origin && !agrees {
            builder.warn(format!("{name}={value} is overridden by {}", chosen.origin));
        }
    }
}

/// Returns the targets in a list, with `native` replaced by the `visible` GPUs of one vendor.
pub fn resolve_targets(setting: &Setting<ArchList>, visible: &[Target]) -> Result<Vec<Target>> {
    let list = &setting.value;
    let mut targets = list.targets.clone();
    if list.native {
        let vendor = list.vendor().or(visible.first().map(|target| target.vendor()));
        let of_vendor = visible.iter().copied().filter(|target| Some(target.vendor()) == vendor);
        let mut native_targets = ArchList::merge(of_vendor.collect());
        if native_targets.is_empty() {
            return Err(Failure::new(
                Cause::NoArch,
                format!("{} says `native`, but no GPU is visible", setting.origin),
                "Name the GPUs instead, as in `--arch 9.0`, `--arch h100` or `--arch mi300x`.",
            ));
        }

        // `native+PTX` adds PTX for the newest GPU only.
        if let Some(Target::Cuda(newest)) = native_targets.last_mut() {
            newest.ptx = list.native_ptx;
        }
        targets.extend(native_targets);
    }
    Ok(ArchList::merge(targets))
}
