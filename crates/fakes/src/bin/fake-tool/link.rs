//! A fake `link.exe`, which links with MinGW's gcc.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use gpuwheel_fakes::Toolset;

use crate::{
    diagnostics::{
        banner, cannot_open_file_error, corrupt_file_error, link_error, missing_input_error, print_lines,
    },
    files::{ascii_path, create_ascii_output, file_name, folders_in_variable},
    linker_args::LinkerArgs,
    mingw,
};

pub(crate) fn run(toolset: &Toolset, args: &[String]) -> Result<()> {
    let args = LinkerArgs::parse(args)?;
    if !args.has("NOLOGO") {
        print!("{}", banner(&format!("Incremental Linker Version {}.0", toolset.version)));
    }
    let output_path = output_path(&args)?;
    mingw::ensure_target_is_supported(toolset)?;

    let scratch_dir = tempfile::tempdir()?;
    let mut gcc = mingw::command(toolset, "gcc")?;
    if args.has("DLL") {
        gcc.arg("-shared");
    }
    gcc.args(input_args(toolset, &args)?);
    gcc.args(write_generated_inputs(&args, scratch_dir.path())?);
    // Like Microsoft's linker, export only what is asked for, and cut section names to eight characters.
    gcc.args(["-static", "-lstdc++", "-s", "-Wl,--exclude-all-symbols,--disable-long-section-names"]);
    if let Some(import_library) = args.last_value("IMPLIB") {
        gcc.args(["-Xlinker", "--out-implib", "-Xlinker", &create_output(import_library)?]);
    }

    // A DLL records its own file name, and a short name there would be wrong. So gcc writes a file with
    // an ASCII name, where only the folder is in its short form, and that file is then copied.
    let ascii_name = file_name(&output_path).replace(|character: char| !character.is_ascii(), "_");
    let scratch_output = Path::new(&ascii_path(&scratch_dir.path().to_string_lossy())).join(ascii_name);
    let gcc_output = gcc.arg("-o").arg(&scratch_output).output()?;
    if !gcc_output.status.success() {
        return Err(report_gcc_failure(&String::from_utf8_lossy(&gcc_output.stderr)));
    }
    fs_err::copy(scratch_output, create_output(&output_path)?)?;
    Ok(())
}

/// Returns the value of `/OUT`, or else a name made from the first input. Fails if there is no input.
fn output_path(args: &LinkerArgs) -> Result<String> {
    let Some(first_input) = args.input_files.first() else {
        return Err(link_error(1561, "entry point must be defined"));
    };
    if let Some(path) = args.last_value("OUT") {
        return Ok(path.to_owned());
    }

    let extension = if args.has("DLL") { "dll" } else { "exe" };
    Ok(Path::new(&file_name(first_input)).with_extension(extension).display().to_string())
}

/// Creates an empty output file, and returns a path to it that gcc can open.
fn create_output(path: &str) -> Result<String> {
    create_ascii_output(path).map_err(|_| cannot_open_file_error(path))
}

/// The places in which objects and libraries are searched for.
struct SearchPath {
    /// The current folder, then each `/LIBPATH`, then the folders in `LIB`.
    folders: Vec<PathBuf>,
    /// MinGW's import libraries, which replace those of the Windows SDK.
    mingw_lib_dir: PathBuf,
}

impl SearchPath {
    fn new(toolset: &Toolset, args: &LinkerArgs) -> Result<Self> {
        // Without `LIB`, the real linker cannot find the C runtime.
        let system_folders = folders_in_variable("LIB");
        if system_folders.is_empty() {
            return Err(cannot_open_file_error("MSVCRT.lib"));
        }

        let mut folders = vec![PathBuf::new()];
        folders.extend(args.values("LIBPATH").map(PathBuf::from));
        folders.extend(system_folders.into_iter().map(PathBuf::from));

        let mingw_root = toolset.gcc.ancestors().nth(2).context("gcc is not in a MinGW tree")?;
        Ok(Self { folders, mingw_lib_dir: mingw_root.join("x86_64-w64-mingw32/lib").into() })
    }

    /// Finds an object or a library, and returns a path to it that gcc can open.
    fn find(&self, name: &str) -> Option<String> {
        let mut candidates: Vec<_> = self.folders.iter().map(|folder| folder.join(name)).collect();
        if let Some(stem) = name.to_lowercase().strip_suffix(".lib") {
            candidates.push(self.mingw_lib_dir.join(format!("lib{stem}.a")));
        }

        let path = candidates.iter().find(|candidate| candidate.is_file())?;
        Some(ascii_path(&path.to_string_lossy()))
    }
}

/// Returns gcc's arguments for the objects, the libraries and the `/DEF` file.
fn input_args(toolset: &Toolset, args: &LinkerArgs) -> Result<Vec<String>> {
    let search_path = SearchPath::new(toolset, args)?;

    // The order of libraries does not matter to Microsoft's linker. A group has that effect in gcc's.
    let mut gcc_args = vec!["-Wl,--start-group".to_owned()];
    for name in &args.input_files {
        gcc_args.push(search_path.find(name).ok_or_else(|| missing_input_error(name))?);
    }
    // Python's headers ask for its library with a pragma, which gcc ignores.
    if let Some(python_library) = (8..30).find_map(|minor| search_path.find(&format!("python3{minor}.lib"))) {
        gcc_args.push(python_library);
    }
    gcc_args.push("-Wl,--end-group".to_owned());

    if let Some(definition_file) = args.last_value("DEF") {
        gcc_args.push(ascii_path(definition_file));
    }
    Ok(gcc_args)
}

/// Writes the extra files that gcc needs into `scratch_dir`, and returns their paths.
fn write_generated_inputs(args: &LinkerArgs, scratch_dir: &Path) -> Result<Vec<String>> {
    let mut paths = Vec::new();

    let exports: String = args.values("EXPORT").map(|export| export.replace(',', " ") + "\n").collect();
    if !exports.is_empty() {
        paths.push(write_input(&scratch_dir.join("exports.def"), &format!("EXPORTS\n{exports}"))?);
    }

    // NVIDIA builds its runtime library with Microsoft's compiler, so it needs parts of Microsoft's runtime.
    if args.input_files.iter().any(|name| name.to_lowercase().contains("cudart")) {
        paths.push(write_input(
            &scratch_dir.join("runtime.c"),
            include_str!("../../../data/microsoft_runtime.c"),
        )?);
    }
    Ok(paths)
}

/// Writes a file, and returns a path to it that gcc can open.
fn write_input(path: &Path, text: &str) -> Result<String> {
    fs_err::write(path, text)?;
    Ok(ascii_path(&path.to_string_lossy()))
}

/// Prints an error for each symbol that gcc could not resolve, and returns the linker's final error.
fn report_gcc_failure(gcc_messages: &str) -> anyhow::Error {
    let symbols: BTreeSet<_> = gcc_messages.lines().filter_map(undefined_symbol).collect();
    if symbols.is_empty() {
        return corrupt_file_error(gcc_messages);
    }

    for symbol in &symbols {
        print_lines(&format!("LINK : error LNK2001: unresolved external symbol {symbol}"));
    }
    link_error(1120, &format!("{} unresolved externals", symbols.len()))
}

fn undefined_symbol(gcc_message: &str) -> Option<&str> {
    let (_location, quoted_symbol) = gcc_message.split_once("undefined reference to `")?;
    quoted_symbol.strip_suffix('\'')
}
