//! Records which files a compile read, and checks later that the same compile would find the same files.
//!
//! The cache backend compares the contents of the files that were read. That is not enough, because a
//! file that was *not* read can also change the result:
//!
//! - a *shadowing header* has the same name as one that was read, and may be found in its place;
//! - a file that `__has_include` failed to find may have appeared since.
//!
//! So a snapshot also lists every other file that exists under any of those names, and a cached object
//! is used only while that list stays the same.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    env,
};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, digest, fingerprint};
use same_file::Handle;
use serde::{Deserialize, Serialize};

use super::{
    has_include,
    key::CacheKey,
    portable_path::{self, SOURCE_DIR_NUMBER},
    reason::{DAMAGED_ENTRY, NotCachedReason},
    source_scan,
};

/// The system folder that Unix compilers search last.
const LAST_SYSTEM_DIR: &str = "/usr/include";

/// The files that one compile read, and the facts about its include folders that the object depends on.
#[derive(Serialize, Deserialize)]
pub(super) struct HeaderSnapshot {
    /// For each file that was read, in the compiler's order, every portable path that leads to it.
    #[serde(rename = "read")]
    files_read: Vec<Vec<String>>,
    /// The names that `__has_include` asks about in any of those files.
    #[serde(rename = "tested")]
    queried_names: BTreeSet<String>,
    /// The folders that are searched because a file in them looks for a header beside itself.
    #[serde(rename = "beside")]
    includer_dirs: BTreeSet<String>,
    /// The files that were not read, but exist in a searched folder under the name of a file that was
    /// read or queried.
    #[serde(rename = "rivals")]
    shadowing_headers: BTreeSet<String>,
    /// A digest of the files that were read and that share a name with a shadowing header. ccache
    /// cannot tell a header from a copy of it, and may have compared the wrong one.
    #[serde(rename = "contested")]
    shadowed_files_digest: String,
    /// The real paths of the numbered folders, if a file was read from outside them and outside the
    /// system's folders. The object is then valid only while the folders stay where they are.
    #[serde(rename = "pinned")]
    required_dirs: Option<Vec<Utf8PathBuf>>,
}

impl HeaderSnapshot {
    /// Returns one portable path for each file that was read, in the compiler's order.
    pub(super) fn primary_paths(&self) -> impl Iterator<Item = &str> {
        self.files_read.iter().map(|paths| paths[0].as_str())
    }

    /// Returns every portable path of every file that was read. The backend must compare them all.
    pub(super) fn all_portable_paths(&self) -> impl Iterator<Item = &str> {
        self.files_read.iter().flatten().map(String::as_str)
    }

    /// Whether each file has a portable path that agrees with the path that the compiler listed for it.
    ///
    /// If not, [`portable_path::normalize`] followed a link below an include folder. That link could
    /// later be pointed elsewhere without the cache noticing.
    pub(super) fn matches_listed_paths(&self, listed_paths: &[Utf8PathBuf]) -> bool {
        self.files_read
            .iter()
            .zip(listed_paths)
            .all(|(portable_paths, listed)| agrees_with_listed_path(portable_paths, listed))
    }
}

fn agrees_with_listed_path(portable_paths: &[String], listed: &Utf8Path) -> bool {
    let listed = match camino::absolute_utf8(listed) {
        Ok(absolute) => Os::CURRENT.with_forward_slashes(absolute).to_lowercase(),
        Err(_) => String::new(),
    };
    let is_suffix_of_listed = |portable: &String| match portable.find('/') {
        Some(first_slash) => listed.ends_with(&portable[first_slash..].to_lowercase()),
        None => false,
    };
    // A short name such as `PROGRA~1` differs from the real path even though no link is involved.
    let is_short_name_outside_include_dirs =
        listed.contains('~') && Utf8Path::new(&portable_paths[0]).is_absolute();
    portable_paths.iter().any(is_suffix_of_listed) || is_short_name_outside_include_dirs
}

