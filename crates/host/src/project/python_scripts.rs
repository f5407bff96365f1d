//! Reads the Python code that drives a build: `setup.py` or the project's own backend, and the helper modules that they import.

use std::collections::{BTreeSet, VecDeque};

use camino::{Utf8Path, Utf8PathBuf};

use super::{
    script_text::{string_literals, strip_comments},
    setup_py::{imports_on_line, top_level_module},
};
use crate::{list_dir, read_text};

/// A script that imports its own package could otherwise lead through the whole project.
const MAX_SCRIPTS: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct PythonScripts {
    pub paths: Vec<Utf8PathBuf>,
    /// The code of all the scripts, without comments.
    pub code: String,
    /// The top-level modules from outside the project that are imported whenever the build runs.
    pub certain_imports: BTreeSet<String>,
}

impl PythonScripts {
    pub(super) fn read(root: &Utf8Path, backend: &str, backend_path: &[String]) -> Self {
        let backend_module = backend.split(':').next().unwrap_or_default();
        let backend_dirs: Vec<_> = backend_path.iter().map(|dir| root.join(dir)).collect();
        let mut first_scripts = files_of_module(backend_module, &backend_dirs);
        first_scripts.push(root.join("setup.py"));

        let mut search_dirs = vec![root.to_owned()];
        search_dirs.extend(backend_dirs);

        let mut scripts = Self::default();
        // Each script comes with whether it is certain to be imported.
        let mut queue: VecDeque<_> = first_scripts.into_iter().map(|path| (path, true)).collect();
        while let Some((path, is_certain)) = queue.pop_front() {
            if scripts.paths.len() == MAX_SCRIPTS || scripts.paths.contains(&path) || !path.is_file() {
                continue;
            }
            let code = strip_comments(&read_text(&path).unwrap_or_default());
            search_dirs.extend(dirs_added_to_path(root, &code));
            for line in code.lines() {
                let is_certain = is_certain && !line.starts_with(char::is_whitespace);
                for module in imports_on_line(line) {
                    let files = match module.strip_prefix('.') {
                        Some(sibling) => files_of_module(sibling, &[path.with_file_name("")]),
                        None => files_of_module(module, &search_dirs),
                    };
                    if files.is_empty() && is_certain && !module.starts_with('.') {
                        scripts.certain_imports.insert(top_level_module(module).to_owned());
                    }
                    queue.extend(files.into_iter().map(|file| (file, is_certain)));
                }
            }
            scripts.code += &code;
            scripts.code.push('\n');
            scripts.paths.push(path);
        }
        scripts
    }
}

/// The project's folders that `code` probably adds to `sys.path`. The path may be built on an earlier line.
fn dirs_added_to_path(root: &Utf8Path, code: &str) -> Vec<Utf8PathBuf> {
    let lines: Vec<_> = code.lines().collect();
    let changes = lines.iter().enumerate().filter(|(_, line)| line.contains("sys.path"));
    let nearby = changes.flat_map(|(index, _)| &lines[index.saturating_sub(2)..=index]);
    let names: BTreeSet<_> =
        nearby.flat_map(|line| string_literals(line)).flat_map(|literal| literal.split('/')).collect();
    list_dir(root).into_iter().filter(|dir| names.contains(dir.file_name().unwrap_or_default())).collect()
}

/// Returns the files that importing `module` runs, from the first of `search_dirs` that has any.
fn files_of_module(module: &str, search_dirs: &[Utf8PathBuf]) -> Vec<Utf8PathBuf> {
    for search_dir in search_dirs {
        let mut path = search_dir.clone();
        let mut files = Vec::new();
        for name in module.split('.').filter(|name| !name.is_empty()) {
            path.push(name);
            files.extend([path.join("__init__.py"), path.with_extension("py")]);
        }
        files.retain(|file| file.is_file());
        if !files.is_empty() {
            return files;
        }
    }
    Vec::new()
}
