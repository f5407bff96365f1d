//! Turns what the user named into a folder of sources.

mod fetch;
mod fragment;
mod git;
mod identity;
mod unpack;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::project::Project;
use gpuwheel_model::{
    Cause, Failure,
    paths::{path_of_url, real_path},
    text,
};

pub use self::{fragment::Fragment, identity::Identity};

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Directory(Utf8PathBuf),
    Archive(Utf8PathBuf, Fragment),
    ArchiveUrl(String, Fragment),
    Git { url: String, revision: Option<String>, subdirectory: Option<String> },
    Requirement(String),
}

/// What a source holds, by which its top folder is found in an archive.
#[derive(Clone, Copy, Debug)]
pub enum Contents {
    Python,
    Cmake,
}

impl Contents {
    pub fn is_at(self, dir: &Utf8Path) -> bool {
        match self {
            Self::Python => Project::is_at(dir),
            Self::Cmake => dir.join("CMakeLists.txt").is_file(),
        }
    }

    fn not_in(self, archive: &Utf8Path) -> Failure {
        match self {
            Self::Python => bad_input(format!("{archive} does not hold one Python project")),
            Self::Cmake => Failure::new(
                Cause::BadInput,
                format!("{archive} does not hold one CMake project"),
                "Give an archive with a CMakeLists.txt at its top, or in one folder there.",
            ),
        }
    }
}

const ARCHIVE_ENDINGS: [&str; 4] = [".tar.gz", ".tgz", ".tar", ".zip"];

fn is_archive(name: &str) -> bool {
    ARCHIVE_ENDINGS.iter().any(|ending| name.to_lowercase().ends_with(ending))
}

fn bad_input(problem: String) -> Failure {
    let remedy = "Name a project's folder, an sdist (.tar.gz or .zip), a git URL, or a requirement such as causal-conv1d==1.7.0.";
    Failure::new(Cause::BadInput, problem, remedy)
}

impl Source {
    pub fn parse(given: &str) -> Result<Self, Failure> {
        if let Ok(path) = real_path(given) {
            return Self::at(path, given);
        }
        let (name, rest) = text::split_requirement(given);
        // PEP 508's `name @ url`.
        if let Some(url) = rest.strip_prefix('@').filter(|url| url.contains("://")) {
            return Self::parse(url.trim());
        }
        if given.contains("://") || given.starts_with("git@") {
            return Self::at_url(given);
        }
        if given.contains(['/', '\\'])
            || given.starts_with('.')
            || is_archive(given)
            || given.ends_with(".whl")
        {
            return Err(bad_input(format!("{given} does not exist")));
        }
        let starts_well = given.starts_with(|c: char| c.is_ascii_alphanumeric());
        if name.is_empty()
            || !starts_well
            || given.contains(char::is_control)
            || !(rest.is_empty() || rest.starts_with(['[', '=', '<', '>', '~', '!']))
        {
            return Err(bad_input(format!("`{given}` is neither a path nor a requirement")));
        }
        Ok(Self::Requirement(given.trim().to_owned()))
    }

    fn at(path: Utf8PathBuf, given: &str) -> Result<Self, Failure> {
        match (path.file_name(), path.parent()) {
            _ if path.is_dir() => Ok(Self::Directory(path)),
            (Some("pyproject.toml" | "setup.py"), Some(dir)) => Ok(Self::Directory(dir.to_owned())),
            (Some(name), _) if is_archive(name) && path.is_file() => {
                Ok(Self::Archive(path, Fragment::default()))
            }
            _ => Err(bad_input(format!("{given} is not a source archive"))),
        }
    }

