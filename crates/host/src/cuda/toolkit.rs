//! Probes one CUDA toolkit, whether NVIDIA's installer, a distribution, conda or pip laid it out.

use std::{collections::BTreeSet, env::consts::ARCH, fs};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, Version, cuda::Code, launcher::LauncherConfig, paths::real_path};
use serde::{Deserialize, Serialize};

use super::{LibraryDirs, driver::detect_jetson};
use crate::{Env, FoundBy, ProbeError, file_stamp, run_probe};

/// A working CUDA toolkit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toolkit {
    pub version: Version,
    pub root: Utf8PathBuf,
    pub found_by: FoundBy,
    /// The real nvcc executable, behind any link or wrapper script.
    pub nvcc: Utf8PathBuf,
    /// The `sm_` numbers that nvcc can compile for.
    pub archs: Vec<u16>,
    /// The newest major version of gcc that the toolkit's headers accept.
    pub max_gcc: Option<u32>,
    /// The newest major version of clang that the toolkit's headers accept.
    pub max_clang: Option<u32>,
    /// The newest MSVC that the toolkit's headers accept, such as `19.49`. It is set only on Windows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_msvc: Option<Version>,
    /// The folders that hold ptxas and the other tools.
    #[serde(default)]
    pub bin_dirs: Vec<Utf8PathBuf>,
    /// The folders of headers and libraries for this machine.
    #[serde(default, rename = "layers")]
    pub library_dirs: Vec<LibraryDirs>,
    /// The folders in `targets/sbsa-linux`, for cross builds on a machine that is not aarch64.
    #[serde(default, rename = "aarch64_layer", skip_serializing_if = "Option::is_none")]
    pub aarch64_library_dirs: Option<LibraryDirs>,
    /// The names of the CUDA libraries, such as `cublas`, that are installed completely.
    #[serde(default)]
    pub libraries: BTreeSet<String>,
    /// A hash that changes when the toolkit is upgraded in place.
    #[serde(default)]
    pub stamp: String,
}

impl Toolkit {
    /// Probes the toolkit at `path`, which may be its root, its `bin` folder or its nvcc.
    pub fn probe(path: &Utf8Path, found_by: &FoundBy, env: &Env) -> Result<Self, ProbeError> {
        let nvcc_or_wrapper = resolve_nvcc(path)?;
        let version = probe_version(&nvcc_or_wrapper, env)?;
        let archs = probe_archs(&nvcc_or_wrapper, version, env)?;
        let nvcc = nvcc_behind_wrapper(&nvcc_or_wrapper, env).unwrap_or(nvcc_or_wrapper);

        let nvcc_prefix =
            grandparent(&nvcc).ok_or_else(|| ProbeError::new("its nvcc is not in a bin folder"))?;
        let root = toolkit_root(nvcc_prefix);
        let mut bin_dirs = vec![nvcc_prefix.join("bin"), root.join("bin")];
        bin_dirs.dedup();

        let library_dirs = find_library_dirs(root);
        check_runtime_headers(&library_dirs, version)?;
        let host_config = read_header(&library_dirs, "crt/host_config.h").unwrap_or_default();

        Ok(Self {
            version,
            root: root.to_owned(),
            found_by: found_by.clone(),
            archs,
            max_gcc: number_after(&host_config, "#if __GNUC__ > "),
            max_clang: parse_max_clang(&host_config),
            max_msvc: if cfg!(windows) { parse_max_msvc(&host_config) } else { None },
            bin_dirs,
            aarch64_library_dirs: find_aarch64_library_dirs(root),
            libraries: LibraryDirs::complete_libraries(&library_dirs),
            stamp: toolkit_stamp(&library_dirs, &nvcc),
            library_dirs,
            nvcc,
        })
    }
}

