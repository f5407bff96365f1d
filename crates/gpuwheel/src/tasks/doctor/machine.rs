//! A machine as labelled rows.

use gpuwheel_host::{Host, Stocked, report::Report, sdk::Sdk};
use gpuwheel_model::{Vendor, size::human, text};

use crate::output::describe::Rows;

fn or_none(lines: impl IntoIterator<Item = String>) -> String {
    Some(text::join(lines, "\n")).filter(|it| !it.is_empty()).unwrap_or_else(|| "none".to_owned())
}

pub(super) fn rows(host: &Host, report: &Report) -> Rows {
    let (memory, cpus) = (&host.memory, &host.cpus);
    let limit = memory.limit.as_ref().map(|it| format!("; {} left of a {it}", human(it.room())));
    let place = if memory.wsl2 { " in WSL2" } else { "" };
    let compilers = host.compilers.iter().chain(&host.cross_compilers);
    let unusable = [&host.cuda.unusable, &host.rocm.unusable, &host.xpu.unusable].into_iter().flatten();
    let unusable =
        unusable.map(ToString::to_string).chain(host.apple.iter().flat_map(|it| it.problems.clone()));
    let drivers = host.cuda.driver.iter().map(|driver| format!("NVIDIA {}", driver.version));
    let drivers = drivers.chain([&host.rocm.driver, &host.xpu.driver].into_iter().flatten().cloned());
    let settings = host.variables.steering().into_iter().filter(|(name, _)| *name != "PATH");
    vec![
        ("gpuwheel", env!("CARGO_PKG_VERSION").to_owned()),
        (
            "machine",
            format!(
                "{}{place} on {}, {} of {} usable",
                host.os,
                host.machine,
                cpus.usable,
                text::count(cpus.total, "CPU")
            ),
        ),
        ("system", report.system.join(", ")),
        ("cpu", report.cpu.clone()),
        (
            "memory",
            format!(
                "{} of {} available{}",
                human(memory.available_bytes),
                human(memory.total_bytes),
                limit.unwrap_or_default()
            ),
        ),
        ("python", or_none(host.python.iter().map(|it| format!("{} at {}", it.version, it.executable)))),
        (
            "torch",
            or_none(
                torch(host)
                    .into_iter()
                    .chain(report.torch.iter().map(|(name, value)| format!("{name}: {value}"))),
            ),
        ),
        ("compiler", or_none(compilers.map(ToString::to_string))),
        ("toolkit", or_none(toolkits(host))),
        ("unusable", text::join(unusable, "\n")),
        ("driver", or_none(drivers.chain(report.system_packages.iter().cloned()))),
        ("gpu", or_none(host.gpus().iter().map(|gpu| format!("{} ({})", gpu.name, gpu.target)))),
        (
            "tools",
            or_none(
                host.tools.iter().map(|(name, tool)| format!("{name} {} at {}", tool.version, tool.path)),
            ),
        ),
        ("packages", report.packages.join("\n")),
        ("env", text::join(settings.map(|(name, value)| format!("{name}={value}")), "\n")),
    ]
}

fn torch(host: &Host) -> Option<String> {
    let torch = host.python.as_ref()?.torch.as_ref()?;
    Some(match torch.cuda.or(torch.sdk) {
        Some(version) => format!("{} for {} {version}", torch.version, torch.vendor.toolkit_name()),
        None => format!("{} for {}", torch.version, torch.vendor),
    })
}

fn toolkits(host: &Host) -> Vec<String> {
    let (mut cudas, mut oneapis) = (Vec::from_iter(&host.cuda.toolkits), Vec::from_iter(&host.xpu.toolkits));
    for stocked in host.provisioned.values() {
        match stocked {
            Stocked::CudaToolkit(toolkit) => cudas.push(toolkit),
            Stocked::Sdk(toolkit) => oneapis.push(toolkit),
            _ => {}
        }
    }
    let sdk = |vendor: Vendor, it: &Sdk| {
        let libraries = text::join(it.libraries.iter().map(|name| format!(", {name}")), "");
        format!(
            "{} {} at {} ({}), with clang {}{libraries}",
            vendor.toolkit_name(),
            it.version,
            it.root,
            it.found_by,
            it.clang.major
        )
    };
    let cudas = cudas.into_iter().map(|it| format!("CUDA {} at {} ({})", it.version, it.root, it.found_by));
    let rocms = host.rocm.toolkits.iter().map(|it| sdk(Vendor::Rocm, it));
    let apples = host.apple.iter().flat_map(|apple| &apple.developer_tools).map(ToString::to_string);
    cudas.chain(rocms).chain(oneapis.into_iter().map(|it| sdk(Vendor::Xpu, it))).chain(apples).collect()
}
