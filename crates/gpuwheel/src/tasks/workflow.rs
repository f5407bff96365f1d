//! `workflow`: writes or checks the GitHub workflow that builds a project's matrix.
//!
//! The file does not list the matrix's cells. Its first job asks gpuwheel for them, so most changes to a matrix
//! need no change to the file.

use camino::Utf8Path;
use gpuwheel_build::{
    Context,
    folders::{check_writable, current_dir},
};
use gpuwheel_config::{
    Settings,
    matrix::{self, Cell},
};
use gpuwheel_host::read_text;
use gpuwheel_model::{Cause, Failure, Os, Result, paths::real_path};
use gpuwheel_process::write_atomically;
use serde_json::json;

use crate::{
    cli::pipeline::{WorkflowArgs, WorkflowJobs},
    output::Console,
    workflow_jobs,
};

/// The workflow, with placeholders such as `@@BRANCH@@`.
const TEMPLATE: &str = include_str!("../../data/workflow.yml");
/// Where the workflow finds gpuwheel's GitHub action, unless the configuration names another place.
const DEFAULT_ACTION: &str = "./.github/gpuwheel/ci";

pub(super) fn run(options: &WorkflowArgs, context: &Context, console: &Console) -> Result<()> {
    let Ok(project_dir) = real_path(&options.project) else {
        let message = format!("{} does not exist", options.project);
        return Err(Failure::new(Cause::BadInput, message, "Name the project's folder."));
    };
    let settings = gpuwheel_build::settings::in_dir(context, &[], &project_dir)?;
    let cells = matrix::configured_cells(&settings, &project_dir)?;
    check_jobs_can_be_listed(&cells, &settings)?;

    let repository = find_repository_root(&project_dir);
    let content = render(&settings, project_dir.strip_prefix(repository)?, &cells)?;
    let path = match &options.out {
        Some(out) => current_dir()?.join(out),
        None => repository.join(".github/workflows/wheels.yml"),
    };

    if options.check {
        check_is_up_to_date(&path, &content)?;
    } else {
        write_workflow(&path, &content)?;
        if settings.workflow.action.is_none() && !repository.join(DEFAULT_ACTION).exists() {
            console.warn(
                "the workflow expects gpuwheel as a submodule at .github/gpuwheel; \
                 `action` in [workflow] names another place",
            );
        }
    }
    console.result(json!({ "path": path }), &format!("{path}\n"));
    Ok(())
}

/// Reports now any error that the workflow's first job would meet when it lists the other jobs.
fn check_jobs_can_be_listed(cells: &[Cell], settings: &Settings) -> Result<()> {
    let naming = matrix::configured_naming(settings)?;
    workflow_jobs::rows_for(WorkflowJobs::Build, cells, settings, naming)?;
    workflow_jobs::rows_for(WorkflowJobs::Test, cells, settings, naming)?;
    Ok(())
}

/// A project that is in no repository counts as its own root.
fn find_repository_root(project_dir: &Utf8Path) -> &Utf8Path {
    let is_root = |dir: &Utf8Path| dir.join(".git").exists() || dir.join(".github").exists();
    project_dir.ancestors().find(|dir| is_root(dir)).unwrap_or(project_dir)
}

fn check_is_up_to_date(path: &Utf8Path, expected: &str) -> Result<()> {
    // Git on Windows changes line endings when it checks files out.
    if read_text(path)?.replace("\r\n", "\n") == expected {
        return Ok(());
    }
    let problem = if path.exists() { "is not what the configuration gives" } else { "does not exist" };
    Err(Failure::new(
        Cause::StaleWorkflow,
        format!("{path} {problem}"),
        "Run `gpuwheel workflow`, and commit the file.",
    ))
}

/// Replaces an existing file only if its first line shows that gpuwheel wrote it.
fn write_workflow(path: &Utf8Path, content: &str) -> Result<()> {
    let header = TEMPLATE.lines().next().unwrap_or_default();
    if path.exists() && !read_text(path)?.starts_with(header) {
        let message = format!("{path} was not written by gpuwheel");
        return Err(Failure::new(
            Cause::BadUsage,
            message,
            "Name another file with --out, or remove this one.",
        ));
    }
    check_writable(path.parent().unwrap_or(path), "--out")?;
    Ok(write_atomically(path, content.as_bytes())?)
}

/// Returns the workflow's text. `project_path` is relative to the repository's root.
fn render(settings: &Settings, project_path: &Utf8Path, cells: &[Cell]) -> Result<String> {
    let workflow = &settings.workflow;
    let placeholders = [
        ("ACTION", workflow.action.as_deref().unwrap_or(DEFAULT_ACTION).to_owned()),
        ("BRANCH", escape_filter_pattern(workflow.branch.as_deref().unwrap_or("main"))),
        ("ENVIRONMENT", workflow.environment.as_deref().unwrap_or("pypi").to_owned()),
        ("PROJECT", format!("./{}", Os::CURRENT.with_forward_slashes(project_path))),
        ("TAGS", escape_filter_pattern(&settings.tag_prefix) + "[0-9]*"),
    ];
    for (_, value) in &placeholders {
        check_is_plain_text(value)?;
    }

    let mut template = TEMPLATE.replace("\r\n", "\n");
    let has_wheels = cells.iter().any(|cell| !cell.is_libtorch_archive());
    if !has_wheels {
        remove_jobs_from(&mut template, "test");
    } else if workflow.publish.is_none() {
        remove_jobs_from(&mut template, "publish");
    }
    Ok(fill_placeholders(&template, &placeholders))
}

/// Escapes the characters that are special in GitHub's branch and tag filters.
fn escape_filter_pattern(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "*?+[]!\\".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Refuses control characters, and `${{`, which GitHub evaluates even inside quotes.
fn check_is_plain_text(value: &str) -> Result<()> {
    if value.contains("${{") || value.contains(char::is_control) {
        let message = format!("{value:?} cannot be written into a workflow, where it would be read as code");
        return Err(Failure::new(Cause::BadConfig, message, "Choose a plainer name."));
    }
    Ok(())
}

/// Removes the job named `first_job` and every job after it.
fn remove_jobs_from(template: &mut String, first_job: &str) {
    if let Some(start) = template.find(&format!("\n  {first_job}:\n")) {
        template.truncate(start);
    }
}

/// Replaces each `@@NAME@@` with its value. One pass does it, so a value is never searched for placeholders.
fn fill_placeholders(template: &str, placeholders: &[(&str, String)]) -> String {
    let mut content = String::new();
    for (index, piece) in template.split("@@").enumerate() {
        // The pieces alternate between literal text and the names of placeholders.
        let is_name = index % 2 == 1;
        if is_name && let Some((name, value)) = placeholders.iter().find(|(name, _)| *name == piece) {
            // A JSON string is also a valid YAML string.
            content += &json!(value).to_string();
            // The linter zizmor prefers `$/` to `./`, but with `$/` GitHub reads the repository without its submodules.
            if *name == "ACTION" && value.starts_with("./") {
                content += " # zizmor: ignore[self-repository]";
            }
        } else {
            content += piece;
        }
    }
    content
}
