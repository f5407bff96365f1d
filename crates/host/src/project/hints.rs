//! Collects what a project's files reveal about the fixes that its build will need.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use camino::Utf8PathBuf;
use gpuwheel_model::{GpuQuery, Version, cuda::Library, dependencies::Dependency};
use memchr::memmem;

use super::{
    script_text::{string_literals, strip_comments},
    switches,
};

/// Calls that a CUDA version removed, each with that version.
const REMOVED_CUDA_CALLS: [(&str, Version); 5] = [
    ("cudaBindTexture", Version::new(12, 0)),
    ("cudaThreadSynchronize(", Version::new(13, 0)),
    ("cudaThreadExit(", Version::new(13, 0)),
    ("cudaThreadSetLimit(", Version::new(13, 0)),
    ("cudaThreadSetCacheConfig(", Version::new(13, 0)),
];
/// From this version on, torch's `AT_DISPATCH` macros no longer take the result of `Tensor::type()`.
const TORCH_WITHOUT_TYPE_DISPATCH: Version = Version::new(2, 6);
/// A file with one of these may choose its calls by the version of its tools, or define a removed one itself.
const VERSION_CHECKS: [&str; 6] =
    ["CUDA_VERSION", "CUDART_VERSION", "__CUDACC_VER", "TORCH_VERSION", "define cuda", "define AT_DISPATCH"];
/// The names, in lower case, of folders with other people's code. Much of that is never compiled.
const VENDORED_DIR_NAMES: [&str; 8] =
    ["third_party", "third-party", "thirdparty", "3rdparty", "vendor", "extern", "external", "deps"];

/// Words in a build script, and the way of asking about the GPU that each one shows.
const GPU_QUERY_WORDS: [(&str, GpuQuery); 14] = [
    ("nvidia-smi", GpuQuery::NvidiaSmi),
    ("GPUtil", GpuQuery::NvidiaSmi),
    ("__nvcc_device_query", GpuQuery::NvidiaSmi),
    ("nvmlInit", GpuQuery::Nvml),
    ("cuDeviceGet", GpuQuery::Driver),
    ("cudaGetDeviceProperties", GpuQuery::ProbeProgram),
    ("cudaDeviceGetAttribute", GpuQuery::ProbeProgram),
    // These CMake commands compile and run a probe program of CMake's own.
    ("cuda_select_nvcc_arch_flags", GpuQuery::ProbeProgram),
    ("CUDA_SELECT_NVCC_ARCH_FLAGS", GpuQuery::ProbeProgram),
    ("cuda_detect_installed_gpus", GpuQuery::ProbeProgram),
    ("CUDA_DETECT_INSTALLED_GPUS", GpuQuery::ProbeProgram),
    ("torch.cuda.get_device_capability", GpuQuery::Torch),
    ("torch.cuda.get_device_properties", GpuQuery::Torch),
    ("torch.cuda.is_available", GpuQuery::Torch),
];

/// How the usual paths of an installed CUDA toolkit begin.
const TOOLKIT_PATH_PREFIXES: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];

/// A use of something that newer versions of CUDA or torch no longer have.
#[derive(Clone, Debug, PartialEq)]
pub struct RemovedApi {
    /// What the file does, in words that follow its name, such as "calls cudaThreadExit".
    pub usage: String,
    pub file: PathBuf,
    pub removed_in: Version,
}

/// A C or C++ file that Cython generated from the `.pyx` file beside it.
#[derive(Clone, Debug, PartialEq)]
pub struct CythonOutput {
    /// The path from the project's folder.
    pub path: Utf8PathBuf,
    pub is_from_cython_0: bool,
    /// Whether Cython read the source as Python 3, in which `/` divides differently.
    pub is_python_3: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub cython_outputs: Vec<CythonOutput>,
    /// Whether a build file may give Cython directives, such as `cdivision`.
    pub passes_cython_directives: bool,
    /// The environment variables with which the top `CMakeLists.txt` turns its CUDA build on, and their values for yes.
    pub cmake_switch_variables: BTreeMap<String, String>,
    /// The names of the [`Dependency`] entries that the project includes, links, runs or has CMake look for.
    pub dependencies: BTreeSet<String>,
    /// The CUDA libraries that CMake requires whatever options it is given.
    pub required_cuda_libraries: BTreeSet<String>,
    pub gpu_queries: BTreeSet<GpuQuery>,
    /// Each fixed path of a toolkit, such as `/usr/local/cuda-10.0`, with the build files that have it.
    pub toolkit_paths: BTreeMap<String, BTreeSet<PathBuf>>,
    /// Those of the paths that a Makefile assigns to a variable, in a way that the environment cannot override.
    pub assigned_toolkit_paths: BTreeSet<String>,
    /// Whether CMake is told to download a file. If that fails, CMake goes on, and fails only where the file is used.
    pub downloads_with_cmake: bool,
    pub removed_cuda_api: Option<RemovedApi>,
    pub removed_torch_api: Option<RemovedApi>,
}

