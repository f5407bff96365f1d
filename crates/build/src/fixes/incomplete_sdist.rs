//! Recognises an sdist that was published without some of its files, and finds the repository that has them.

use camino::Utf8Path;
use gpuwheel_host::{project::Project, read_text, run_probe};
use gpuwheel_model::{Cause, Exit, Failure, Result, Vendor, cuda::Library, dependencies::Dependency, text};
use walkdir::WalkDir;

use super::candidate::FailedAttempt;
use crate::workspace::Workspace;

/// A script with one of these may make or fetch its kernel files itself.
const SIGNS_OF_GENERATING: [&str; 9] = [
    "\"w\"",
    "'w'",
    "write_text",
    "generate",
    "shutil.copy",
    "extractall",
    "\"clone\"",
    "'clone'",
    "git clone",
];
/// In the address of a page, the repository's own address ends before one of these.
const PAGE_PATHS: [&str; 7] = ["/-/", "/tree/", "/blob/", "/archive/", "/releases", "/issues", "/wiki"];
/// The labels, in lower case, under which metadata gives the repository, from the surest to the vaguest.
const URL_LABELS: [&str; 8] = ["repo", "source", "code", "git", "home", "download", "issue", "bug"];

/// Fails for an sdist whose script compiles `.cu` files by name, and that holds none. This needs no tool to be fetched.
pub(crate) fn check_sdist_has_kernels(workspace: &Workspace, vendor: Vendor) -> Result<()> {
    let project = workspace.project();
    let code = &project.scripts.code;
    let may_get_files = SIGNS_OF_GENERATING.iter().any(|sign| code.contains(sign))
        || !workspace.settings().before_build.is_empty();
    let wants_kernels = vendor == Vendor::Cuda && !workspace.settings().no_kernels;
    if !project.is_sdist || !wants_kernels || may_get_files || project.sources.has_kernels_for(vendor) {
        return Ok(());
    }

    let is_kernel_file = |literal: &&str| {
        literal.len() > ".cu".len()
            && literal.ends_with(".cu")
            && !literal.contains(['*', '{', '%', ' ', '\n'])
    };
    match code.split(['"', '\'']).find(is_kernel_file) {
        Some(name) if !has_file_named(&project.root, name) => Err(failure(workspace, name)),
        _ => Ok(()),
    }
}

/// The file of the project's own that the build lacked, if the project is an sdist.
pub(super) fn missing_file<'a>(attempt: &'a FailedAttempt) -> Option<&'a str> {
    let project = attempt.workspace.project();
    let name = attempt.failure.clues.missing_name.as_deref().unwrap_or_default();
    let text = attempt.text();
    let is_own_file = match attempt.failure.cause {
        Cause::IncompleteSource => !text.contains("unable to detect version"),
        // The rules for an empty submodule name no header.
        Cause::MissingHeader if name.is_empty() => attempt.failure.remedy.contains("git submodule"),
        Cause::MissingHeader => {
            let is_quoted = attempt.failure.message.contains(&format!("\"{name}\""));
            let is_of_a_library = Library::by_header(name).is_some()
                || Dependency::by_header(name).is_some()
                || gpuwheel_plan::is_moved_toolkit_file(name);
            is_quoted && !is_of_a_library && !has_file_named(&project.root, name)
        }
        // Helper modules are found through a folder that the script adds to the path.
        Cause::BuildIsolation => {
            !name.is_empty()
                && project.scripts.code.contains("sys.path")
                && name.contains('_')
                && project.undeclared_provider_of(name).is_none()
        }
        _ => false,
    };
    if !project.is_sdist || !is_own_file {
        return None;
    }
    Some(if name.is_empty() {
        absent_path_in(&attempt.failure.message, &project.root).unwrap_or_default()
    } else {
        name
    })
}

/// The first word of `message` that looks like the path of a file in the project, and that names none.
fn absent_path_in<'a>(message: &'a str, root: &Utf8Path) -> Option<&'a str> {
    let mut words = message
        .split(|c: char| c.is_whitespace() || "'\",".contains(c))
        .map(|word| word.trim_end_matches([':', '.']));
    words.find(|word| {
        let path = root.join(word);
        let looks_like_file = word.starts_with("./")
            || path.extension().is_some_and(|extension| extension.chars().all(char::is_alphabetic));
        looks_like_file && path.starts_with(root) && !path.exists() && !word.ends_with("Error")
    })
}

