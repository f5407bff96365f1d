//! Decides which files of the input wheels go into an archive, and at which paths.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ptr,
};

use gpuwheel_model::{Failure, Os, text};

use super::InputWheel;
use crate::{
    binary::{Binary, strip_origin},
    entry_path::file_name,
    known_libraries,
    platform::Platform,
    reader::{Wheel, WheelEntry},
};

/// The folders of an installation prefix that an archive keeps.
///
/// `lib64` is not renamed to `lib`, because the CMake files in the archive refer to it by name.
const INSTALL_DIRS: [&str; 5] = ["lib/", "lib64/", "include/", "share/cmake/", "bin/"];
const PYTHON_FILE_SUFFIXES: [&str; 6] = [".py", ".pyc", ".pyi", ".pyd", ".abi3.so", "py.typed"];

/// A file in one of the input wheels.
#[derive(Clone, Copy)]
pub(super) struct InputFile<'a> {
    pub(super) wheel: &'a Wheel,
    pub(super) entry: &'a WheelEntry,
    /// Set if the file is a binary that the archive's platform can load.
    binary: Option<&'a Binary>,
}

/// The files of an archive.
pub(super) struct ArchiveLayout<'a> {
    /// The folder of the main wheel that becomes the archive's top folder. It is empty or ends with a slash.
    pub(super) root: &'a str,
    /// The files, by their paths below the archive's top folder.
    pub(super) files: BTreeMap<String, InputFile<'a>>,
    main_wheel: &'a Wheel,
    platform: &'a Platform<'a>,
    /// Where libraries from other folders and other wheels go. It is `lib/` or `lib64/`.
    library_dir: &'static str,
}

impl<'a> ArchiveLayout<'a> {
    /// Lays out the files of the main wheel, whose distribution is called `name`.
    pub(super) fn new(
        main_wheel: &'a InputWheel,
        name: &str,
        platform: &'a Platform<'a>,
    ) -> Result<Self, Failure> {
        let input_files = non_python_files(main_wheel, platform);
        let Some(root) = choose_root(&input_files, name) else {
            return Err(main_wheel.bad_input(
                "has no library or header that a C++ program could use",
                "Have the project install its libraries under lib/ and its headers under include/, in its package.",
            ));
        };

        let mut files = BTreeMap::new();
        let mut libraries_elsewhere = Vec::new();
        for file in input_files {
            match file.entry.path.strip_prefix(root) {
                Some(path) if is_in_install_dir(path) => {
                    files.insert(path.to_owned(), file);
                }
                _ if file.is_library() => libraries_elsewhere.push(file),
                _ => {}
            }
        }

        let has_libraries_in =
            |dir| files.iter().any(|(path, file)| path.starts_with(dir) && file.is_library());
        let library_dir =
            if has_libraries_in("lib64/") && !has_libraries_in("lib/") { "lib64/" } else { "lib/" };
        let has_libraries = has_libraries_in(library_dir);
        let mut layout = Self { root, files, main_wheel: &main_wheel.wheel, platform, library_dir };

        // Many packages have no `lib` folder, and keep their libraries beside their Python modules.
        if !has_libraries {
            for library in &libraries_elsewhere {
                if let Some(path) = library.entry.path.strip_prefix(root) {
                    layout.add_file(main_wheel, format!("{library_dir}{path}"), *library)?;
                }
            }
        }
        layout.add_libraries_if_needed(main_wheel, &libraries_elsewhere)?;
        Ok(layout)
    }

