//! Copies a project's tests away from its sources, so that they import the installed wheel and not the checkout.

use camino::{Utf8Component, Utf8Path};
use gpuwheel_config::sections::{List, Tests};
use gpuwheel_model::{Cause, Failure, Result};
use walkdir::WalkDir;

const DEFAULT_SOURCES: [&str; 2] = ["tests", "test"];

/// Creates `test_dir`. It stays empty if there is no project, or no test command that could use its files.
pub(super) fn copy(project_dir: Option<&Utf8Path>, tests: &Tests, test_dir: &Utf8Path) -> Result<()> {
    fs_err::create_dir_all(test_dir)?;
    let Some(project_dir) = project_dir else { return Ok(()) };
    if tests.command.0.is_empty() {
        return Ok(());
    }

    let names: Vec<&str> = match &tests.sources {
        Some(List(names)) => names.iter().map(String::as_str).collect(),
        None => DEFAULT_SOURCES.into_iter().filter(|name| project_dir.join(name).is_dir()).collect(),
    };
    for name in names {
        let is_inside_project =
            Utf8Path::new(name).components().all(|part| matches!(part, Utf8Component::Normal(_)));
        if !is_inside_project || !project_dir.join(name).exists() {
            let message = format!("the test source `{name}` is not in {project_dir}");
            return Err(Failure::new(Cause::BadConfig, message, "Correct `sources` in [test]."));
        }
        for entry in WalkDir::new(project_dir.join(name)).follow_links(true) {
            let source = entry?.into_path();
            let destination = test_dir.as_std_path().join(source.strip_prefix(project_dir)?);
            fs_err::create_dir_all(destination.parent().unwrap_or(&destination))?;
            if source.is_file() {
                fs_err::copy(source, destination)?;
            }
        }
    }
    Ok(())
}