impl Hints {
    pub(super) fn note_header(&mut self, header: &str) {
        self.dependencies.extend(Dependency::by_header(header).map(|dependency| dependency.name.clone()));
    }

    pub(super) fn note_library(&mut self, name: &str) {
        self.dependencies.extend(Dependency::by_library(name).map(|dependency| dependency.name.clone()));
    }

    /// `path` is relative to the project's folder, and `source` is the start of the file that Cython may have made.
    pub(super) fn note_cython_output(&mut self, path: &Path, source: &[u8]) {
        let Some(version) = source.strip_prefix(b"/* Generated by Cython ") else { return };
        let Ok(path) = Utf8PathBuf::try_from(path.to_owned()) else { return };
        self.cython_outputs.push(CythonOutput {
            path,
            is_from_cython_0: version.starts_with(b"0."),
            is_python_3: memmem::find(source, b"#define CYTHON_FUTURE_DIVISION 1").is_some(),
        });
    }

    /// `path` is relative to the project's folder.
    pub(super) fn scan_source(&mut self, path: &Path, source: &[u8]) {
        let has = |word: &str| memmem::find(source, word.as_bytes()).is_some();
        if !has("cuda") && !has("AT_DISPATCH") || is_vendored(path) {
            return;
        }
        if has("main(")
            && !has("__global__")
            && (has("cudaGetDeviceProperties") || has("cudaDeviceGetAttribute"))
        {
            self.gpu_queries.insert(GpuQuery::ProbeProgram);
        }

        let may_use_removed_api = has(".type()") || REMOVED_CUDA_CALLS.iter().any(|(call, _)| has(call));
        if !may_use_removed_api || VERSION_CHECKS.into_iter().any(has) {
            return;
        }
        let code = without_c_comments(&String::from_utf8_lossy(source));
        for (call, removed_in) in REMOVED_CUDA_CALLS {
            let is_older = self.removed_cuda_api.as_ref().is_none_or(|known| removed_in < known.removed_in);
            if is_older && code.contains(call) {
                let usage = format!("calls {}", call.trim_end_matches('('));
                self.removed_cuda_api = Some(RemovedApi { usage, file: path.to_owned(), removed_in });
            }
        }
        if self.removed_torch_api.is_none() && dispatches_on_type(&code) {
            let usage = "gives Tensor::type() to AT_DISPATCH".to_owned();
            self.removed_torch_api =
                Some(RemovedApi { usage, file: path.to_owned(), removed_in: TORCH_WITHOUT_TYPE_DISPATCH });
        }
    }

    /// Reads a file for CMake, Meson, Make, a shell or Python. `path` is relative to the project's folder.
    pub(super) fn scan_build_file(&mut self, path: &Path, content: &str) {
        let code = strip_comments(content);
        for prefix in TOOLKIT_PATH_PREFIXES {
            for (start, _) in code.match_indices(prefix) {
                self.note_toolkit_path(path, &code, start);
            }
        }
        self.downloads_with_cmake |=
            code.contains("DOWNLOAD") && code.replace(char::is_whitespace, "").contains("file(DOWNLOAD");
        if is_vendored(path) {
            return;
        }

        self.passes_cython_directives |=
            ["cython", "Cython", "CYTHON"].iter().any(|name| code.contains(name))
                && ["directive", " -X", "\"-X", "'-X"]
                    .iter()
                    .any(|option| code.replace("-Xcompiler", "").contains(option));
        if path == Path::new("CMakeLists.txt") {
            self.cmake_switch_variables = switches::cmake_switch_variables(&code);
        }
        let queries = GPU_QUERY_WORDS.iter().filter(|(word, _)| code.contains(word));
        self.gpu_queries.extend(queries.map(|(_, query)| *query));
        for literal in string_literals(&code) {
            let runs_it =
                |dependency: &&Dependency| dependency.programs.iter().any(|program| program == literal);
            self.dependencies.extend(Dependency::all().iter().find(runs_it).map(|found| found.name.clone()));
        }
        for line in code.lines().filter(|line| line.contains("REQUIRED")) {
            let Some(name) = found_package(line) else { continue };
            self.note_library(name);
            // An indented line is probably inside a condition.
            if !line.starts_with(char::is_whitespace) && path.parent() == Some(Path::new("")) {
                let library = Library::by_name(&name.to_lowercase());
                self.required_cuda_libraries.extend(library.map(|library| library.name.clone()));
            }
        }
    }