/// Returns the nvcc that `path` leads to. `path` may be a toolkit's root, its `bin` folder or nvcc itself.
pub(super) fn find_nvcc(path: &Utf8Path) -> Option<Utf8PathBuf> {
    if path.is_file() {
        return Some(path.to_owned());
    }
    ["bin/nvcc", "nvcc", "Library/bin/nvcc"]
        .into_iter()
        .map(|relative_path| Os::CURRENT.program(path, relative_path))
        .find(|nvcc| nvcc.is_file())
}

/// Finds nvcc, and follows links and gpuwheel's own launchers. The result may still be a wrapper script.
fn resolve_nvcc(path: &Utf8Path) -> Result<Utf8PathBuf, ProbeError> {
    let mut nvcc = find_nvcc(path).ok_or_else(|| ProbeError::missing_compiler(path, "nvcc"))?;
    if let Some(Ok(LauncherConfig { cuda: Some(cuda), .. })) = LauncherConfig::read_beside(&nvcc) {
        nvcc = cuda.nvcc;
    }
    real_path(nvcc).map_err(|error| ProbeError::new(error.to_string()))
}

fn probe_version(nvcc: &Utf8Path, env: &Env) -> Result<Version, ProbeError> {
    let banner = run_probe(nvcc, &["--version"], env).map_err(|error| error.context("nvcc does not work"))?;
    let version = banner.split_once("release").and_then(|(_, rest)| Version::find_in(rest));
    version.ok_or_else(|| ProbeError::new("its nvcc does not report a CUDA release"))
}

/// Returns the `sm_` numbers that nvcc can compile for, in ascending order.
fn probe_archs(nvcc: &Utf8Path, version: Version, env: &Env) -> Result<Vec<u16>, ProbeError> {
    let Ok(output) = run_probe(nvcc, &["--list-gpu-code"], env) else {
        return Err(ProbeError::new(format!("CUDA {version} is too old to list its architectures")));
    };
    let codes = output.split_whitespace().filter_map(|word| word.parse::<Code>().ok());
    let sm_numbers: BTreeSet<_> = codes.map(|code| code.sm().number).collect();
    Ok(sm_numbers.into_iter().collect())
}

/// If `program` is a wrapper script, returns the real nvcc that it runs.
fn nvcc_behind_wrapper(program: &Utf8Path, env: &Env) -> Option<Utf8PathBuf> {
    // The real nvcc has its profile beside it.
    if cfg!(windows) || program.with_file_name("nvcc.profile").exists() {
        return None;
    }

    // In a dry run, the real nvcc prints its own folder.
    let dry_run = run_probe(program, &["--dryrun", "-E", "-x", "cu", "/dev/null"], env).unwrap_or_default();
    let nvcc_dir = match dry_run.lines().find_map(|line| line.strip_prefix("#$ _HERE_=")) {
        Some(dir) => Utf8PathBuf::from(dir),
        // The dry run needs a host compiler, which Debian's wrapper may not find. Try Debian's layout.
        None => grandparent(program)?.join("lib/nvidia-cuda-toolkit/bin"),
    };
    real_path(nvcc_dir.join("nvcc")).ok()
}

/// Returns the toolkit's root, given the folder that holds `bin/nvcc`.
fn toolkit_root(nvcc_prefix: &Utf8Path) -> &Utf8Path {
    // Debian keeps nvcc in /usr/lib/nvidia-cuda-toolkit, and everything else under /usr.
    if nvcc_prefix.ends_with("lib/nvidia-cuda-toolkit") {
        return grandparent(nvcc_prefix).unwrap_or(nvcc_prefix);
    }
    nvcc_prefix
}

fn grandparent(path: &Utf8Path) -> Option<&Utf8Path> {
    path.parent()?.parent()
}