    /// Adds those of `candidates` that the archive's binaries need, directly or indirectly.
    ///
    /// This brings in the libraries that a repair has bundled, which are in a separate folder
    /// such as `NAME.libs`.
    fn add_libraries_if_needed(
        &mut self,
        from: &InputWheel,
        candidates: &[InputFile<'a>],
    ) -> Result<(), Failure> {
        loop {
            let missing: BTreeSet<String> =
                self.missing_libraries().iter().map(|library| self.loader_key(library)).collect();
            let is_missing = |file: &&InputFile| missing.contains(&self.loader_key(&file.entry.path));
            let Some(library) = candidates.iter().find(is_missing) else { return Ok(()) };

            // A Mach-O file refers to a library by a path such as `@loader_path/../.dylibs/libz.dylib`, so on
            // macOS the library has to stay where it is.
            if self.platform.os == Os::Macos
                && let Some(path) = library.entry.path.strip_prefix(self.root)
            {
                self.add_file(from, path.to_owned(), *library)?;
            } else {
                self.add_to_library_dir(from, *library)?;
            }
        }
    }

    /// Adds every shared library of `extra_wheel` except stubs.
    ///
    /// Libraries that nothing links are added too, because cuDNN and NVRTC open theirs by name at run time.
    pub(super) fn add_all_libraries(&mut self, extra_wheel: &'a InputWheel) -> Result<(), Failure> {
        let mut libraries = non_python_files(extra_wheel, self.platform);
        libraries.retain(|file| file.is_library() && !file.binary.is_some_and(|binary| binary.is_stub));
        if libraries.is_empty() {
            let problem = format!("has no shared library for {}", self.platform.tag);
            let remedy = "Give --with-wheel only wheels with libraries for the same platform.";
            return Err(extra_wheel.bad_input(&problem, remedy));
        }

        for library in libraries {
            self.add_to_library_dir(extra_wheel, library)?;
        }
        Ok(())
    }

    fn add_to_library_dir(&mut self, from: &InputWheel, file: InputFile<'a>) -> Result<(), Failure> {
        let path = format!("{}{}", self.library_dir, file_name(&file.entry.path));
        self.add_file(from, path, file)
    }

    /// Adds `file` at `path`. Fails if the archive already has a file with different content there.
    fn add_file(&mut self, from: &InputWheel, path: String, file: InputFile<'a>) -> Result<(), Failure> {
        let Some(existing) = self.files.get(&path) else {
            self.files.insert(path, file);
            return Ok(());
        };
        if existing.entry.has_same_content(file.entry) {
            return Ok(());
        }

        let problem = format!(
            "has {}, but the archive has a different {path} from {}",
            file.entry.path,
            existing.wheel.path()
        );
        Err(from.bad_input(&problem, "Give each library once, in one version."))
    }

    /// The needed libraries that neither the archive, the operating system nor the machine's
    /// GPU software provides.
    ///
    /// The search starts from the main wheel's binaries. A library from another wheel counts only if one of
    /// them links it, because NVIDIA's wheels have optional plugins that need MPI and InfiniBand.
    pub(super) fn missing_libraries(&self) -> BTreeSet<String> {
        let binaries = self.binaries_by_loader_key();
        let mut to_visit: Vec<&Binary> = self
            .files
            .values()
            .filter(|file| ptr::eq(file.wheel, self.main_wheel))
            .filter_map(|file| file.binary)
            .collect();

        let mut seen = BTreeSet::new();
        let mut missing = BTreeSet::new();
        while let Some(binary) = to_visit.pop() {
            for library in &binary.linking.needed_libraries {
                if binary.linking.optional_libraries.contains(library) || !seen.insert(library) {
                    continue;
                }
                if let Some(provider) = binaries.get(&self.loader_key(library)) {
                    to_visit.push(provider);
                } else if !known_libraries::is_system_library(library, self.platform.os)
                    && !known_libraries::is_machine_gpu_library(library)
                {
                    missing.insert(library.clone());
                }
            }
        }
        missing
    }

    /// Warns about Linux libraries that will not find the libraries beside them.
    ///
    /// No binary is patched, so each still searches the folders that were right for the wheel.
    pub(super) fn search_path_warning(&self) -> Option<String> {
        if self.platform.os != Os::Linux {
            return None;
        }

        let binaries = self.binaries_by_loader_key();
        let needs_library_in_archive = |binary: &Binary| {
            binary.linking.needed_libraries.iter().any(|library| binaries.contains_key(library))
        };
        let affected_names = self
            .files
            .values()
            .filter(|file| file.is_library())
            .filter_map(|file| file.binary)
            .filter(|binary| needs_library_in_archive(binary) && !searches_library_dir(binary))
            .map(Binary::file_name);

        let names = text::join(affected_names, ", ");
        if names.is_empty() {
            return None;
        }
        Some(format!(
            "the search path of {names} lacks $ORIGIN, so programs may need the archive's {} on LD_LIBRARY_PATH",
            self.library_dir
        ))
    }

    fn binaries_by_loader_key(&self) -> BTreeMap<String, &'a Binary> {
        self.files.iter().filter_map(|(path, file)| Some((self.loader_key(path), file.binary?))).collect()
    }