    fn note_toolkit_path(&mut self, file: &Path, code: &str, start: usize) {
        let Some(toolkit_path) = toolkit_path_at(code, start) else { return };
        self.toolkit_paths.entry(toolkit_path.to_owned()).or_default().insert(file.to_owned());

        let line_before = code[..start].rsplit('\n').next().unwrap_or_default();
        let is_makefile = file.file_name().is_some_and(|name| name.eq_ignore_ascii_case("makefile"));
        let variable =
            line_before.trim_end().strip_suffix('=').map(|name| name.trim_end_matches([':', ' ', '\t']));
        let is_plain_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_makefile && !is_vendored(file) && variable.is_some_and(is_plain_name) {
            self.assigned_toolkit_paths.insert(toolkit_path.to_owned());
        }
    }
}

/// Returns `content` with `new_path` wherever it names exactly the toolkit at `old_path`.
pub fn replace_toolkit_path(content: &[u8], old_path: &str, new_path: &str) -> Vec<u8> {
    let mut replaced = Vec::new();
    let mut copied_bytes = 0;
    for start in memmem::find_iter(content, old_path) {
        let end = start + old_path.len();
        let is_whole_path = !content.get(end).is_some_and(|byte| is_name_char(char::from(*byte)));
        if is_whole_path {
            replaced.extend_from_slice(&content[copied_bytes..start]);
            replaced.extend_from_slice(new_path.as_bytes());
            copied_bytes = end;
        }
    }
    replaced.extend_from_slice(&content[copied_bytes..]);
    replaced
}

/// Returns the `/usr/local/cuda-10.0` of `/usr/local/cuda-10.0/bin/nvcc`. A name that a script completes, as in
/// `/usr/local/cuda-{version}`, gives `None`.
fn toolkit_path_at(code: &str, start: usize) -> Option<&str> {
    let name_start = start + code[start..].find("cuda")?;
    let end = code[name_start..].find(|c| !is_name_char(c)).map_or(code.len(), |length| name_start + length);
    Some(&code[start..end]).filter(|path| path.ends_with(char::is_alphanumeric))
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._".contains(c)
}

/// Returns the `NCCL` of a line with `find_package(NCCL REQUIRED)`.
pub(super) fn found_package(line: &str) -> Option<&str> {
    let (command, arguments) = line.split_once('(')?;
    if !command.trim().eq_ignore_ascii_case("find_package") {
        return None;
    }
    arguments.trim_start().split([' ', ')']).next()
}

pub(super) fn is_vendored(path: &Path) -> bool {
    path.iter().any(|name| VENDORED_DIR_NAMES.iter().any(|known| name.eq_ignore_ascii_case(known)))
}

/// Whether the first argument of an `AT_DISPATCH` macro is a call of `type()`.
fn dispatches_on_type(code: &str) -> bool {
    code.split("AT_DISPATCH_").skip(1).any(|call| {
        call.split(',').next().is_some_and(|first_argument| first_argument.trim_end().ends_with(".type()"))
    })
}

fn without_c_comments(source: &str) -> String {
    let mut pieces = source.split("/*");
    let mut code = pieces.next().unwrap_or_default().to_owned();
    code.extend(pieces.map(|piece| piece.split_once("*/").map_or("", |(_, after_comment)| after_comment)));
    code.lines().map(|line| line.split("//").next().unwrap_or_default()).collect::<Vec<_>>().join("\n")
}
