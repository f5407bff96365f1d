//! A fake `lib.exe`. With `/DEF` it makes an import library, and otherwise a static library of objects.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail};
use gpuwheel_fakes::Toolset;

use crate::{
    diagnostics::{banner, cannot_open_file_error, corrupt_file_error, link_error, missing_input_error},
    files::{ascii_path, full_path},
    linker_args::LinkerArgs,
    mingw,
};

/// The name under which the MinGW program writes the library, in its working folder.
const SCRATCH_LIBRARY: &str = "out.lib";

pub(crate) fn run(toolset: &Toolset, args: &[String]) -> Result<()> {
    let args = LinkerArgs::parse(args)?;
    if !args.has("NOLOGO") {
        print!("{}", banner(&format!("Library Manager Version {}.0", toolset.version)));
    }
    if let Some(machine) = args.last_value("MACHINE")
        && !matches!(machine.to_uppercase().as_str(), "X64" | "AMD64")
    {
        bail!("the fakes make no code for {machine}");
    }

    let inputs = input_files(&args)?;
    let Some(first_input) = inputs.first() else { return Err(link_error(1160, "no input files")) };
    let output_path = match args.last_value("OUT") {
        Some(path) => PathBuf::from(path),
        None => Path::new(first_input).with_extension("lib"),
    };

    // The program runs in a temporary folder, because dlltool leaves files in its working folder.
    let scratch_dir = tempfile::tempdir()?;
    let mut command = archiver_command(toolset, &args)?;
    command.args(inputs.iter().map(|input| ascii_path(&full_path(input))));
    let output = command.current_dir(&scratch_dir).output()?;
    if !output.status.success() {
        return Err(corrupt_file_error(&String::from_utf8_lossy(&output.stderr)));
    }

    std::fs::copy(scratch_dir.path().join(SCRATCH_LIBRARY), &output_path)
        .map_err(|_| cannot_open_file_error(&output_path.to_string_lossy()))?;
    Ok(())
}

/// Returns the `/DEF` file, if there is one, and then the other inputs. Fails if one does not exist.
fn input_files(args: &LinkerArgs) -> Result<Vec<&str>> {
    let mut inputs = Vec::new();
    if let Some(definition_file) = args.last_value("DEF") {
        inputs.push(definition_file);
    }
    inputs.extend(args.input_files.iter().map(String::as_str));

    if let Some(missing) = inputs.iter().find(|input| !Path::new(input).is_file()) {
        return Err(missing_input_error(missing));
    }
    Ok(inputs)
}

/// Prepares the MinGW command that writes [`SCRATCH_LIBRARY`]. The caller appends the input files.
fn archiver_command(toolset: &Toolset, args: &LinkerArgs) -> Result<Command> {
    if !args.has("DEF") {
        let mut ar = mingw::command(toolset, "ar")?;
        ar.args(["rcs", SCRATCH_LIBRARY]);
        return Ok(ar);
    }

    let mut dlltool = mingw::command(toolset, "dlltool")?;
    if let Some(dll_name) = args.last_value("NAME") {
        dlltool.args(["-D", dll_name]);
    }
    dlltool.args(["-l", SCRATCH_LIBRARY, "-d"]);
    Ok(dlltool)
}
