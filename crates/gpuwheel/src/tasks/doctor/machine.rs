//! Describes a machine as labelled rows, for `doctor`.

use gpuwheel_host::{Host, Installed, report::SystemReport, sdk::Sdk};
use gpuwheel_model::{Vendor, size::human, text};

use crate::output::describe::Rows;

/// The rows for the machine's hardware, system and build tools.
pub(super) fn rows(host: &Host, report: &SystemReport) -> Rows {
    let compilers = host.compilers.iter().chain(&host.cross_compilers).map(ToString::to_string).collect();
    let gpus = host.gpus().iter().map(|gpu| format!("{} ({})", gpu.name, gpu.target)).collect();
    let tools =
        host.tools.iter().map(|(name, tool)| format!("{name} {} at {}", tool.version, tool.path)).collect();

    vec![
        ("gpuwheel", env!("CARGO_PKG_VERSION").to_owned()),
        ("machine", describe_machine(host)),
        ("system", report.system.join(", ")),
        ("cpu", report.cpu.clone()),
        ("memory", describe_memory(host)),
        ("python", describe_python(host)),
        ("torch", join_or_none(torch_lines(host, report))),
        ("compiler", join_or_none(compilers)),
        ("toolkit", join_or_none(toolkit_lines(host))),
        ("unusable", unusable_toolkit_lines(host).join("\n")),
        ("driver", join_or_none(driver_lines(host, report))),
        ("gpu", join_or_none(gpus)),
        ("tools", join_or_none(tools)),
        ("packages", report.packages.join("\n")),
        ("env", build_variable_lines(host).join("\n")),
    ]
}

/// An empty row would be left out of the table, so this says "none" where the lack is worth knowing.
fn join_or_none(lines: Vec<String>) -> String {
    let joined = lines.join("\n");
    if joined.is_empty() { "none".to_owned() } else { joined }
}

fn describe_machine(host: &Host) -> String {
    let in_wsl2 = if host.memory.wsl2 { " in WSL2" } else { "" };
    let all_cpus = text::count(host.cpus.total, "CPU");
    format!("{}{in_wsl2} on {}, {} of {all_cpus} usable", host.os, host.machine, host.cpus.usable)
}

fn describe_memory(host: &Host) -> String {
    let memory = &host.memory;
    let mut description =
        format!("{} of {} available", human(memory.available_bytes), human(memory.total_bytes));
    if let Some(limit) = &memory.limit {
        description += &format!("; {} left of a {limit}", human(limit.remaining_bytes()));
    }
    description
}

fn describe_python(host: &Host) -> String {
    match &host.python {
        Some(python) => format!("{} at {}", python.version, python.executable),
        None => "none".to_owned(),
    }
}

/// The installed torch's version and accelerator, followed by the report's details about it.
fn torch_lines(host: &Host, report: &SystemReport) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(python) = &host.python
        && let Some(torch) = &python.torch
    {
        lines.push(match torch.cuda.or(torch.sdk) {
            Some(version) => format!("{} for {} {version}", torch.version, torch.vendor.toolkit_name()),
            None => format!("{} for {}", torch.version, torch.vendor),
        });
    }
    lines.extend(report.torch.iter().map(|(name, value)| format!("{name}: {value}")));
    lines
}

/// One line for each usable toolkit, whether it is installed on the machine or was fetched into the cache.
fn toolkit_lines(host: &Host) -> Vec<String> {
    let mut cuda_toolkits: Vec<_> = host.cuda.toolkits.iter().collect();
    let mut oneapi_toolkits: Vec<_> = host.xpu.toolkits.iter().collect();
    for download in host.provisioned.values() {
        match download {
            Installed::CudaToolkit(toolkit) => cuda_toolkits.push(toolkit),
            Installed::Sdk(toolkit) => oneapi_toolkits.push(toolkit),
            _ => {}
        }
    }

    let mut lines = Vec::new();
    for toolkit in cuda_toolkits {
        lines.push(format!("CUDA {} at {} ({})", toolkit.version, toolkit.root, toolkit.found_by));
    }
    for toolkit in &host.rocm.toolkits {
        lines.push(describe_sdk(Vendor::Rocm, toolkit));
    }
    for toolkit in oneapi_toolkits {
        lines.push(describe_sdk(Vendor::Xpu, toolkit));
    }
    if let Some(apple) = &host.apple {
        lines.extend(apple.developer_tools.iter().map(ToString::to_string));
    }
    lines
}

/// Describes a ROCm or oneAPI toolkit, with its clang and its optional libraries.
fn describe_sdk(vendor: Vendor, sdk: &Sdk) -> String {
    let mut description = format!(
        "{} {} at {} ({}), with clang {}",
        vendor.toolkit_name(),
        sdk.version,
        sdk.root,
        sdk.found_by,
        sdk.clang.major
    );
    for library in &sdk.libraries {
        description += &format!(", {library}");
    }
    description
}

/// One line for each toolkit that was found but cannot be used, with the reason.
fn unusable_toolkit_lines(host: &Host) -> Vec<String> {
    let unusable = host.cuda.unusable.iter().chain(&host.rocm.unusable).chain(&host.xpu.unusable);
    let mut lines: Vec<_> = unusable.map(ToString::to_string).collect();
    if let Some(apple) = &host.apple {
        lines.extend(apple.problems.iter().cloned());
    }
    lines
}

/// The GPU drivers, followed by the system packages that the report lists.
fn driver_lines(host: &Host, report: &SystemReport) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(driver) = &host.cuda.driver {
        lines.push(format!("NVIDIA {}", driver.version));
    }
    lines.extend(host.rocm.driver.clone());
    lines.extend(host.xpu.driver.clone());
    lines.extend(report.system_packages.iter().cloned());
    lines
}

/// The environment variables that affect builds, apart from PATH.
fn build_variable_lines(host: &Host) -> Vec<String> {
    let mut variables = host.env.build_variables();
    variables.remove("PATH");
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}
