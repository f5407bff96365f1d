//! Tells whether a source's content has changed since something was built from it.

use std::collections::BTreeMap;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Shelf};
use gpuwheel_model::{digest, fingerprint, paths::path_of_url, text};

use super::{Fragment, Source, git::is_commit};
use crate::{Provisioner, WorkDir};

/// Each file's path with its digest, or an empty path with a commit or an archive's digest.
pub type Identity = Vec<(Utf8PathBuf, String)>;

impl Provisioner<'_> {
    /// Changes whenever the content does. It is empty where the address itself fixes the content.
    pub fn identify(&self, source: &Source, work: &Utf8Path) -> Result<Identity> {
        match source {
            Source::Directory(root) | Source::Archive(root, _) => files_under(root),
            Source::ArchiveUrl(url, fragment) if !fragment.has_hash() => {
                self.ask_or_recall(url, "", || Ok(vec![digest::of_file(&self.download(url, &[], work)?)?]))
            }
            Source::Git { url, revision, .. } if !revision.as_deref().is_some_and(is_commit) => {
                let revision = revision.as_deref();
                self.ask_or_recall(url, revision.unwrap_or_default(), || self.commits_of(url, revision))
            }
            _ => Ok(Identity::new()),
        }
    }

    /// The same for each of `requirements` that names an address, as in `helper @ git+https://host/helper@main`.
    pub(crate) fn identify_addresses(&self, requirements: &[String]) -> Result<BTreeMap<String, Identity>> {
        let mut identities = BTreeMap::new();
        for requirement in requirements {
            let Some((_, address)) = requirement.split_once('@') else { continue };
            let address = address.split_whitespace().next().unwrap_or_default().trim_end_matches(';');
            let (url, fragment) = address.split_once('#').unwrap_or((address, ""));
            // It may be a wheel, which is no source.
            let source = match path_of_url(url) {
                Some(path) => Source::Directory(path),
                None if url.starts_with("git+") => Source::parse(address)?,
                None if url.starts_with("http") => {
                    Source::ArchiveUrl(url.to_owned(), Fragment::parse(fragment)?)
                }
                None => Source::Directory(url.into()),
            };
            let identity = self.identify(&source, WorkDir::new(self.cache)?.path())?;
            identities.insert(text::split_requirement(requirement).0, identity);
        }
        Ok(identities)
    }

    /// With `--offline`, the last answer stands for an address that cannot be reached.
    fn ask_or_recall(
        &self,
        url: &str,
        revision: &str,
        ask: impl FnOnce() -> Result<Vec<String>>,
    ) -> Result<Identity> {
        let memory = self.cache.entry(Shelf::Sources, &format!("answer-{}", fingerprint(&(url, revision))));
        if self.refuse_offline(url).is_err() {
            return Ok(Cache::receipt(&memory).unwrap_or_default());
        }
        let identity: Identity = ask()?.into_iter().map(|it| (Utf8PathBuf::new(), it)).collect();
        self.remember(&memory, &identity)?;
        Ok(identity)
    }
}

fn files_under(root: &Utf8Path) -> Result<Identity> {
    let walk = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name();
    let mut files = Identity::new();
    // A link that leads nowhere, or in a circle, holds nothing to build from.
    for entry in walk.into_iter().filter_entry(|it| it.file_name() != ".git").flatten() {
        if entry.file_type().is_file() {
            let path = Utf8PathBuf::try_from(entry.into_path())?;
            files.push((path.strip_prefix(root)?.to_owned(), digest::of_file(&path)?));
        }
    }
    Ok(files)
}
