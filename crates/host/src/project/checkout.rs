//! Finds two things in a project's folder that often break a build: git submodules that were never
//! fetched, and CMake caches from earlier builds.

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use crate::{list_dir, read_text};

/// The entries of a CMake cache that hold the path of a program or of the source folder.
const PATH_ENTRIES: [&str; 6] = [
    "CMAKE_MAKE_PROGRAM",
    "CMAKE_C_COMPILER",
    "CMAKE_CXX_COMPILER",
    "CMAKE_CUDA_COMPILER",
    "CMAKE_HIP_COMPILER",
    "CMAKE_HOME_DIRECTORY",
];

/// A git submodule whose files are missing.
#[derive(Clone, Debug, Serialize)]
pub struct EmptySubmodule {
    /// The submodule's folder, relative to the project's.
    pub path: String,
    /// Whether a build file or an `#include` mentions the submodule.
    pub is_used: bool,
}

/// A CMake cache in one of the build folders that build scripts choose by themselves.
#[derive(Clone, Debug, Serialize)]
pub struct CmakeCache {
    /// The path of `CMakeCache.txt`.
    pub file: Utf8PathBuf,
    /// The compilers in the cache. CMake keeps using them, whatever the environment says.
    pub compilers: Vec<Utf8PathBuf>,
    /// A program or folder that the cache names but that no longer exists.
    #[serde(rename = "lost")]
    pub missing_path: Option<Utf8PathBuf>,
}

/// Returns the submodules in `.gitmodules` whose folders hold nothing but `.git`.
pub(super) fn find_empty_submodules(root: &Utf8Path) -> Vec<EmptySubmodule> {
    let gitmodules = read_text(&root.join(".gitmodules")).unwrap_or_default();

    let mut submodules = Vec::new();
    for (key, value) in gitmodules.lines().filter_map(|line| line.split_once('=')) {
        if !key.trim().eq_ignore_ascii_case("path") {
            continue;
        }
        let path = value.trim().trim_matches('"');
        if list_dir(root.join(path)).iter().all(|entry| entry.ends_with(".git")) {
            submodules.push(EmptySubmodule { path: path.to_owned(), is_used: false });
        }
    }
    submodules
}

impl EmptySubmodule {
    /// Sets `is_used` if `text` has the name of the submodule's folder as a whole word.
    /// The full path is not required, because scripts often join a path from its components.
    pub(super) fn mark_used_if_mentioned(&mut self, text: &str) {
        let folder_name = self.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        if contains_word(text, folder_name) {
            self.is_used = true;
        }
    }
}

fn contains_word(text: &str, word: &str) -> bool {
    let is_word_char = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    text.match_indices(word).any(|(start, _)| {
        let end = start + word.len();
        !text[..start].ends_with(is_word_char) && !text[end..].starts_with(is_word_char)
    })
}

/// Returns the caches in `build` and in the build folders of classic scikit-build.
pub(super) fn find_cmake_caches(root: &Utf8Path) -> Vec<CmakeCache> {
    let mut build_dirs = vec![root.join("build")];
    build_dirs.extend(list_dir(root.join("_skbuild")).iter().map(|dir| dir.join("cmake-build")));

    let cache_files = build_dirs.iter().map(|dir| dir.join("CMakeCache.txt"));
    cache_files.filter(|file| file.is_file()).map(read_cmake_cache).collect()
}

fn read_cmake_cache(file: Utf8PathBuf) -> CmakeCache {
    let content = read_text(&file).unwrap_or_default();
    let mut cache = CmakeCache { file, compilers: Vec::new(), missing_path: None };

    // An entry reads `NAME:TYPE=VALUE`.
    for (name_and_type, value) in content.lines().filter_map(|line| line.split_once('=')) {
        let name = name_and_type.split(':').next().unwrap_or_default();
        let path = Utf8Path::new(value.trim());
        if !PATH_ENTRIES.contains(&name) || !path.is_absolute() {
            continue;
        }
        if name.ends_with("_COMPILER") {
            cache.compilers.push(path.to_owned());
        }
        if cache.missing_path.is_none() && !path.exists() {
            cache.missing_path = Some(path.to_owned());
        }
    }
    cache
}