    fn at_url(given: &str) -> Result<Self, Failure> {
        let (url, fragment) = given.split_once('#').unwrap_or((given, ""));
        let fragment = Fragment::parse(fragment)?;
        let no_archive = || bad_input(format!("{url} is not an archive, so its hash cannot be checked"));
        if let Some(path) = path_of_url(url) {
            let found = real_path(&path).map_err(|_| bad_input(format!("{path} does not exist")))?;
            return match Self::at(found, path.as_str())? {
                Self::Archive(path, _) => Ok(Self::Archive(path, fragment)),
                Self::Directory(dir) if !fragment.has_hash() => {
                    Ok(Self::Directory(inside(dir, fragment.subdirectory.as_deref())?))
                }
                _ => Err(no_archive()),
            };
        }
        // A download link need not end like an archive, and only an archive has a hash.
        if url.starts_with("http")
            && (fragment.has_hash() || is_archive(url.split('?').next().unwrap_or(url)))
        {
            return Ok(Self::ArchiveUrl(url.to_owned(), fragment));
        }
        if fragment.has_hash() {
            return Err(no_archive());
        }
        let url = url.strip_prefix("git+").unwrap_or(url);
        // An `@` before the path belongs to the user's name.
        let host_start = url.find("://").map_or(0, |at| at + 3);
        let path_start = url[host_start..]
            .find(if host_start == 0 { ':' } else { '/' })
            .map_or(url.len(), |at| host_start + at);
        let (url, revision) = match url[path_start..].split_once('@') {
            Some((path, revision)) => (&url[..path_start + path.len()], Some(revision)),
            None => (url, None),
        };
        if revision.is_some_and(|revision| revision.is_empty() || revision.starts_with('-')) {
            return Err(bad_input(format!("{given} has an invalid revision")));
        }
        Ok(Self::Git {
            url: url.to_owned(),
            revision: revision.map(str::to_owned),
            subdirectory: fragment.subdirectory,
        })
    }
}

/// The folder that a URL's `subdirectory` names.
fn inside(root: Utf8PathBuf, subdirectory: Option<&str>) -> Result<Utf8PathBuf, Failure> {
    let Some(subdirectory) = subdirectory else { return Ok(root) };
    real_path(root.join(subdirectory)).ok().filter(|dir| dir.is_dir()).ok_or_else(|| {
        let message = format!("the source has no folder `{subdirectory}`");
        Failure::new(Cause::BadInput, message, "Correct `subdirectory` in the URL.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn git(url: &str, revision: Option<&str>, subdirectory: Option<&str>) -> Source {
        Source::Git {
            url: url.into(),
            revision: revision.map(Into::into),
            subdirectory: subdirectory.map(Into::into),
        }
    }

    #[test]
    fn tells_the_kinds_apart() {
        for (given, expected) in [
            ("causal-conv1d==1.7.0", Source::Requirement("causal-conv1d==1.7.0".into())),
            (
                "https://example.com/a-1.tar.gz#egg=a",
                Source::ArchiveUrl("https://example.com/a-1.tar.gz".into(), Fragment::default()),
            ),
            ("https://example.com/o/r", git("https://example.com/o/r", None, None)),
            ("git@example.com:o/r.git@v1", git("git@example.com:o/r.git", Some("v1"), None)),
            (
                "a @ git+ssh://git@example.com/r@dev/x#subdirectory=hopper",
                git("ssh://git@example.com/r", Some("dev/x"), Some("hopper")),
            ),
            ("git+file:///srv/r@main", git("file:///srv/r", Some("main"), None)),
        ] {
            assert_eq!(Source::parse(given).unwrap(), expected);
        }
    }

    #[test]
    fn a_mistyped_path_is_never_looked_up_on_an_index() {
        for bad in [
            "",
            "./nowhere",
            "no/where",
            "nowhere.tar.gz",
            "-r x",
            "a b",
            "a==1\n-e .",
            "git+https://example.com/r@--upload-pack=x",
            "git+https://example.com/r#md5=900150983cd24fb0d6963f7d28e17f72",
        ] {
            assert_eq!(Source::parse(bad).unwrap_err().cause, Cause::BadInput, "{bad}");
        }
    }
}
