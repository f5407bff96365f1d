//! Plans as labelled rows.

use gpuwheel_model::{Failure, size::human, text};
use gpuwheel_plan::{Plan, config::Launcher};

pub(crate) type Rows = Vec<(&'static str, String)>;

const LABEL_WIDTH: usize = 8;

pub(super) fn row(label: &str, text: &str) -> String {
    format!("{label:>LABEL_WIDTH$} {}\n", text.replace('\n', &format!("\n{:LABEL_WIDTH$} ", "")))
}

pub(crate) fn table(rows: &Rows) -> String {
    rows.iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| row(label, text)).collect()
}

pub(crate) fn problem(failure: &Failure) -> Rows {
    vec![("problem", failure.message.clone()), ("remedy", failure.remedy.clone())]
}

/// The choices in a plan, each with its origin.
pub(crate) fn choices(plan: &Plan) -> Rows {
    let with_origin = |value: String, key: &str| format!("{value} ({})", plan.origins[key]);
    let mut rows = vec![("target", with_origin(plan.accelerator.kind.to_string(), "accelerator"))];
    if let Some(macos) = &plan.macos {
        rows.push(("toolkit", with_origin(macos.tools.to_string(), "toolkit")));
        rows.push(("platform", with_origin(macos.platform_tag.clone(), "platform")));
    } else if let (Some(version), Some(root)) = (plan.accelerator.version, &plan.accelerator.root) {
        rows.push((
            "toolkit",
            with_origin(format!("{} {version} at {root}", plan.accelerator.kind.toolkit_name()), "toolkit"),
        ));
        rows.push(("arch", with_origin(text::join(&plan.targets, ", "), "archs")));
    }
    rows.extend(plan.target.iter().map(|target| ("platform", format!("{target}, cross-built"))));
    rows.push((
        "python",
        with_origin(format!("{} at {}", plan.python.version, plan.python.executable), "python"),
    ));
    let pending = || "to be fetched".to_owned();
    if plan.origins.contains_key("torch") {
        rows.push((
            "torch",
            with_origin(plan.torch.as_ref().map_or_else(pending, |torch| torch.version.clone()), "torch"),
        ));
    }
    rows.push((
        "compiler",
        with_origin(plan.compiler.as_ref().map_or_else(pending, ToString::to_string), "compiler"),
    ));
    rows.extend(plan.passed_over.iter().map(|loser| ("not used", loser.to_string())));
    rows.extend(
        plan.temporary_dir.iter().map(|dir| ("temp", format!("{dir}, as the usual folder is short of room"))),
    );
    rows.push(("jobs", plan.jobs.arithmetic.join("\n")));
    rows.push(("schedule", plan.scheduling.explanation.clone()));
    rows.extend(plan.object_cache.iter().map(|cache| {
        let remote =
            cache.remote.as_deref().map(|url| format!(", shared through {}", text::storage_urls(url)));
        match cache.launcher {
            Launcher::Ccache => {
                ("objects", format!("ccache, up to {}{}", human(cache.max_bytes), remote.unwrap_or_default()))
            }
            Launcher::Sccache => ("objects", format!("sccache at {}", text::join(&cache.program, ""))),
            Launcher::BuiltIn => ("objects", format!("the built-in cache, up to {}", human(cache.max_bytes))),
        }
    }));
    rows
}
