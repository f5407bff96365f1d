//! Parses the arguments of `link` and `lib`. Their options have the form `/NAME[:VALUE]`, in any case.

use anyhow::Result;

use crate::{
    command_line::{LINE_END, expand_response_files},
    diagnostics::cannot_open_file_error,
};

struct LinkerOption {
    /// The option's name in uppercase, without the leading `/` or `-`.
    name: String,
    /// The text after the colon. It is empty if there is no colon.
    value: String,
}

/// The arguments of one call. The methods take an option's name in uppercase.
pub(crate) struct LinkerArgs {
    options: Vec<LinkerOption>,
    pub(crate) input_files: Vec<String>,
}

impl LinkerArgs {
    pub(crate) fn parse(args: &[String]) -> Result<Self> {
        let mut options = Vec::new();
        let mut input_files = Vec::new();
        for arg in expand_response_files(args, cannot_open_file_error)? {
            if let Some(option) = arg.strip_prefix(['/', '-']) {
                let (name, value) = option.split_once(':').unwrap_or((option, ""));
                options.push(LinkerOption { name: name.to_uppercase(), value: value.to_owned() });
            } else if arg != LINE_END {
                input_files.push(arg);
            }
        }
        Ok(Self { options, input_files })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.name == name)
    }

    /// Returns the value of each use of an option, in order.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.options.iter().filter(move |option| option.name == name).map(|option| option.value.as_str())
    }

    pub(crate) fn last_value(&self, name: &str) -> Option<&str> {
        self.values(name).last()
    }
}
