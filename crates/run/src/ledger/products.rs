//! Tells what a build made in a project's folder from what a person may have made there meanwhile.
//!
//! Being new is not enough, since people go on working during a long build. A product is also
//! a compiler's output, or inside a build folder, or of a kind that only tools write.

use std::{
    collections::{BTreeSet, HashSet},
    io::Read,
};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// These show that CMake or Meson has set up a folder, and remember its compilers and settings.
const CONFIGURED_MARKS: [&str; 2] = ["CMakeCache.txt", "meson-private"];
/// What CMake adds to a folder that holds the sources too.
const CMAKE_FILES: [&str; 5] = ["CMakeCache.txt", "CMakeFiles", "build.ninja", ".ninja_log", ".ninja_deps"];
const COMPILED: [&str; 12] =
    ["o", "obj", "a", "lib", "so", "pyd", "dll", "dylib", "cubin", "fatbin", "hsaco", "metallib"];
/// How the build folders begin that gpuwheel chooses, and empties by itself.
const OWN_FOLDERS: [&str; 2] = ["build/gpuwheel-", "build/editable-"];

/// The paths in a project, each as a checksum. Two that share one can only keep a product from being removed.
#[derive(Serialize, Deserialize)]
pub(super) struct Before(HashSet<u32>);

impl Before {
    pub(super) fn list(project: &Utf8Path, spared: &[Utf8PathBuf]) -> Self {
        Self(walk(project, spared).map(|path| checksum(&path)).collect())
    }
}

fn checksum(path: &Utf8Path) -> u32 {
    crc32fast::hash(path.as_str().as_bytes())
}

fn walk<'a>(project: &'a Utf8Path, spared: &'a [Utf8PathBuf]) -> impl Iterator<Item = Utf8PathBuf> + 'a {
    let is_left_out = move |dir: &std::path::Path| {
        dir == project.join(".git")
            || dir.join("pyvenv.cfg").exists()
            || spared.iter().any(|it| it == dir)
            || is_in_own_folder(project, dir)
    };
    let entries = WalkDir::new(project).min_depth(1).into_iter();
    let entries = entries.filter_entry(move |it| !(it.file_type().is_dir() && is_left_out(it.path())));
    entries.flatten().filter_map(|entry| entry.into_path().try_into().ok())
}

fn is_in_own_folder(project: &Utf8Path, path: &std::path::Path) -> bool {
    let relative = path.strip_prefix(project).unwrap_or(path).to_string_lossy().replace('\\', "/");
    OWN_FOLDERS.iter().any(|start| relative.starts_with(start))
}

pub(super) struct Build<'a> {
    pub(super) project: &'a Utf8Path,
    pub(super) spared: &'a [Utf8PathBuf],
    /// The first release kept no such list.
    pub(super) before: Option<Before>,
    pub(super) outputs: BTreeSet<Utf8PathBuf>,
    /// Its libraries are put among the sources on purpose.
    pub(super) is_editable: bool,
}

impl Build<'_> {
    /// Files and folders.
    pub(super) fn products(&self) -> BTreeSet<Utf8PathBuf> {
        let outputs = self
            .outputs
            .iter()
            .filter(|path| path.is_file() && !is_in_own_folder(self.project, path.as_std_path()));
        let mut products: BTreeSet<_> = outputs.cloned().collect();
        let folders: BTreeSet<_> = products.iter().flat_map(|output| self.folders_above(output)).collect();
        let Some(before) = &self.before else {
            let caches = folders.iter().map(|dir| dir.join("CMakeCache.txt"));
            products.extend(
                caches.filter(|file| std::fs::read_to_string(file).is_ok_and(|it| it.contains("/views/"))),
            );
            return products;
        };
        let is_new = |path: &Utf8Path| path != self.project && !before.0.contains(&checksum(path));
        let mut roots = BTreeSet::new();
        for output in &products {
            // A checkout that the build fetched, such as a submodule, is sources.
            let above = self.folders_above(output);
            if !above.iter().any(|dir| dir != self.project && dir.join(".git").exists()) {
                roots.extend(above.into_iter().filter(|dir| is_new(dir)));
            }
        }
        for folder in &folders {
            let is_configured =
                CONFIGURED_MARKS.iter().map(|mark| folder.join(mark)).any(|it| it.exists() && is_new(&it));
            if is_configured && folder.join("CMakeLists.txt").exists() {
                roots.extend(CMAKE_FILES.map(|name| folder.join(name)));
            } else if is_configured && folder != self.project {
                roots.insert(folder.clone());
            }
        }
        for path in walk(self.project, self.spared).filter(|path| is_new(path)) {
            let is_in_a_root = path.ancestors().any(|dir| roots.contains(dir));
            if is_in_a_root || !self.is_editable && is_made_by_tools(&path) {
                products.insert(path);
            }
        }
        if self.is_editable {
            products.retain(|path| !is_library(path));
        }
        products
    }

    fn folders_above(&self, output: &Utf8Path) -> Vec<Utf8PathBuf> {
        output
            .ancestors()
            .skip(1)
            .take_while(|dir| dir.starts_with(self.project))
            .map(Utf8Path::to_owned)
            .collect()
    }
}

fn is_library(path: &Utf8Path) -> bool {
    matches!(path.extension(), Some("so" | "pyd" | "dll" | "dylib"))
        || path.file_name().is_some_and(|name| name.contains(".so."))
}

fn is_made_by_tools(path: &Utf8Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    // People also keep 3D models in `.obj` files, which are text.
    let is_compiled =
        (COMPILED.contains(&extension) || is_library(path)) && (path.is_symlink() || head(path).contains(&0));
    is_compiled || ["c", "cpp"].contains(&extension) && head(path).starts_with(b"/* Generated by Cython")
}

fn head(path: &Utf8Path) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(512).read_to_end(&mut head));
    head
}