fn find_library_dirs(root: &Utf8Path) -> Vec<LibraryDirs> {
    let mut prefixes = Vec::new();
    if let Some(target_dir) = find_native_target_dir(root) {
        prefixes.push(target_dir);
    }
    prefixes.push(root.to_owned());
    prefixes.push(Os::CURRENT.join(root, "extras/CUPTI"));
    prefixes.retain(|prefix| prefix.join("include").is_dir());
    let mut library_dirs: Vec<_> = prefixes.iter().map(|prefix| LibraryDirs::from_prefix(prefix)).collect();

    // conda's Windows packages keep the headers of Thrust and CUB in a folder of their own.
    let thrust_include = Os::CURRENT.join(root, "include/targets/x64");
    if thrust_include.is_dir() {
        library_dirs.push(LibraryDirs { include: thrust_include, ..LibraryDirs::from_prefix(root) });
    }
    library_dirs
}

/// Returns the folder under `targets` that is for this machine.
fn find_native_target_dir(root: &Utf8Path) -> Option<Utf8PathBuf> {
    // NVIDIA calls Jetsons `aarch64`, and Arm servers `sbsa`.
    let target_names: &[&str] = match ARCH {
        "aarch64" if detect_jetson().is_some() => &["aarch64", "sbsa"],
        "aarch64" => &["sbsa", "aarch64"],
        _ => &[ARCH],
    };
    target_names
        .iter()
        .map(|name| root.join("targets").join(format!("{name}-linux")))
        .find(|dir| dir.is_dir())
}

fn find_aarch64_library_dirs(root: &Utf8Path) -> Option<LibraryDirs> {
    let target_dir = root.join("targets/sbsa-linux");
    if ARCH == "aarch64" || !target_dir.is_dir() {
        return None;
    }
    Some(LibraryDirs::from_prefix(&target_dir))
}

/// Shared folders are left out of the stamp, because installing any other software would change them.
fn toolkit_stamp(library_dirs: &[LibraryDirs], nvcc: &Utf8PathBuf) -> String {
    let private_dirs = library_dirs.iter().filter(|dirs| !dirs.is_shared);
    file_stamp(private_dirs.flat_map(|dirs| [&dirs.include, &dirs.lib]).chain([nvcc]))
}

fn read_header(library_dirs: &[LibraryDirs], name: &str) -> Option<String> {
    library_dirs.iter().find_map(|dirs| fs::read_to_string(dirs.include.join(name)).ok())
}

/// Fails if the CUDA runtime's headers are missing, or are of another version than nvcc.
fn check_runtime_headers(library_dirs: &[LibraryDirs], nvcc_version: Version) -> Result<(), ProbeError> {
    let Some(header) = read_header(library_dirs, "cuda_runtime_api.h") else {
        return Err(ProbeError::new(format!("CUDA {nvcc_version} has no runtime headers here")));
    };
    if let Some(header_version) = parse_runtime_version(&header)
        && header_version != nvcc_version
    {
        let reason = format!("its nvcc is CUDA {nvcc_version} but its headers are CUDA {header_version}");
        return Err(ProbeError::new(reason));
    }
    Ok(())
}

/// Reads 12.4 from `#define CUDART_VERSION 12040`.
fn parse_runtime_version(header: &str) -> Option<Version> {
    let number = number_after(header, "#define CUDART_VERSION")?;
    Some(Version::new(number / 1000, number % 1000 / 10))
}

/// Reads 17 from a check such as `(__clang_major__ >= 18)`.
fn parse_max_clang(host_config: &str) -> Option<u32> {
    let first_refused = number_after(host_config, "(__clang_major__ >= ")?;
    first_refused.checked_sub(1)
}

/// Reads 19.49 from `#if _MSC_VER < 1910 || _MSC_VER >= 1950`.
fn parse_max_msvc(host_config: &str) -> Option<Version> {
    let check = host_config.lines().find(|line| line.starts_with("#if _MSC_VER <") && line.contains("||"))?;
    let first_refused = number_after(check, "_MSC_VER >=")?;
    let last_accepted = first_refused.checked_sub(1)?;
    Some(Version::new(last_accepted / 100, last_accepted % 100))
}

/// Parses the number that follows the first occurrence of `marker`.
fn number_after(text: &str, marker: &str) -> Option<u32> {
    let (_, rest) = text.split_once(marker)?;
    let digits = rest.trim_start().split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}