/// `missing` is the name of a file that the sdist lacks. It may be empty.
pub(super) fn failure(workspace: &Workspace, missing: &str) -> Failure {
    let project = workspace.project();
    let missing = Utf8Path::new(missing);
    let what = match missing.strip_prefix(&project.root).unwrap_or(missing).as_str() {
        "" => "files that its build needs",
        name => name,
    };
    let remedy = match repository(project) {
        Some(url) => {
            let (revision, note) = revision_of_release(workspace, &url);
            let command = ["gpuwheel", "build-wheel", &format!("git+{url}{revision}")].map(String::from);
            format!("Build its repository: `{}`.{note}", text::command_line(&command))
        }
        None => "Its metadata names no repository. Find that, and run `gpuwheel build-wheel git+URL@TAG`."
            .to_owned(),
    };
    let message = format!("the sdist of {} is incomplete: it was published without {what}", project.name);
    Failure::new(Cause::IncompleteSource, message, remedy).with_exit(Exit::BuildFailed)
}

fn has_file_named(root: &Utf8Path, path: &str) -> bool {
    let name = Utf8Path::new(path).file_name().unwrap_or(path);
    WalkDir::new(root).into_iter().flatten().any(|entry| entry.file_name() == name)
}

fn repository(project: &Project) -> Option<String> {
    repository_in(&read_text(&project.root.join("PKG-INFO")).ok()?)
}

/// The address of the repository, from the fields `Home-page`, `Download-URL` and `Project-URL`.
fn repository_in(metadata: &str) -> Option<String> {
    let mut labelled_urls = Vec::new();
    for line in metadata.lines().take_while(|line| !line.is_empty()) {
        let line = line.strip_prefix("Project-URL:").unwrap_or(line);
        let Some((label, url)) = line.split_once([',', ':']) else { continue };
        let url = url.trim().trim_start_matches("git+");
        if ["https://", "http://", "file://"].iter().any(|scheme| url.starts_with(scheme)) {
            labelled_urls.push((label.to_lowercase(), url));
        }
    }

    let is_of_git = |url: &str| {
        ["git", "bitbucket", "codeberg"].iter().any(|word| url.contains(word)) && !url.contains(".github.io")
    };
    let (_, url) = URL_LABELS.iter().enumerate().find_map(|(rank, wanted)| {
        // The first labels are proof enough. Under the others, the address must look like a repository's.
        labelled_urls.iter().find(|(label, url)| label.contains(wanted) && (rank < 3 || is_of_git(url)))
    })?;
    let end =
        PAGE_PATHS.iter().chain(&["#", "?"]).filter_map(|page| url.find(page)).min().unwrap_or(url.len());
    Some(url[..end].trim_end_matches('/').to_owned())
}

/// Returns the `@TAG` of the sdist's version, and a sentence to add if the tag is not certain.
fn revision_of_release(workspace: &Workspace, url: &str) -> (String, String) {
    let Some(version) = &workspace.project().sdist_version else { return Default::default() };
    let Some(tags) = list_tags(workspace, url) else {
        return (format!("@v{version}"), format!(" If there is no such tag, it may be called {version}."));
    };
    let is_of_version = |tag: &&String| {
        tag.strip_suffix(version.as_str())
            .is_some_and(|prefix| !prefix.ends_with(|c: char| c.is_ascii_digit() || c == '.'))
    };
    match tags.iter().filter(is_of_version).min_by_key(|tag| tag.len()) {
        Some(tag) => (format!("@{tag}"), String::new()),
        None => (String::new(), format!(" It has no tag for {version}, so this builds its newest commit.")),
    }
}

/// Returns `None` if the repository cannot be reached.
fn list_tags(workspace: &Workspace, url: &str) -> Option<Vec<String>> {
    let mut env = workspace.host().env.clone();
    env.set("GIT_TERMINAL_PROMPT", "0");
    let git = env.which("git").filter(|_| !workspace.settings().offline)?;
    let listing =
        run_probe(&git, &["-c", "credential.helper=", "ls-remote", "--tags", "--refs", "--", url], &env)
            .ok()?;
    Some(
        listing
            .lines()
            .filter_map(|line| line.split_once("refs/tags/"))
            .map(|(_, tag)| tag.to_owned())
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_repository_is_found_under_any_of_its_usual_labels() {
        for (fields, expected) in [
            ("Home-page: https://example.com/a/b.git", Some("https://example.com/a/b.git")),
            ("Home-page: https://git.example.com/a/b/tree/main/python", Some("https://git.example.com/a/b")),
            (
                "Home-page: https://example.com\nProject-URL: Source Code, https://example.com/a/b/",
                Some("https://example.com/a/b"),
            ),
            (
                "Project-URL: Bug Tracker, https://git.example.com/a/b/issues",
                Some("https://git.example.com/a/b"),
            ),
            ("Home-page: https://example.com/manual", None),
            ("Home-page: UNKNOWN\n\nSource: https://example.com/in/the/description", None),
        ] {
            assert_eq!(repository_in(&format!("Name: b\n{fields}\n")).as_deref(), expected, "{fields}");
        }
    }
}
