//! Parses the options of `cl` that change what the fake does. All other options are accepted and ignored.

use std::{env, path::Path};

use anyhow::Result;

use crate::{
    command_line::{LINE_END, expand_response_files, split_args},
    diagnostics::cl_error,
};

/// The options whose value is either attached or in the next argument.
const OPTIONS_WITH_VALUE: [&str; 8] = ["sourceDependencies", "external:I", "FI", "Tc", "Tp", "D", "I", "U"];

pub(crate) struct SourceFile {
    pub(crate) path: String,
    /// Whether it is compiled as C++ and not as C.
    pub(crate) is_cxx: bool,
}

#[derive(Default)]
pub(crate) struct ClOptions {
    pub(crate) sources: Vec<SourceFile>,
    /// The `/D` and `/U` options, spelt as gcc's `-D` and `-U`.
    pub(crate) macro_args: Vec<String>,
    pub(crate) include_folders: Vec<String>,
    /// The headers that `/FI` includes before the source.
    pub(crate) forced_includes: Vec<String>,
    /// The file or folder to which `/sourceDependencies` writes.
    pub(crate) dependency_file: Option<String>,
    /// Objects, libraries, and the arguments that follow `/link` on its line.
    pub(crate) linker_args: Vec<String>,
    /// Every other option, without its leading `/` or `-`.
    other_options: Vec<String>,
}

impl ClOptions {
    pub(crate) fn parse(args: &[String]) -> Result<Self> {
        let mut options = Self::default();
        let mut input_files = Vec::new();
        let mut args_after_link = Vec::new();

        let mut args = complete_args(args)?.into_iter();
        while let Some(arg) = args.next() {
            let Some(option) = arg.strip_prefix(['/', '-']) else {
                if arg != LINE_END {
                    input_files.push(arg);
                }
                continue;
            };

            if let Some(name) = OPTIONS_WITH_VALUE.into_iter().find(|name| option.starts_with(name)) {
                let value = match &option[name.len()..] {
                    "" => args.next().ok_or_else(|| missing_value_error(name))?,
                    attached_value => attached_value.to_owned(),
                };
                options.set_value(name, value);
            } else if option == "link" {
                args_after_link.extend(args.by_ref().take_while(|next_arg| next_arg != LINE_END));
            } else {
                options.other_options.push(option.to_owned());
            }
        }

        // Files are sorted out last, because `/TP` and `/TC` also apply to the files before them.
        for path in input_files {
            options.add_input_file(path);
        }
        options.linker_args.extend(args_after_link);
        Ok(options)
    }

    /// Stores the value of one of [`OPTIONS_WITH_VALUE`].
    fn set_value(&mut self, name: &str, value: String) {
        match name {
            "D" | "U" => self.macro_args.push(format!("-{name}{value}")),
            "FI" => self.forced_includes.push(value),
            "I" | "external:I" => self.include_folders.push(value),
            "Tc" | "Tp" => self.sources.push(SourceFile { path: value, is_cxx: name == "Tp" }),
            "sourceDependencies" => self.dependency_file = Some(value),
            _ => unreachable!("/{name} takes no value"),
        }
    }

    /// Adds a file as a source or, if it is not one, as an input of the linker.
    fn add_input_file(&mut self, path: String) {
        let extension = Path::new(&path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if self.has("TP") {
            self.sources.push(SourceFile { path, is_cxx: true });
        } else if self.has("TC") || extension == "c" {
            self.sources.push(SourceFile { path, is_cxx: false });
        } else if ["cc", "cpp", "cxx"].contains(&extension.as_str()) {
            self.sources.push(SourceFile { path, is_cxx: true });
        } else {
            self.linker_args.push(path);
        }
    }

    /// Returns whether an option without a value was given. Case matters.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.other_options.iter().any(|option| option == name)
    }

    /// Returns the last value of an option such as `/Fo`, whose value must be attached to it.
    pub(crate) fn attached_value(&self, name: &str) -> Option<&str> {
        let after_name = self.other_options.iter().rev().find_map(|option| option.strip_prefix(name))?;
        let value = after_name.trim_start_matches(':');
        if value.is_empty() { None } else { Some(value) }
    }
}

/// Puts the arguments in the variable `CL` before `args` and those in `_CL_` after them, and expands
/// response files.
fn complete_args(args: &[String]) -> Result<Vec<String>> {
    let mut all_args = split_args(&env::var("CL").unwrap_or_default());
    all_args.extend_from_slice(args);
    all_args.extend(split_args(&env::var("_CL_").unwrap_or_default()));
    expand_response_files(&all_args, |file| {
        cl_error(format!("cl : Command line error D8022 : cannot open '{file}'"))
    })
}

fn missing_value_error(option_name: &str) -> anyhow::Error {
    cl_error(format!("cl : Command line error D8004 : '/{option_name}' requires an argument"))
}
