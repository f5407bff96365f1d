//! Describes this machine's CPU, which is part of the cache key for a compile with `-march=native`.

use std::fs;

use gpuwheel_model::text;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

/// A line of `/proc/cpuinfo` that contains one of these varies between cores or over time. `ogo` matches
/// both `bogomips` and `BogoMIPS`.
const VARYING_LINE_MARKERS: [&str; 5] = ["MHz", "ogo", "microcode", "apicid", "core id"];

/// Returns text that differs between CPUs with different instruction sets, or `None` if the CPU is unknown.
pub(super) fn describe_cpu() -> Option<String> {
    if cfg!(target_os = "linux") { read_cpuinfo() } else { read_brand_name() }
}

/// Returns the first processor's entry in `/proc/cpuinfo`. The model's name alone would not do, because
/// a virtual machine may hide some of that model's features.
fn read_cpuinfo() -> Option<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").ok()?;
    let first_processor = cpuinfo.split("\n\n").next()?;
    let stable_lines = first_processor
        .lines()
        .filter(|line| !VARYING_LINE_MARKERS.iter().any(|marker| line.contains(marker)));
    Some(text::join(stable_lines, "\n"))
}

fn read_brand_name() -> Option<String> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing())).ok()?;
    Some(system.cpus().first()?.brand().to_owned())
}
