//! A fake `cl.exe`, which translates its options for MinGW's gcc.

use std::{
    io::{self, Write},
    path::Path,
    process::{Command, Output},
};

use anyhow::Result;
use gpuwheel_fakes::{Toolset, ToolsetTarget};
use serde_json::json;

use crate::{
    cl_options::{ClOptions, SourceFile},
    diagnostics::{banner, cl_error, print_lines, translate_gcc_message},
    directives,
    files::{ascii_path, create_ascii_output, file_name, folders_in_variable, full_path},
    link, mingw,
};

pub(crate) fn run(toolset: &Toolset, args: &[String]) -> Result<()> {
    let options = ClOptions::parse(args)?;
    if !options.has("nologo") {
        let target = if toolset.target == ToolsetTarget::X64 { "x64" } else { "ARM64" };
        let title = format!("C/C++ Optimizing Compiler Version {} for {target}", compiler_version(toolset));
        eprint!("{}", banner(&title));
    }
    if args.is_empty() {
        print_lines("usage: cl [ option... ] filename... [ /link linkoption... ]");
        return Ok(());
    }
    if options.sources.is_empty() && options.linker_args.is_empty() {
        return Err(cl_error("cl : Command line error D8003 : missing source filename"));
    }

    if options.has("E") || options.has("EP") {
        return preprocess_sources(toolset, &options);
    }

    let mut objects = Vec::new();
    for source in &options.sources {
        objects.push(Compilation { toolset, options: &options, source }.compile_to_object()?);
    }
    if options.has("c") {
        return Ok(());
    }
    link_objects(toolset, &options, objects)
}

/// Returns the compiler's version. For example, toolset 14.44 holds compiler 19.44.
fn compiler_version(toolset: &Toolset) -> String {
    toolset.version.replacen("14", "19", 1)
}

fn preprocess_sources(toolset: &Toolset, options: &ClOptions) -> Result<()> {
    for source in &options.sources {
        let compilation = Compilation { toolset, options, source };
        if let Err(error) = compilation.preprocess() {
            // Standard output holds the preprocessed text, so all messages go to standard error.
            eprint!("{error:#}");
            return Err(cl_error(""));
        }
    }
    Ok(())
}

fn link_objects(toolset: &Toolset, options: &ClOptions, objects: Vec<String>) -> Result<()> {
    let mut linker_args = objects;
    linker_args.push("/NOLOGO".to_owned());
    if options.has("LD") {
        linker_args.push("/DLL".to_owned());
    }
    if let Some(output) = options.attached_value("Fe") {
        linker_args.push(format!("/OUT:{output}"));
    }
    linker_args.extend_from_slice(&options.linker_args);

    // When the linker fails, `cl` exits with its own code and not with the linker's.
    link::run(toolset, &linker_args).map_err(|error| cl_error(format!("{error:#}")))
}

/// The compiler whose predefined macros and system headers a source sees.
#[derive(Clone, Copy, PartialEq)]
enum CompilerIdentity {
    /// The source sees gcc's macros and MinGW's headers, which need those macros. This is for ordinary sources.
    Gcc,
    /// The source sees Microsoft's macros and only the fake toolset's few headers. This is for `/E`,
    /// for CMake's compiler probes, and for the code that nvcc generates.
    Microsoft,
}

/// The work on one source file.
struct Compilation<'a> {
    toolset: &'a Toolset,
    options: &'a ClOptions,
    source: &'a SourceFile,
}

