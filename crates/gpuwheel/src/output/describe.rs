//! Formats labelled rows, such as `  python 3.12 at /usr/bin/python3`, and describes plans and problems with them.

use gpuwheel_config::CacheBackend;
use gpuwheel_model::{Failure, size::human, text};
use gpuwheel_plan::{ObjectCache, Plan};

/// Pairs of a short label and its text, which may have several lines.
pub(crate) type Rows = Vec<(&'static str, String)>;

const LABEL_WIDTH: usize = 8;
/// Shown in place of a tool that the build has yet to download.
const NOT_FETCHED_YET: &str = "to be fetched";

/// Right-aligns the label, and indents further lines of the text to match the first.
pub(super) fn format_row(label: &str, text: &str) -> String {
    let indent = " ".repeat(LABEL_WIDTH + 1);
    let text = text.replace('\n', &format!("\n{indent}"));
    format!("{label:>LABEL_WIDTH$} {text}\n")
}

/// Formats the rows one below another. A row whose text is empty is left out.
pub(crate) fn table(rows: &Rows) -> String {
    rows.iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| format_row(label, text)).collect()
}

/// Describes something that would make a build fail, and what to do about it.
pub(crate) fn problem_rows(failure: &Failure) -> Rows {
    vec![("problem", failure.message.clone()), ("remedy", failure.remedy.clone())]
}

/// Describes the choices in a plan, and says where each came from.
pub(crate) fn plan_rows(plan: &Plan) -> Rows {
    let mut rows = target_rows(plan);
    rows.extend(tool_rows(plan));
    if let Some(dir) = &plan.temporary_dir {
        rows.push(("temp", format!("{dir}, as the usual folder is short of room")));
    }
    rows.push(("jobs", plan.jobs.explanation.join("\n")));
    rows.push(("schedule", plan.scheduling.explanation.clone()));
    if let Some(cache) = &plan.object_cache {
        rows.push(("objects", describe_object_cache(cache)));
    }
    rows
}

/// What the wheel is built for: the accelerator, its toolkit, the GPU architectures and the platform.
fn target_rows(plan: &Plan) -> Rows {
    let accelerator = &plan.accelerator;
    let mut rows = vec![("target", with_origin(&accelerator.vendor.to_string(), plan, "accelerator"))];
    if let Some(macos) = &plan.macos {
        rows.push(("toolkit", with_origin(&macos.tools.to_string(), plan, "toolkit")));
        rows.push(("platform", with_origin(&macos.platform_tag, plan, "platform")));
    } else if let Some(version) = accelerator.version
        && let Some(root) = &accelerator.root
    {
        let toolkit = format!("{} {version} at {root}", accelerator.vendor.toolkit_name());
        rows.push(("toolkit", with_origin(&toolkit, plan, "toolkit")));
        rows.push(("arch", with_origin(&text::join(&plan.targets, ", "), plan, "archs")));
    }
    if let Some(platform) = &plan.cross_target {
        rows.push(("platform", format!("{platform}, cross-built")));
    }
    rows
}

/// What the wheel is built with: Python, torch and the C++ compiler. Rejected toolkits and compilers follow.
fn tool_rows(plan: &Plan) -> Rows {
    let python = format!("{} at {}", plan.python.version, plan.python.executable);
    let mut rows = vec![("python", with_origin(&python, plan, "python"))];

    let uses_torch = plan.origins.contains_key("torch");
    if uses_torch {
        let version = plan.torch.as_ref().map_or(NOT_FETCHED_YET, |torch| &torch.version);
        rows.push(("torch", with_origin(version, plan, "torch")));
    }

    let compiler = plan.compiler.as_ref().map_or(NOT_FETCHED_YET.to_owned(), ToString::to_string);
    rows.push(("compiler", with_origin(&compiler, plan, "compiler")));
    for rejected in &plan.rejected_candidates {
        rows.push(("not used", rejected.to_string()));
    }
    rows
}

/// Appends, in brackets, the origin that the plan records under `origin_key`.
fn with_origin(value: &str, plan: &Plan, origin_key: &str) -> String {
    format!("{value} ({})", plan.origins[origin_key])
}

fn describe_object_cache(cache: &ObjectCache) -> String {
    match cache.backend {
        CacheBackend::Ccache => {
            let mut description = format!("ccache, up to {}", human(cache.max_bytes));
            if let Some(remote) = &cache.remote {
                description += &format!(", shared through {}", text::storage_urls(remote));
            }
            description
        }
        CacheBackend::Sccache => {
            let program = cache.program.as_ref().map_or("", |path| path.as_str());
            format!("sccache at {program}")
        }
        CacheBackend::BuiltIn => format!("the built-in cache, up to {}", human(cache.max_bytes)),
    }
}
