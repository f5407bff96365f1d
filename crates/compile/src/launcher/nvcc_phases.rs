//! Stands in for the programs that nvcc runs internally, in a reproducible build.
//!
//! These *phases* are `cicc`, `cudafe++` and `fatbinary`. They write paths and the current time into
//! the code, and nvcc has no options to prevent that. So the view holds a launcher for each, which
//! replaces this machine's paths with stable ones.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Write},
    process::Command,
};

use camino::Utf8Path;
use gpuwheel_model::{
    fingerprint,
    reproducing::{NVCC_PHASES, PathPrefixMap},
};

use super::{EXIT_FAILURE, child};

/// This flag makes a phase generate the module's identifier. Without it, the phase reads the
/// identifier from the file that `--module_id_file_name` names.
const GENERATE_MODULE_ID_FLAG: &str = "--gen_module_id_file";

/// Runs the phase that `executable` is named after, and returns its exit code. Returns `None` if
/// `executable` is not named after a phase.
pub(super) fn run_if_phase(executable: &Utf8Path, args: &[OsString]) -> Option<io::Result<i32>> {
    let (_, real_program) = NVCC_PHASES.iter().find(|(name, _)| executable.file_name() == Some(name))?;
    let mut command = Command::new(executable.parent()?.with_file_name(real_program));

    let utf8_args: Option<Vec<&str>> = args.iter().map(|arg| arg.to_str()).collect();
    if let Some(args) = utf8_args
        && let Some(path_map) = PathPrefixMap::from_env()
    {
        return Some(run_with_stable_paths(&mut command, &args, &path_map));
    }
    Some(child::exec_or_wait(command.args(args)))
}

fn run_with_stable_paths(command: &mut Command, args: &[&str], path_map: &PathPrefixMap) -> io::Result<i32> {
    let mut args = args.to_vec();
    if args.contains(&GENERATE_MODULE_ID_FLAG)
        && let Some(id_file) = option_value(&args, "--module_id_file_name")
    {
        let source = option_value(&args, "--orig_src_path_name").unwrap_or(id_file);
        write_stable_module_id(id_file, source, path_map)?;
        args.retain(|arg| *arg != GENERATE_MODULE_ID_FLAG);
    }

    for arg in &args {
        match arg.strip_prefix("--ident=") {
            Some(sources) => command.arg(format!("--ident={}", path_map.map_path(sources))),
            None => command.arg(arg),
        };
    }

    // PTX with line information names its source files, so it must be edited after the phase has run.
    let has_line_info = args.contains(&"-generate-line-info") || args.contains(&"-g");
    let ptx_file = match option_value(&args, "-o") {
        Some(output) if has_line_info && output.ends_with(".ptx") => Utf8Path::new(output),
        _ => return child::exec_or_wait(command),
    };
    let status = command.status()?;
    if status.success() {
        replace_paths_in_ptx(ptx_file, path_map)?;
    }
    Ok(child::exit_code(status).unwrap_or(EXIT_FAILURE))
}

/// Returns the argument that follows `option`.
fn option_value<'a>(args: &[&'a str], option: &str) -> Option<&'a str> {
    let position = args.iter().position(|arg| *arg == option)?;
    args.get(position + 1).copied()
}

/// Writes a module identifier that is the same on every machine to `id_file`.
///
/// The symbols in unnamed namespaces contain this identifier. nvcc would derive it from the source's
/// path and, for a file with no external function, from the current time too.
fn write_stable_module_id(id_file: &str, source: &str, path_map: &PathPrefixMap) -> io::Result<()> {
    let digest_of = |path: &str| {
        let absolute = camino::absolute_utf8(path).unwrap_or_default();
        fingerprint(&path_map.map_path(absolute.as_str()))
    };
    let module_id = format!("_{}_6_module_{}", &digest_of(source)[..8], &digest_of(id_file)[..8]);
    fs::write(id_file, module_id)
}

/// Gives each `.file` directive in a PTX file a stable path. It also drops the source's date and size,
/// which follow the path.
fn replace_paths_in_ptx(ptx_file: &Utf8Path, path_map: &PathPrefixMap) -> io::Result<()> {
    let temporary_file = format!("{ptx_file}.renamed");
    let mut writer = BufWriter::new(File::create(&temporary_file)?);
    for line in BufReader::new(File::open(ptx_file)?).split(b'\n') {
        let line = line?;
        if let Some((directive, path)) = split_file_directive(&line) {
            writeln!(writer, "{directive}\"{}\"", path_map.map_path(path))?;
        } else {
            writer.write_all(&line)?;
            writer.write_all(b"\n")?;
        }
    }
    writer.flush()?;
    fs::rename(temporary_file, ptx_file)
}

/// Splits a line such as `.file 1 "a.cu", 1700000000, 512` into the text before the path, and the path.
fn split_file_directive(line: &[u8]) -> Option<(&str, &str)> {
    let line = str::from_utf8(line).ok()?;
    if !line.trim_start().starts_with(".file") {
        return None;
    }
    let (up_to_closing_quote, _date_and_size) = line.rsplit_once('"')?;
    up_to_closing_quote.split_once('"')
}
