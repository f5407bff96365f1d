//! Finds the Python project in a repository that keeps it below the top folder.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Cause, Failure, Os, Result, text};
use walkdir::WalkDir;

use super::{Project, sources::should_scan};
use crate::read_text;

/// Bindings are usually in a folder such as `python` or `bindings/torch`.
const MAX_DEPTH: usize = 3;
/// A folder that takes longer to search is not one project's repository.
const MAX_ENTRIES: usize = 50_000;
const MAX_SHOWN_PROJECTS: usize = 10;

impl Project {
    /// Returns `top` if it is a project, or else the only project below it. With none, it also returns `top`.
    pub fn find_root(top: &Utf8Path) -> Result<Utf8PathBuf> {
        if Self::is_project_dir(top) {
            return Ok(top.to_owned());
        }
        let mut projects = projects_below(top);
        if projects.len() <= 1 {
            return Ok(projects.pop().unwrap_or_else(|| top.to_owned()));
        }

        let relative =
            |dir: &Utf8PathBuf| Os::CURRENT.with_forward_slashes(dir.strip_prefix(top).unwrap_or(dir));
        let names = text::join(projects.iter().take(MAX_SHOWN_PROJECTS).map(relative), ", ");
        Err(Failure::new(
            Cause::BadInput,
            format!("{top} holds several Python projects: {names}"),
            format!("Name the folder of one. In a URL, add `#subdirectory={}`.", relative(&projects[0])),
        ))
    }
}

fn projects_below(top: &Utf8Path) -> Vec<Utf8PathBuf> {
    let gitmodules = read_text(&top.join(".gitmodules")).unwrap_or_default();
    let submodules: Vec<_> = gitmodules
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(_, path)| top.join(path.trim()))
        .collect();

    let mut projects = Vec::new();
    let walk = WalkDir::new(top).max_depth(MAX_DEPTH).sort_by_file_name();
    let mut entries = walk.into_iter().filter_entry(should_scan);
    for _ in 0..MAX_ENTRIES {
        let Some(entry) = entries.next() else { return projects };
        let Some(dir) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
        let Ok(dir) = Utf8PathBuf::try_from(dir.into_path()) else { continue };

        // A submodule or a vendored library may be a Python project too, but it is someone else's.
        let is_foreign = submodules.contains(&dir)
            || dir.file_name().is_some_and(|name| super::hints::is_vendored(name.as_ref()));
        if is_foreign && dir != top {
            entries.skip_current_dir();
        } else if Project::is_project_dir(&dir) {
            projects.push(dir);
            entries.skip_current_dir();
        }
    }
    Vec::new()
}