/// Searches one compile's include folders, in order to take or to verify a [`HeaderSnapshot`].
pub(super) struct HeaderResolver<'a> {
    key: &'a CacheKey,
    /// The lowercase names in each folder that has been listed so far.
    ///
    /// Many file systems ignore case. A match here only means that the file is worth looking for.
    listings: HashMap<Utf8PathBuf, HashSet<String>>,
}

impl<'a> HeaderResolver<'a> {
    pub(super) fn new(key: &'a CacheKey) -> Self {
        Self { key, listings: HashMap::new() }
    }

    /// Takes a snapshot for a compile that read `files`, whose bytes are in `contents`. It fails if the
    /// object may depend on something that a snapshot cannot hold.
    pub(super) fn take_snapshot(
        &mut self,
        files: &[Utf8PathBuf],
        contents: &[Vec<u8>],
    ) -> Result<HeaderSnapshot, NotCachedReason> {
        let mut files_read = Vec::new();
        for file in files {
            files_read.push(self.portable_paths_of(file).ok_or_else(|| format!("{file} cannot be opened"))?);
        }

        for (file, content) in files.iter().zip(contents) {
            check_for_hidden_inputs(file.as_str(), content)?;
        }
        for option in &self.key.words {
            check_for_hidden_inputs("an option", option.as_bytes())?;
        }

        let queries = has_include::find_queries(contents, &self.key.words)?;
        let mut includer_dirs = BTreeSet::new();
        for (index, (paths, content)) in files_read.iter().zip(contents).enumerate() {
            // On Windows every file counts, because cl also searches beside each file that led to the
            // one with the `#include`.
            let searches_own_dir = cfg!(windows)
                || queries.querying_files.contains(&index)
                || source_scan::has_quoted_include(content);
            if searches_own_dir && let Some(dir) = parent_of(&paths[0]) {
                includer_dirs.insert(dir.to_owned());
            }
        }

        let mut snapshot = HeaderSnapshot {
            files_read,
            queried_names: queries.names,
            includer_dirs,
            shadowing_headers: BTreeSet::new(),
            shadowed_files_digest: String::new(),
            required_dirs: None,
        };
        if snapshot.primary_paths().any(|path| Utf8Path::new(path).is_absolute() && !is_system_header(path)) {
            snapshot.required_dirs = Some(self.key.numbered_dirs.clone());
        }
        snapshot.shadowing_headers = self.find_shadowing_headers(&snapshot)?;
        snapshot.shadowed_files_digest = self.digest_shadowed_files(&snapshot);
        Ok(snapshot)
    }

    /// Checks that `snapshot` still holds, and returns the files that the compile would read in
    /// this checkout.
    pub(super) fn verify(&mut self, snapshot: &HeaderSnapshot) -> Result<Vec<Utf8PathBuf>, NotCachedReason> {
        if snapshot.required_dirs.as_ref().is_some_and(|dirs| *dirs != self.key.numbered_dirs) {
            return Err("it includes a file from outside its include folders, and those have moved".into());
        }

        let shadowing_headers = self.find_shadowing_headers(snapshot)?;
        if let Some(header) = shadowing_headers.symmetric_difference(&snapshot.shadowing_headers).next() {
            let path = self.resolve(header).unwrap_or_default();
            let change = if shadowing_headers.contains(header) { "is new" } else { "is gone" };
            return Err(
                format!("{path} {change}, and an `#include` or `__has_include` may look for it").into()
            );
        }
        if self.digest_shadowed_files(snapshot) != snapshot.shadowed_files_digest {
            return Err("one of two headers with the same name has changed".into());
        }

        let mut files = Vec::new();
        for path in snapshot.all_portable_paths() {
            files
                .push(portable_path::resolve(path, &self.key.numbered_dirs_as_written).ok_or(DAMAGED_ENTRY)?);
        }
        Ok(files)
    }

