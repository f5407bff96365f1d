//! Formats messages as Microsoft's tools do. Those tools print their errors on standard output.

use std::fmt;

/// A failure that the real tool would also have. The fake prints the message and exits with the code.
#[derive(Debug)]
pub(crate) struct ToolFailure {
    pub(crate) message: String,
    pub(crate) exit_code: i32,
}

impl fmt::Display for ToolFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ToolFailure {}

/// Prints `text` on standard output, with CRLF after each line.
pub(crate) fn print_lines(text: &str) {
    for line in text.lines() {
        print!("{line}\r\n");
    }
}

/// Returns the heading that a tool prints unless it is given `/nologo`.
pub(crate) fn banner(title: &str) -> String {
    format!("Microsoft (R) {title}\r\nCopyright (C) Microsoft Corporation.  All rights reserved.\r\n\r\n")
}

/// Creates a failure of `cl`. The message is empty if the errors have already been printed.
pub(crate) fn cl_error(message: impl Into<String>) -> anyhow::Error {
    ToolFailure { message: message.into(), exit_code: 2 }.into()
}

/// Creates a failure of `link` or `lib`. Those tools use the error's number as their exit code.
pub(crate) fn link_error(number: i32, text: &str) -> anyhow::Error {
    ToolFailure { message: format!("LINK : fatal error LNK{number}: {text}"), exit_code: number }.into()
}

/// Creates the linker's error for a file that it cannot read or write.
pub(crate) fn cannot_open_file_error(path: &str) -> anyhow::Error {
    link_error(1104, &format!("cannot open file '{path}'"))
}

/// Creates the linker's error for an object or library that does not exist.
pub(crate) fn missing_input_error(path: &str) -> anyhow::Error {
    link_error(1181, &format!("cannot open input file '{path}'"))
}

/// Creates the linker's error for any failure of a MinGW program that has no closer equivalent.
pub(crate) fn corrupt_file_error(mingw_messages: &str) -> anyhow::Error {
    link_error(1107, &format!("invalid or corrupt file: {mingw_messages}"))
}

/// Rewords an error or a warning from gcc as `cl` would print it. Returns `None` for any other line,
/// such as a note or quoted source.
///
/// `display_path` converts a path from gcc into the one to print.
pub(crate) fn translate_gcc_message(line: &str, display_path: impl Fn(&str) -> String) -> Option<String> {
    for severity in ["fatal error", "error", "warning"] {
        if let Some((location, text)) = line.split_once(&format!(": {severity}: ")) {
            let location = translate_location(location, display_path);
            return Some(format!("{location}: {}", translate_text(severity, text)));
        }
    }
    None
}

/// Turns `FILE:LINE:COLUMN` into `FILE(LINE)`. Any other location becomes the compiler's name.
fn translate_location(location: &str, display_path: impl Fn(&str) -> String) -> String {
    let parts_from_end: Vec<_> = location.rsplitn(3, ':').collect();
    match parts_from_end[..] {
        [_column, line, file] if line.parse::<u32>().is_ok() => format!("{}({line})", display_path(file)),
        _ => "cl ".to_owned(),
    }
}

fn translate_text(severity: &str, text: &str) -> String {
    if let Some(header) = text.strip_suffix(": No such file or directory") {
        format!("fatal error C1083: Cannot open include file: '{header}': No such file or directory")
    } else if let Some(header) = text.strip_prefix("no include path in which to search for ") {
        format!("fatal error C1034: {header}: no include path set")
    } else if let Some(reason) = text.strip_prefix("#error") {
        format!("fatal error C1189: #error: {reason}")
    } else if text.contains("' undeclared") || text.contains("' was not declared") {
        let identifier = text.split('\'').nth(1).unwrap_or_default();
        format!("error C2065: '{identifier}': undeclared identifier")
    } else if severity == "warning" {
        format!("warning C4999: {text}")
    } else {
        format!("error C2059: syntax error: {text}")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn gcc_errors_are_translated_and_quoted_source_is_dropped() {
        let translate = |line| super::translate_gcc_message(line, str::to_owned);
        assert_eq!(
            translate(r"C:\a b\x.c:3:9: error: 'y' undeclared (first use in this function)").unwrap(),
            r"C:\a b\x.c(3): error C2065: 'y': undeclared identifier"
        );
        assert_eq!(
            translate("x.c:1:15: fatal error: z.h: No such file or directory").unwrap(),
            "x.c(1): fatal error C1083: Cannot open include file: 'z.h': No such file or directory"
        );
        assert_eq!(translate("  return y;"), None);
    }
}
