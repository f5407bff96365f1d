//! Gives each job a name that does not depend on the checkout's path or the Python version.
//!
//! The name identifies the job in the history, in the object cache and in messages.

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};

use crate::protocol::CompileJob;

/// A folder whose name starts with one of these has a different name in each build.
const TEMPORARY_FOLDER_PREFIXES: [&str; 3] = ["gpuwheel-", ".mesonpy-", "editable-"];
/// A folder whose name contains one of these is named after the platform and the Python version, as
/// `temp.win-amd64-cpython-312` is.
const PLATFORM_FOLDER_MARKERS: [&str; 3] = [".linux-", ".macosx-", ".win-"];

/// Returns the job's name: `csrc/a.cu` for a source in the project, the bare file name for a source
/// outside it, and `ext.link` for the link of `ext.so`.
pub(super) fn stable_job_name(job: &CompileJob, project_root: &Utf8Path) -> String {
    let Some(source) = &job.source else {
        let output_stem = job.output.as_ref().and_then(|path| path.file_name()?.split('.').next());
        return format!("{}.link", output_stem.unwrap_or("a"));
    };

    let source = resolve_parent_components(source);
    let Ok(relative) = source.strip_prefix(project_root) else {
        return source.file_name().unwrap_or_default().to_owned();
    };

    let mut components = Vec::new();
    if let Some(parent) = relative.parent() {
        for folder in parent.iter().filter(|folder| !varies_between_builds(folder)) {
            components.push(without_python_tag(folder));
        }
    }
    if let Some(file_name) = relative.file_name() {
        components.push(file_name);
    }
    components.join("/")
}

fn varies_between_builds(folder: &str) -> bool {
    TEMPORARY_FOLDER_PREFIXES.iter().any(|prefix| folder.starts_with(prefix))
        || PLATFORM_FOLDER_MARKERS.iter().any(|marker| folder.contains(marker))
}

/// Meson names a folder of generated sources after the module and its Python tag, as in
/// `m.cpython-311-x86_64-linux-gnu.so.p`. This returns the module's name alone.
fn without_python_tag(folder: &str) -> &str {
    match folder.split_once(".cpython-") {
        Some((module, _)) => module,
        None => folder,
    }
}

/// Resolves each `..` in `path` without consulting the file system.
fn resolve_parent_components(path: &Utf8Path) -> Utf8PathBuf {
    let mut resolved = Utf8PathBuf::new();
    for component in path.components() {
        if component == Utf8Component::ParentDir && resolved.pop() {
            continue;
        }
        resolved.push(component);
    }
    resolved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_do_not_depend_on_the_checkout_or_the_python_version() {
        for (source, output, expected) in [
            (Some("/p/csrc/a.cu"), "/p/a.o", "csrc/a.cu"),
            (Some("/p/.mesonpy-x1/../src/a.cu"), "/p/a.o", "src/a.cu"),
            (
                Some("/p/build/gpuwheel-12ab/temp.linux-x86_64-cpython-312/gen/a.cpp"),
                "/p/a.o",
                "build/gen/a.cpp",
            ),
            (Some("/tmp/gpuwheel-x/tmp7/build/gen.cu"), "/tmp/a.o", "gen.cu"),
            (Some("/p/.mesonpy-x1/m.cpython-311-x86_64-linux-gnu.so.p/m.c"), "/p/a.o", "m/m.c"),
            (Some("/p/io.linux-x64.cpp"), "/p/a.o", "io.linux-x64.cpp"),
            (None, "/p/build/ext.cpython-312-x86_64-linux-gnu.so", "ext.link"),
        ] {
            let job = CompileJob {
                source: source.map(Into::into),
                output: Some(output.into()),
                ..CompileJob::default()
            };
            assert_eq!(stable_job_name(&job, "/p".into()), expected);
        }
    }
}