    /// Returns every portable path that leads to `file`, or `None` if the file cannot be opened.
    fn portable_paths_of(&mut self, file: &Utf8Path) -> Option<Vec<String>> {
        let file_identity = Handle::from_path(file).ok()?;
        let mut include_names: Vec<&str> = path_suffixes(file.as_str()).collect();
        if file.is_relative() {
            include_names.push(file.as_str());
        }

        let mut paths = Vec::new();
        for name in include_names {
            // A longer path through a Python environment or a build folder exists only in this checkout.
            let is_checkout_specific = name.contains("site-packages/") || name.contains("gpuwheel-");
            if is_checkout_specific && !paths.is_empty() {
                break;
            }
            for (number, dir) in self.key.numbered_dirs.iter().enumerate().skip(SOURCE_DIR_NUMBER) {
                if self.list_dir(dir).contains(&lowercase_first_component(name))
                    && Handle::from_path(dir.join(name)).is_ok_and(|identity| identity == file_identity)
                {
                    paths.push(format!("{number}/{name}"));
                }
            }
        }

        if paths.is_empty() {
            paths.push(Os::CURRENT.with_forward_slashes(camino::absolute_utf8(file).ok()?));
        }
        Some(paths)
    }

    /// Returns the files that were not read, but that an `#include` or `__has_include` could find.
    ///
    /// On Unix it fails if a searched folder holds a precompiled header, because the compiler may use
    /// that without listing what it contains. cl uses one only when an option says so.
    fn find_shadowing_headers(
        &mut self,
        snapshot: &HeaderSnapshot,
    ) -> Result<BTreeSet<String>, NotCachedReason> {
        let paths_read: HashSet<&str> = snapshot.all_portable_paths().collect();
        let names_by_first_component = group_include_names(&paths_read, &snapshot.queried_names);

        // A query for an absolute path depends on no folder.
        let is_existing_absolute_path = |name: &Utf8Path| name.is_absolute() && name.is_file();
        let mut shadowing_headers: BTreeSet<String> = snapshot
            .queried_names
            .iter()
            .filter(|name| is_existing_absolute_path(Utf8Path::new(name)))
            .cloned()
            .collect();

        for portable_dir in self.searched_dirs(snapshot) {
            let dir = self.resolve(&format!("{portable_dir}/")).ok_or(DAMAGED_ENTRY)?;
            let listing = self.list_dir(&dir);
            if cfg!(unix) && listing.iter().any(|name| name.ends_with(".gch") || name.ends_with(".pch")) {
                return Err(format!("{dir} holds a precompiled header").into());
            }

            // A header in the folder that is searched last shadows nothing, so it matters only if
            // it is queried.
            let is_searched_last =
                portable_dir == LAST_SYSTEM_DIR && !snapshot.includer_dirs.contains(&portable_dir);
            for &name in listing.iter().filter_map(|entry| names_by_first_component.get(entry)).flatten() {
                if is_searched_last && !snapshot.queried_names.contains(name) {
                    continue;
                }
                let candidate = format!("{portable_dir}/{name}");
                if !paths_read.contains(candidate.as_str()) && dir.join(name).is_file() {
                    shadowing_headers.insert(candidate);
                }
            }
        }
        Ok(shadowing_headers)
    }

    /// Returns the portable paths of all folders in which the compiler may look for a header.
    fn searched_dirs(&self, snapshot: &HeaderSnapshot) -> BTreeSet<String> {
        let mut dirs = snapshot.includer_dirs.clone();
        dirs.extend((SOURCE_DIR_NUMBER..self.key.numbered_dirs.len()).map(|number| number.to_string()));

        // Every Unix compiler searches these, so installing a system package can change a compile.
        if cfg!(unix) {
            dirs.insert("/usr/local/include".to_owned());
            dirs.insert(format!("/usr/include/{}-linux-gnu", env::consts::ARCH));
            dirs.insert(LAST_SYSTEM_DIR.to_owned());
        }

        // A precompiled header would be beside one of the project's own headers.
        for path in snapshot.primary_paths() {
            if self.resolve(path).is_some_and(|file| self.is_project_file(&file))
                && let Some(dir) = parent_of(path)
            {
                dirs.insert(dir.to_owned());
            }
        }
        dirs
    }

