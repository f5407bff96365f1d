//! Adds the options that make a compiler's output the same on every machine.
//!
//! Compilers write paths and the names of temporary files into objects. For a reproducible build,
//! gpuwheel passes the launcher a map from this machine's folders to fixed names. A *stable* path is
//! one with that map applied.

use std::io;

use camino::Utf8Path;
use gpuwheel_model::{fingerprint, launcher::Offload, reproducing::PathPrefixMap};

use super::{command_line::COMPILE_ONLY_FLAGS, compiler::Compiler};
use crate::protocol::CompileJob;

/// Returns the options to add to `args`.
///
/// They name this machine's folders, so they are added only after the cache key has been computed.
pub(super) fn extra_options(
    compiler: &Compiler,
    args: &[String],
    job: &CompileJob,
    path_map: &PathPrefixMap,
) -> io::Result<Vec<String>> {
    if compiler.is_msvc_linker() {
        return Ok(vec!["/Brepro".to_owned(), "/PDBALTPATH:%_PDB%".to_owned()]);
    }
    if compiler.is_nvcc() {
        return nvcc_options(args, job, path_map);
    }

    // The other compilers need nothing extra for a link.
    if job.source.is_none() {
        return Ok(Vec::new());
    }
    match compiler.clang_toolkit() {
        Some(toolkit) => Ok(clang_options(compiler, &toolkit.offload, job, path_map)),
        None => Ok(vec![format!("@{}", path_map.options_file)]),
    }
}

fn nvcc_options(args: &[String], job: &CompileJob, path_map: &PathPrefixMap) -> io::Result<Vec<String>> {
    let mut options = vec![format!("-Xcompiler=@{}", path_map.options_file)];

    // By default nvcc names its intermediate files after its process id, and those names end up in
    // the object. With either of these options it uses predictable names.
    let is_compile_only = args.iter().any(|word| COMPILE_ONLY_FLAGS.contains(&word.as_str()));
    let keeps_intermediate_files = args.iter().any(|word| word.trim_start_matches('-').starts_with("keep"));
    if is_compile_only {
        options.push("--objdir-as-tempdir".to_owned());
    } else if !keeps_intermediate_files {
        let keep_dir = path_map.options_file.with_file_name(stable_id(job.output.as_deref(), path_map));
        std::fs::create_dir_all(&keep_dir)?;
        options.extend(["--keep".to_owned(), format!("--keep-dir={keep_dir}")]);
    }

    // On Windows, nvcc's phases have no launchers (see `nvcc_phases`). All that can be changed there is
    // the source path from which the module's identifier is made.
    if cfg!(windows) {
        let source_id = stable_id(job.source.as_deref(), path_map);
        for phase_option in ["-Xcudafe", "-Xcicc"] {
            options.push(format!("{phase_option}=--orig_src_path_name={source_id}"));
        }
    }
    Ok(options)
}

fn clang_options(
    compiler: &Compiler,
    offload: &Offload,
    job: &CompileJob,
    path_map: &PathPrefixMap,
) -> Vec<String> {
    // The host compiler's options file cannot be used here, because it holds options that only GCC
    // knows. A driver that takes cl's options needs `/clang:` before a GCC-style one.
    let prefix = if compiler.takes_msvc_options() { "/clang:" } else { "" };
    let mut options = Vec::new();
    for (folder, stable_name) in &path_map.folders {
        options.push(format!("{prefix}-ffile-prefix-map={folder}={stable_name}"));
    }

    // Device symbols contain an identifier of the translation unit. Unless it is given one, clang
    // derives it from the source's path or picks it at random.
    if job.device.is_some() {
        let unit_id = stable_id(job.output.as_deref(), path_map);
        match offload {
            Offload::Hip { .. } => options.push(format!("-cuid={unit_id}")),
            Offload::Sycl { .. } => {
                options.extend(["-Xclang".to_owned(), format!("-fsycl-unique-prefix=uid{unit_id}")]);
            }
        }
    }
    options
}

/// Returns a short identifier for `path` that is the same on every machine.
fn stable_id(path: Option<&Utf8Path>, path_map: &PathPrefixMap) -> String {
    let stable_path = path.map(|path| path_map.map_path(path.as_str()));
    fingerprint(&stable_path)
}

/// Returns a digest of the stable forms of `paths` and of the working folder. They appear in the
/// object, so they must be part of its cache key.
pub(super) fn stable_paths_digest<'a>(
    paths: impl Iterator<Item = &'a Utf8Path>,
    path_map: &PathPrefixMap,
) -> String {
    let working_dir = camino::absolute_utf8(".").unwrap_or_default();
    let stable_working_dir = path_map.map_path(working_dir.as_str());
    let stable_paths: Vec<_> = paths.map(|path| path_map.map_path(path.as_str())).collect();
    fingerprint(&(stable_working_dir, stable_paths))
}
