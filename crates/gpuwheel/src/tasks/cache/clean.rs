//! `cache clean`: empties some of the cache's buckets, without ever removing a file that gpuwheel did not make.

use camino::Utf8PathBuf;
use gpuwheel_build::Context;
use gpuwheel_host::{Cache, CacheBucket, list_dir};
use gpuwheel_model::{Cause, Failure, Result, size::human, text};
use serde_json::json;

use super::{disk_usage::DiskUsage, ownership, parts};
use crate::output::Console;

pub(super) fn run(
    cache: &Cache,
    buckets: &[CacheBucket],
    context: &Context,
    console: &Console,
) -> Result<()> {
    let mut bucket_dirs: Vec<_> = buckets.iter().map(|bucket| cache.bucket_dir(*bucket)).collect();
    bucket_dirs.retain(|dir| dir.exists());

    let mut removed_bytes = 0;
    if !bucket_dirs.is_empty() {
        check_root_holds_only_the_cache(cache)?;
        check_is_gpuwheel_cache(cache, buckets)?;
        let _lock =
            gpuwheel_process::lock(&cache.root.join(Cache::IN_USE_LOCK_FILE), &context.cancel, || {
                console.note("waiting", "another gpuwheel is using the cache");
            })?;

        let contents = BucketContents::list(cache, buckets);
        removed_bytes = remove_entries(cache, &contents.made_by_gpuwheel)?;
        for dir in &bucket_dirs {
            // This fails for a folder that still holds something, which is as it should be.
            let _ = std::fs::remove_dir(dir);
        }
        if let Some(example) = contents.foreign.first() {
            let count = text::count(contents.foreign.len(), "item");
            console.note("kept", &format!("{count} that gpuwheel did not make, such as {example}"));
        }
    }

    console.note("removed", &human(removed_bytes));
    console.result(json!({ "removed_bytes": removed_bytes }), "");
    Ok(())
}

/// The files and folders directly inside some buckets, sorted by who made them.
#[derive(Default)]
struct BucketContents {
    made_by_gpuwheel: Vec<Utf8PathBuf>,
    foreign: Vec<Utf8PathBuf>,
}

impl BucketContents {
    fn list(cache: &Cache, buckets: &[CacheBucket]) -> Self {
        let mut contents = Self::default();
        for &bucket in buckets {
            for path in list_dir(cache.bucket_dir(bucket)) {
                if ownership::is_made_by_gpuwheel(bucket, &path) {
                    contents.made_by_gpuwheel.push(path);
                } else {
                    contents.foreign.push(path);
                }
            }
        }
        contents
    }
}

/// Fails if the cache's folder is also used for something else.
/// If `--cache-dir` names the home folder, for example, then `downloads` may be the user's own.
fn check_root_holds_only_the_cache(cache: &Cache) -> Result<()> {
    const EXPECTED_NAMES: [&str; 4] =
        [Cache::IN_USE_LOCK_FILE, Cache::MARKER_FILE, "lost+found", ".DS_Store"];

    let mut buckets = parts::all_buckets();
    buckets.push(CacheBucket::Projects);
    for path in list_dir(&cache.root) {
        let is_bucket = buckets.iter().any(|bucket| cache.bucket_dir(*bucket) == path);
        if !is_bucket && !EXPECTED_NAMES.contains(&path.file_name().unwrap_or_default()) {
            return Err(Failure::new(
                Cause::BadUsage,
                format!("{} also holds {path}, which is not gpuwheel's", cache.root),
                "Check --cache-dir, or remove the cache's folders yourself.",
            ));
        }
    }
    Ok(())
}

/// Fails if the folder has no marker file and one of `buckets` holds something foreign.
/// A missing marker alone is no error, because CI systems restore single parts of a cache without it.
fn check_is_gpuwheel_cache(cache: &Cache, buckets: &[CacheBucket]) -> Result<()> {
    if !ownership::has_marker(cache)
        && let Some(foreign) = BucketContents::list(cache, buckets).foreign.first()
    {
        let message = format!("{} is not gpuwheel's cache: it has no mark, and holds {foreign}", cache.root);
        return Err(Failure::new(Cause::BadUsage, message, "Check --cache-dir."));
    }
    Ok(())
}

/// Removes files and folders from the cache, and returns the number of bytes that they took.
///
/// Each is first moved into a temporary folder. If it were deleted where it is and that was interrupted,
/// a later build would take the remains for a complete entry.
fn remove_entries(cache: &Cache, entries: &[Utf8PathBuf]) -> Result<u64> {
    let trash_parent = cache.bucket_dir(CacheBucket::Projects);
    fs_err::create_dir_all(&trash_parent)?;
    let trash = tempfile::Builder::new().prefix("removed-").tempdir_in(&trash_parent)?;

    let mut disk_usage = DiskUsage::default();
    let mut removed_bytes = 0;
    for (index, entry) in entries.iter().enumerate() {
        removed_bytes += disk_usage.measure(entry);
        fs_err::rename(entry, trash.path().join(index.to_string()))?;
    }
    trash.close()?;
    Ok(removed_bytes)
}