    /// The file name in `path`, in the form in which the platform's loader compares it.
    fn loader_key(&self, path: &str) -> String {
        let name = file_name(path);
        if self.platform.os == Os::Windows { name.to_ascii_lowercase() } else { name.to_owned() }
    }
}

/// Whether a library that is in `lib` or `lib64` has a search path that leads to that folder.
fn searches_library_dir(library: &Binary) -> bool {
    library
        .linking
        .search_paths
        .iter()
        .filter_map(|search_path| strip_origin(search_path))
        .any(|after_origin| matches!(after_origin.trim_end_matches('/'), "" | "/." | "/../lib" | "/../lib64"))
}

impl InputFile<'_> {
    /// Whether this is a shared library that the archive's platform can load.
    fn is_library(&self) -> bool {
        let name = file_name(&self.entry.path).to_ascii_lowercase();
        let mut extensions = name.split('.').skip(1);
        self.binary.is_some() && extensions.any(|extension| ["so", "dll", "dylib"].contains(&extension))
    }

    /// Whether only Python can use this file.
    fn is_for_python(&self) -> bool {
        let name = file_name(&self.entry.path);
        // This matches a module without an ABI tag, such as `_C.so`, and its import
        // library, such as `_C.lib`.
        let is_untagged_module = name.starts_with('_') && (name.ends_with(".so") || name.ends_with(".lib"));

        PYTHON_FILE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
            || name.contains(".cpython-")
            || is_untagged_module
            || is_torch_python_library(name)
            || self.binary.is_some_and(links_python)
    }
}

fn links_python(binary: &Binary) -> bool {
    binary.linking.needed_libraries.iter().any(|library| {
        let is_interpreter = library.to_ascii_lowercase().trim_start_matches("lib").starts_with("python3");
        is_interpreter || is_torch_python_library(library)
    })
}

/// Whether `path` names the library with torch's Python bindings.
fn is_torch_python_library(path: &str) -> bool {
    file_name(path).trim_start_matches("lib").starts_with("torch_python")
}

/// The files of `input` that a C++ program might use.
fn non_python_files<'a>(input: &'a InputWheel, platform: &Platform) -> Vec<InputFile<'a>> {
    let binaries_by_path: BTreeMap<&str, &Binary> = input
        .inspection
        .binaries
        .iter()
        .filter(|binary| platform.can_load(binary))
        .map(|binary| (binary.path.as_str(), binary))
        .collect();

    let mut files = Vec::new();
    for entry in input.wheel.entries() {
        let binary = binaries_by_path.get(entry.path.as_str()).copied();
        let file = InputFile { wheel: &input.wheel, entry, binary };
        if !file.is_for_python() {
            files.push(file);
        }
    }

    // Sort, so that the order of the files in the wheel cannot affect the archive.
    files.sort_by_key(|file| &file.entry.path);
    files
}

fn is_in_install_dir(path: &str) -> bool {
    INSTALL_DIRS.iter().any(|dir| path.starts_with(dir))
}

/// Chooses the wheel's folder that becomes the archive's top folder.
///
/// Each file suggests a folder.
/// One that is named after the distribution wins, and otherwise the most suggested.
fn choose_root<'a>(files: &[InputFile<'a>], distribution_name: &str) -> Option<&'a str> {
    let mut file_counts = BTreeMap::<&str, usize>::new();
    for root in files.iter().filter_map(suggested_root) {
        *file_counts.entry(root).or_default() += 1;
    }

    let has_other_name = |root: &str| text::normalize_name(root.trim_end_matches('/')) != distribution_name;
    let (root, _) =
        file_counts.into_iter().min_by_key(|(root, count)| (has_other_name(root), Reverse(*count)))?;
    Some(root)
}

/// The installation prefix that `file` is in. For a library that is in none, its top-level package.
fn suggested_root<'a>(file: &InputFile<'a>) -> Option<&'a str> {
    let path = file.entry.path.as_str();
    let mut prefix_length = 0;
    for component in path.split_inclusive('/') {
        let (prefix, rest) = path.split_at(prefix_length);
        // A `bin` folder alone does not make its parent an installation prefix.
        if is_in_install_dir(rest) && !rest.starts_with("bin/") {
            return Some(prefix);
        }
        prefix_length += component.len();
    }

    // `NAME.libs` is not a package. It holds the libraries that a repair has bundled.
    let package = path.find('/').map_or("", |slash| &path[..=slash]);
    if file.is_library() && !package.ends_with(".libs/") { Some(package) } else { None }
}
