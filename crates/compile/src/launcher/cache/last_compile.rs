//! Records the inputs of each source's last compile, in order to tell the user why the cache missed.
//!
//! The record plays no part in deciding whether an object may be reused.

use std::{collections::HashSet, fs};

use camino::Utf8PathBuf;
use gpuwheel_model::{digest, fingerprint, text};
use gpuwheel_process::write_atomically;

use super::{key::CacheKey, portable_path, reason::NotCachedReason};
use crate::object_store::{LAST_COMPILES_FOLDER, ObjectStore};

/// An explanation names at most this many new options.
const MAX_OPTIONS_SHOWN: usize = 3;

/// The record of one source's last compile.
///
/// Its first line holds a digest of each word of the cache key. The words themselves are not stored,
/// because options may hold secrets. Each further line holds the digest and the portable path of a file
/// that was read.
pub(super) struct LastCompile {
    path: Utf8PathBuf,
}

impl LastCompile {
    /// Locates the record for the job called `job_name`, which need not exist yet.
    pub(super) fn new(store: &ObjectStore, job_name: &str) -> Self {
        let file_name = fingerprint(&(&store.project_id, job_name));
        Self { path: store.dir.join(LAST_COMPILES_FOLDER).join(file_name) }
    }

    /// Writes the record. `files` yields the portable path and the content of each file that was read.
    /// Errors are ignored, because losing the record costs only an explanation.
    pub(super) fn record<'a>(&self, key: &CacheKey, files: impl Iterator<Item = (&'a str, &'a [u8])>) {
        let mut record = word_digests(key).join(" ");
        for (path, content) in files {
            record += &format!("\n{} {path}", short_digest(content));
        }
        let _ = write_atomically(&self.path, record.as_bytes());
    }

    /// Returns the first difference between the last compile and the one that `key` describes.
    pub(super) fn explain_miss(&self, key: &CacheKey) -> NotCachedReason {
        let Ok(record) = fs::read_to_string(&self.path) else {
            return "the cache has no object of it yet".into();
        };
        let mut lines = record.lines();

        let old_digests: Vec<_> = lines.next().unwrap_or_default().split(' ').collect();
        if let Some(reason) = explain_key_change(&old_digests, key) {
            return reason;
        }

        for (old_digest, portable) in lines.filter_map(|line| line.split_once(' ')) {
            let Some(path) = portable_path::resolve(portable, &key.numbered_dirs) else { continue };
            let Ok(content) = fs::read(&path) else { return format!("{path} is gone").into() };
            if short_digest(&content) != old_digest {
                return format!("{path} has changed").into();
            }
        }
        "its object is no longer in the cache, or depends on the date".into()
    }
}

/// Says how `key` differs from the key whose words had `old_digests`, or returns `None` if it does not.
fn explain_key_change(old_digests: &[&str], key: &CacheKey) -> Option<NotCachedReason> {
    let new_digests = word_digests(key);
    if old_digests == new_digests {
        return None;
    }

    let new_compiler = &new_digests[..CacheKey::COMPILER_WORD_COUNT];
    if old_digests
        .get(..CacheKey::COMPILER_WORD_COUNT)
        .is_none_or(|old_compiler| old_compiler != new_compiler)
    {
        return Some("the compiler has changed".into());
    }

    let old_digests: HashSet<&str> = old_digests.iter().copied().collect();
    let mut new_options = Vec::new();
    for (word, digest) in key.words.iter().zip(&new_digests) {
        // A folder's number, such as `<3>`, and the CPU's multi-line description would tell the user nothing.
        let is_readable = !word.starts_with('<') && !word.contains('\n');
        if is_readable && !old_digests.contains(digest.as_str()) {
            new_options.push(word);
        }
    }

    let shown = text::join(new_options.into_iter().take(MAX_OPTIONS_SHOWN), " ");
    if shown.is_empty() {
        return Some("its options, variables or include folders have changed".into());
    }
    Some(format!("these options or variables are new: {shown}").into())
}

fn word_digests(key: &CacheKey) -> Vec<String> {
    key.words.iter().map(|word| short_digest(word.as_bytes())).collect()
}

fn short_digest(bytes: &[u8]) -> String {
    digest::of_bytes(bytes)[..8].to_owned()
}
