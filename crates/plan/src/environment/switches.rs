//! Sets a project's switches: the variables and CMake options that make it build from source for the
//! chosen accelerator.

use std::collections::BTreeMap;

use gpuwheel_host::project::vendor_of_switch;
use gpuwheel_model::{AcceleratorRequest, Os, Vendor};

use super::{Environment, job_counts::has_job_placeholder};
use crate::{builder::PlanBuilder, cmake_args, toolchain::Toolchain};

/// The first second of 1980, which is the earliest date that a wheel can hold.
const EARLIEST_ZIP_TIMESTAMP: &str = "315532800";

/// A project's switches by name. The values may still hold placeholders such as `{archs}`.
struct SwitchTemplates {
    variables: BTreeMap<String, String>,
    cmake_options: BTreeMap<String, String>,
}

impl Environment {
    /// Sets the project's switches, and the variables of `--reproducible`.
    pub(crate) fn set_project_switches(
        &mut self,
        builder: &mut PlanBuilder,
        vendor: Vendor,
        toolchain: &dyn Toolchain,
    ) {
        let SwitchTemplates { variables, mut cmake_options } = find_switches(builder, vendor);
        let origin =
            if builder.profile.is_known() { "the project's profile" } else { "the project's own files" };
        builder.record_origin("switches", origin);

        if builder.settings.reproducible {
            self.set_reproducible_env(builder, &mut cmake_options);
        }

        let archs = toolchain.profile_arch_list(builder.profile);
        let accelerator = AcceleratorRequest { vendor: Some(vendor), version: toolchain.toolkit_version() };
        for (name, template) in variables {
            let template = template.replace("{accelerator}", &accelerator.local_version());
            let value = choose_switch_value(builder, &name, &template, &archs);
            self.set(&name, value);
        }

        self.set_cmake_args(builder, toolchain, cmake_options, &archs);
    }

    /// Fixes the values that would otherwise differ from one run or machine to the next.
    fn set_reproducible_env(&mut self, builder: &PlanBuilder, cmake_options: &mut BTreeMap<String, String>) {
        let timestamp = builder.user_variable("SOURCE_DATE_EPOCH").unwrap_or(EARLIEST_ZIP_TIMESTAMP);
        self.set("SOURCE_DATE_EPOCH", timestamp);
        self.set("TZ", "UTC");
        self.set("PYTHONHASHSEED", "0");
        self.set("ZERO_AR_DATE", "1");
        if self.os == Os::Linux {
            self.set("LC_ALL", "C.UTF-8");
        }

        // When CMake removes the build's RPATH on installing, it leaves a gap as long as that path was.
        cmake_options.insert("CMAKE_BUILD_WITH_INSTALL_RPATH".to_owned(), "ON".to_owned());
    }

    /// Adds the options to `CMAKE_ARGS`. The user can override any of them but those that name the targets.
    fn set_cmake_args(
        &mut self,
        builder: &PlanBuilder,
        toolchain: &dyn Toolchain,
        cmake_options: BTreeMap<String, String>,
        archs: &str,
    ) {
        let mut defaults = BTreeMap::new();
        let mut forced = BTreeMap::new();
        for (name, template) in cmake_options {
            // All three placeholders for the targets end in this way.
            if template.contains("archs}") {
                forced.insert(name, fill_in_archs(&template, archs));
            } else {
                defaults.insert(name, template);
            }
        }
        forced.extend(toolchain.cmake_definitions());
        if builder.is_cross() {
            // Without this policy, FindPython does not ask the interpreter for the suffix of extensions.
            forced.insert("CMAKE_POLICY_DEFAULT_CMP0190".to_owned(), "NEW".to_owned());
        }

        let user_args = builder.user_variable("CMAKE_ARGS").unwrap_or_default();
        if let Some(args) = cmake_args::merge(self.os, user_args, &defaults, &forced) {
            self.set("CMAKE_ARGS", args);
        }
    }
}

/// Takes the switches from the profile. A project with no profile of its own also gets those in its files.
fn find_switches(builder: &PlanBuilder, vendor: Vendor) -> SwitchTemplates {
    let profile_switches = builder.profile.switches(vendor);
    let mut variables = builder.profile.env.clone();
    variables.extend(profile_switches.env.clone());
    let mut cmake_options = profile_switches.cmake.clone();
    if builder.profile.is_known() {
        return SwitchTemplates { variables, cmake_options };
    }

    // torch for ROCm calls itself CUDA, and translates a project's CUDA sources to HIP.
    let translates_cuda = vendor == Vendor::Rocm && builder.uses_torch();
    for (name, value) in &builder.project.switch_variables {
        let applies = match vendor_of_switch(name) {
            Some(Vendor::Cuda) if translates_cuda => true,
            Some(switch_vendor) => switch_vendor == vendor,
            None => true,
        };
        if applies {
            variables.insert(name.clone(), value.clone());
        }
    }

    for name in &builder.project.cmake_switches {
        let value = match vendor_of_switch(name) {
            Some(Vendor::Metal) if builder.os() != Os::Macos => continue,
            Some(switch_vendor) if switch_vendor != vendor => "OFF",
            _ => "ON",
        };
        cmake_options.insert(name.clone(), value.to_owned());
    }
    SwitchTemplates { variables, cmake_options }
}

/// Decides between the plan's value for a switch and the user's, and warns if they differ.
///
/// The user's value wins, unless the switch names the targets or a job count.
fn choose_switch_value(builder: &mut PlanBuilder, name: &str, template: &str, archs: &str) -> String {
    let planned_value = fill_in_archs(template, archs);
    let Some(user_value) = builder.user_variable(name).map(str::to_owned) else {
        return planned_value;
    };
    if user_value == planned_value || has_job_placeholder(template) {
        return planned_value;
    }

    let names_targets = planned_value != template;
    if names_targets {
        builder.warn(format!("{name}={user_value} is overridden by {}", builder.origin("archs")));
        planned_value
    } else {
        builder.warn(format!(
            "{name}={user_value} is kept, although this build would set it to {planned_value}"
        ));
        user_value
    }
}

/// Replaces the placeholders for the targets. `archs` is a list with semicolons, such as `80;90`.
fn fill_in_archs(template: &str, archs: &str) -> String {
    template
        .replace("{archs}", archs)
        .replace("{comma-archs}", &archs.replace(';', ","))
        .replace("{space-archs}", &archs.replace(';', " "))
}
