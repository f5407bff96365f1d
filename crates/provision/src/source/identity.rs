//! Detects whether a source's content has changed since something was built from it.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, CacheBucket};
use gpuwheel_model::{Requirement, Result, digest, fingerprint, paths::path_from_file_url};
use walkdir::WalkDir;

use super::{ProjectSource, UrlFragment, git::is_full_commit_id};
use crate::{Provisioner, WorkDir, cache_entry::write_receipt};

/// A value for cache keys that changes whenever a source's content does.
///
/// For a local source, it lists each file's relative path and digest. For a remote source, the path is
/// empty, and the text is a commit id or the archive's digest.
pub type SourceIdentity = Vec<(Utf8PathBuf, String)>;

impl Provisioner<'_> {
    /// Returns the identity of the current content of `source`.
    ///
    /// It is empty if the source's own text fixes the content, as a hash or a full commit id does.
    pub fn source_identity(&self, source: &ProjectSource, work_dir: &Utf8Path) -> Result<SourceIdentity> {
        match source {
            ProjectSource::Directory(path) | ProjectSource::Archive(path, _) => local_identity(path),
            ProjectSource::ArchiveUrl(url, fragment) if !fragment.has_hash() => {
                self.remote_identity(url, "", || {
                    let archive = self.download_archive(url, &[], work_dir)?;
                    Ok(vec![digest::of_file(&archive)?])
                })
            }
            ProjectSource::Git { url, revision, .. }
                if !revision.as_deref().is_some_and(is_full_commit_id) =>
            {
                let revision = revision.as_deref();
                self.remote_identity(url, revision.unwrap_or_default(), || {
                    self.list_remote_commits(url, revision)
                })
            }
            _ => Ok(SourceIdentity::new()),
        }
    }

    /// Returns, by package name, the identity of each requirement that names a URL, such as
    /// `tool @ git+https://host/tool@main`.
    pub(crate) fn url_requirement_identities(
        &self,
        requirements: &[Requirement],
    ) -> Result<BTreeMap<String, SourceIdentity>> {
        let mut identities = BTreeMap::new();
        for requirement in requirements {
            let Some(url) = requirement.url() else { continue };
            let source = source_for_requirement_url(url)?;
            let work_dir = WorkDir::new(self.cache, self.cancel)?;
            identities.insert(requirement.name().to_owned(), self.source_identity(&source, work_dir.path())?);
        }
        Ok(identities)
    }

    /// Calls `query_server` for the commit ids or the digest at `url`, and saves the answer.
    ///
    /// If `--offline` forbids that, it returns the answer that an earlier run saved.
    fn remote_identity(
        &self,
        url: &str,
        revision: &str,
        query_server: impl FnOnce() -> Result<Vec<String>>,
    ) -> Result<SourceIdentity> {
        let entry =
            self.cache.entry_dir(CacheBucket::Sources, &format!("answer-{}", fingerprint(&(url, revision))));
        if !self.may_fetch(url) {
            return Ok(Cache::read_receipt(&entry).unwrap_or_default());
        }

        let identity: SourceIdentity =
            query_server()?.into_iter().map(|id| (Utf8PathBuf::new(), id)).collect();
        write_receipt(&entry, &identity)?;
        Ok(identity)
    }
}

/// Describes a requirement's URL as a source, only so that its identity can be computed.
///
/// The URL may name a wheel, which [`ProjectSource::parse`] would reject.
fn source_for_requirement_url(full_url: &str) -> Result<ProjectSource> {
    let (url, fragment) = full_url.split_once('#').unwrap_or((full_url, ""));
    if let Some(path) = path_from_file_url(url) {
        Ok(ProjectSource::Directory(path))
    } else if url.starts_with("git+") {
        ProjectSource::parse(full_url)
    } else if url.starts_with("http") {
        Ok(ProjectSource::ArchiveUrl(url.to_owned(), UrlFragment::parse(fragment)?))
    } else {
        Ok(ProjectSource::Directory(url.into()))
    }
}

/// Hashes the file at `root`, or every file under it apart from those in `.git`.
fn local_identity(root: &Utf8Path) -> Result<SourceIdentity> {
    let walker = WalkDir::new(root).follow_links(true).sort_by_file_name();
    let mut identity = SourceIdentity::new();
    // Errors are skipped, because a dangling or circular link holds nothing to build from.
    for file in walker.into_iter().filter_entry(|file| file.file_name() != ".git").flatten() {
        if file.file_type().is_file() {
            let path = Utf8PathBuf::try_from(file.into_path())?;
            identity.push((path.strip_prefix(root)?.to_owned(), digest::of_file(&path)?));
        }
    }
    Ok(identity)
}