impl Compilation<'_> {
    /// Writes the preprocessed source to standard output.
    fn preprocess(&self) -> Result<()> {
        eprint!("{}\r\n", file_name(&self.source.path));
        let output = self.run_on_source(self.gcc_command(CompilerIdentity::Microsoft)?.arg("-E"))?;
        for message in self.messages(&output) {
            eprint!("{message}\r\n");
        }
        if !output.status.success() {
            return Err(cl_error(""));
        }

        let text = self.translate_line_markers(&output.stdout)?;
        Ok(io::stdout().write_all(&text)?)
    }

    /// Turns gcc's `# 12 "file" 1` into `#line 12 "file"`.
    ///
    /// Markers of pseudo-files such as `<built-in>` are dropped. With `/EP`, all markers are.
    fn translate_line_markers(&self, preprocessed: &[u8]) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        for line in preprocessed.split_inclusive(|byte| *byte == b'\n') {
            let Some(marker) = line.strip_prefix(b"# ") else {
                text.extend_from_slice(line);
                continue;
            };

            let marker = String::from_utf8_lossy(marker);
            if !marker.contains("\"<") && !self.options.has("EP") {
                let (up_to_closing_quote, _flags) = marker.rsplit_once('"').unwrap_or_default();
                write!(text, "#line {up_to_closing_quote}\"\r\n")?;
            }
        }
        Ok(text)
    }

    /// Compiles the source, and returns the path of the object file.
    fn compile_to_object(&self) -> Result<String> {
        let source_path = &self.source.path;
        print_lines(&file_name(source_path));
        mingw::ensure_target_is_supported(self.toolset)?;

        let is_from_nvcc = source_path.ends_with(".cudafe1.cpp") || source_path.ends_with("link.stub");
        let is_cmake_probe = source_path.contains("CompilerId.") || source_path.contains("CompilerABI.");
        let identity =
            if is_from_nvcc || is_cmake_probe { CompilerIdentity::Microsoft } else { CompilerIdentity::Gcc };
        let mut gcc = self.gcc_command(identity)?;
        directives::execute_all(source_path)?;

        let scratch_dir = tempfile::tempdir()?;
        if is_from_nvcc {
            let keywords_header = scratch_dir.path().join("microsoft_keywords.h");
            fs_err::write(&keywords_header, include_str!("../../../data/microsoft_keywords.h"))?;
            gcc.args(["-w", "-fpermissive", "-include", &ascii_path(&keywords_header.to_string_lossy())]);
        }

        let object_path = self.object_path();
        let Ok(ascii_object_path) = create_ascii_output(&object_path) else {
            return Err(cl_error(format!(
                "{source_path} : fatal error C1083: Cannot open compiler generated file: '{object_path}'"
            )));
        };
        let output = self.run_on_source(gcc.args(["-c", "-pipe", "-o", &ascii_object_path]))?;
        for message in self.messages(&output) {
            print_lines(&message);
        }
        if !output.status.success() {
            let _ = std::fs::remove_file(&object_path);
            return Err(cl_error(""));
        }

        self.write_source_dependencies(&output)?;
        Ok(object_path)
    }

    fn object_path(&self) -> String {
        let default_name =
            Path::new(&file_name(&self.source.path)).with_extension("obj").display().to_string();
        match self.options.attached_value("Fo") {
            Some(folder) if folder.ends_with(['\\', '/']) => format!("{folder}{default_name}"),
            Some(file) => file.to_owned(),
            None => default_name,
        }
    }

    /// Prepares a gcc command with the options that preprocessing and compiling have in common.
    fn gcc_command(&self, identity: CompilerIdentity) -> Result<Command> {
        let SourceFile { path, is_cxx } = self.source;
        if !Path::new(path).is_file() {
            let front_end = if *is_cxx { "c1xx" } else { "c1" };
            return Err(cl_error(format!(
                "{front_end}: fatal error C1083: Cannot open source file: '{path}': No such file or directory"
            )));
        }

        let mut gcc = mingw::command(self.toolset, "gcc")?;
        gcc.args(if *is_cxx { ["-xc++", "-std=gnu++14"] } else { ["-xc", "-std=gnu11"] });
        // This makes gcc list the headers that it reads.
        gcc.arg("-H");

        // The real compiler finds no system header without `INCLUDE`, so MinGW's must then be hidden too.
        let system_folders = folders_in_variable("INCLUDE");
        if identity == CompilerIdentity::Microsoft || system_folders.is_empty() {
            gcc.arg("-nostdinc");
        }

        match identity {
            CompilerIdentity::Microsoft => gcc.args(self.microsoft_macro_args()),
            // Python's headers need MS_WIN64, but define it only for Microsoft's compiler.
            CompilerIdentity::Gcc => gcc.arg("-DMS_WIN64"),
        };
        gcc.args(&self.options.macro_args);

        for (flag, paths) in [
            ("-I", &self.options.include_folders),
            ("-idirafter", &system_folders),
            ("-include", &self.options.forced_includes),
        ] {
            for path in paths {
                gcc.arg(flag).arg(ascii_path(path));
            }
        }
        Ok(gcc)
    }

    /// Returns the options that replace gcc's predefined macros with Microsoft's.
    fn microsoft_macro_args(&self) -> Vec<String> {
        let version_digits = compiler_version(self.toolset).replace('.', "");
        let short_version = format!("-D_MSC_VER={version_digits:.4}");
        let full_version = format!("-D_MSC_FULL_VER={version_digits}");

        let mut args = vec!["-undef", "-D_WIN32", "-D_WIN64", &short_version, &full_version];
        match self.toolset.target {
            ToolsetTarget::X64 => args.extend(["-D_M_X64=100", "-D_M_AMD64=100"]),
            ToolsetTarget::Arm64 => args.push("-D_M_ARM64"),
        }
        if self.source.is_cxx {
            args.push("-D_MSVC_LANG=201402L");
        }
        args.into_iter().map(str::to_owned).collect()
    }

    fn run_on_source(&self, gcc: &mut Command) -> Result<Output> {
        Ok(gcc.arg(ascii_path(&self.source.path)).output()?)
    }

    /// Returns the lines that `cl` would print: the notes of `/showIncludes`, then errors and warnings.
    fn messages(&self, gcc_output: &Output) -> Vec<String> {
        let mut messages = Vec::new();
        if self.options.has("showIncludes") {
            for IncludedHeader { depth, path } in included_headers(gcc_output) {
                messages.push(format!("Note: including file:{}{path}", " ".repeat(depth)));
            }
        }

        // `cl` names the source as the command line did, and a header by its full path.
        let ascii_source_path = ascii_path(&self.source.path);
        let display_path =
            |path: &str| if path == ascii_source_path { self.source.path.clone() } else { full_path(path) };
        let gcc_messages = String::from_utf8_lossy(&gcc_output.stderr);
        messages.extend(gcc_messages.lines().filter_map(|line| translate_gcc_message(line, display_path)));
        messages
    }

    /// Writes the JSON report of `/sourceDependencies`, if that option was given. Its paths are in lowercase.
    fn write_source_dependencies(&self, gcc_output: &Output) -> Result<()> {
        let Some(dependency_file) = &self.options.dependency_file else { return Ok(()) };

        let mut includes = Vec::new();
        for header in included_headers(gcc_output) {
            let path = header.path.to_lowercase();
            if !includes.contains(&path) {
                includes.push(path);
            }
        }
        let report = json!({
            "Version": "1.2",
            "Data": {
                "Source": full_path(&self.source.path).to_lowercase(),
                "ProvidedModule": "",
                "Includes": includes,
                "ImportedModules": [],
                "ImportedHeaderUnits": [],
            },
        });

        let mut report_path = Path::new(dependency_file).to_owned();
        if report_path.is_dir() {
            report_path.push(format!("{}.json", file_name(&self.source.path)));
        }
        Ok(fs_err::write(report_path, format!("{report:#}"))?)
    }
}

struct IncludedHeader {
    /// The level of nesting, which is 1 for a header that the source includes directly.
    depth: usize,
    path: String,
}

/// Returns the headers that `gcc -H` listed. Each of its lines has a dot for each level, and then the path.
fn included_headers(gcc_output: &Output) -> Vec<IncludedHeader> {
    let mut headers = Vec::new();
    for line in String::from_utf8_lossy(&gcc_output.stderr).lines() {
        let Some((dots, path)) = line.split_once(' ') else { continue };
        if !dots.is_empty() && dots.bytes().all(|byte| byte == b'.') {
            headers.push(IncludedHeader { depth: dots.len(), path: full_path(path) });
        }
    }
    headers
}