    /// Returns a digest of the files that were read and that have the same file name as a shadowing header.
    fn digest_shadowed_files(&self, snapshot: &HeaderSnapshot) -> String {
        let shadowed_names: HashSet<_> =
            snapshot.shadowing_headers.iter().filter_map(|header| file_name_of(header)).collect();
        let digests: Vec<Option<String>> = snapshot
            .primary_paths()
            .filter(|path| file_name_of(path).is_some_and(|name| shadowed_names.contains(name)))
            .map(|path| digest::of_file(&self.resolve(path)?).ok())
            .collect();
        fingerprint(&digests)
    }

    fn resolve(&self, path: &str) -> Option<Utf8PathBuf> {
        portable_path::resolve(path, &self.key.numbered_dirs)
    }

    /// Whether `file` is below the project's root, the working folder or the source's folder, and is
    /// not part of an installed Python package.
    fn is_project_file(&self, file: &Utf8Path) -> bool {
        let project_dirs = &self.key.numbered_dirs[..=SOURCE_DIR_NUMBER];
        project_dirs.iter().any(|dir| file.starts_with(dir)) && !file.as_str().contains("/site-packages/")
    }

    /// Returns the lowercase names in `dir`, including `.` and `..`. Each folder is read only once.
    fn list_dir(&mut self, dir: &Utf8Path) -> &HashSet<String> {
        if !self.listings.contains_key(dir) {
            let mut names = HashSet::from([".".to_owned(), "..".to_owned()]);
            if let Ok(entries) = dir.read_dir_utf8() {
                names.extend(entries.flatten().map(|entry| entry.file_name().to_lowercase()));
            }
            self.listings.insert(dir.to_owned(), names);
        }
        &self.listings[dir]
    }
}

/// Fails if `content` makes the object depend on an unlisted file or on the time. `label` names it
/// in the reason.
fn check_for_hidden_inputs(label: &str, content: &[u8]) -> Result<(), NotCachedReason> {
    if let Some(directive) = source_scan::find_assembler_include(content) {
        return Err(format!("{label} has the assembler read a file with `{directive}`").into());
    }
    if source_scan::uses_time_macro(content) {
        return Err(format!("{label} uses `__TIME__`").into());
    }
    Ok(())
}

/// Returns every name that an `#include` or `__has_include` may have used, grouped by its first
/// component in lowercase. A folder's listing then shows at once which names are worth looking for there.
fn group_include_names<'a>(
    paths_read: &HashSet<&'a str>,
    queried_names: &'a BTreeSet<String>,
) -> HashMap<String, Vec<&'a str>> {
    let mut names: HashSet<&str> = paths_read.iter().flat_map(|path| path_suffixes(path)).collect();
    names.extend(queried_names.iter().map(String::as_str));

    let mut groups: HashMap<String, Vec<&str>> = HashMap::new();
    for name in names {
        groups.entry(lowercase_first_component(name)).or_default().push(name);
    }
    groups
}

/// Returns the names by which an `#include` may have reached `path`. For `a/b/c.h`, they are `c.h`
/// and `b/c.h`.
fn path_suffixes(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(slash, _)| &path[slash + 1..]).filter(|suffix| !suffix.starts_with('/'))
}

fn file_name_of(portable_path: &str) -> Option<&str> {
    portable_path.rsplit_once('/').map(|(_, file_name)| file_name)
}

fn parent_of(portable_path: &str) -> Option<&str> {
    portable_path.rsplit_once('/').map(|(parent, _)| parent)
}

fn lowercase_first_component(name: &str) -> String {
    name.split('/').next().unwrap_or(name).to_lowercase()
}

/// Whether `path` belongs to the system or to a compiler, and so is in the same place for every build.
fn is_system_header(path: &str) -> bool {
    const SYSTEM_PREFIXES: [&str; 2] = ["/usr/include/", "/usr/local/include/"];
    const COMPILER_MARKERS: [&str; 4] =
        ["/lib/gcc/", "/lib/clang/", "/sysroot/usr/include/", "/include/c++/"];

    SYSTEM_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
        || COMPILER_MARKERS.iter().any(|marker| path.contains(marker))
        || (cfg!(target_os = "macos") && path.contains(".sdk/"))
}
