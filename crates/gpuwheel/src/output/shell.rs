//! Writes scripts that set environment variables, in the syntax of each supported shell.
//!
//! Every value is quoted, so that a shell never runs any part of it as code.

use std::collections::BTreeMap;

use gpuwheel_model::{Cause, Failure, Os, Result};

use crate::cli::Shell;

/// cmd cannot read a longer line from a batch file.
const MAX_BATCH_LINE_LENGTH: usize = 8191;

/// Returns the script that sets the variables in `set` and removes those in `unset`, for a shell on `os`.
pub(crate) fn script(
    shell: Shell,
    os: Os,
    set: &BTreeMap<String, String>,
    unset: &[String],
) -> Result<String> {
    let is_posix_on_windows = os == Os::Windows && matches!(shell, Shell::Sh | Shell::Fish);
    // A POSIX shell cannot set a name such as `ProgramFiles(x86)`. It passes the inherited value on unchanged.
    let can_change = |name: &str| !is_posix_on_windows || is_identifier(name);

    let mut lines = Vec::new();
    for (name, value) in set {
        if is_posix_on_windows && name == "PATH" {
            lines.push(assignment_line(shell, name, Some(&to_posix_search_path(value)))?);
        } else if can_change(name) {
            lines.push(assignment_line(shell, name, Some(value))?);
        }
    }
    for name in unset {
        if can_change(name) {
            lines.push(assignment_line(shell, name, None)?);
        }
    }

    if !matches!(shell, Shell::Cmd) {
        return Ok(lines.join("\n") + "\n");
    }
    // cmd decodes each line with the current code page, so the first line switches that to UTF-8.
    if !lines.iter().all(|line| line.is_ascii()) {
        lines.insert(0, "chcp 65001 >nul".to_owned());
    }
    Ok(lines.join("\r\n") + "\r\n")
}

/// Wraps `command` so that this system's usual shell runs the script that the command prints.
pub(crate) fn command_to_apply_output(command: &str) -> String {
    if cfg!(windows) { format!("& {command} | Invoke-Expression") } else { format!("eval \"$({command})\"") }
}

/// Converts a Windows PATH such as `C:\a;D:\b` to `/c/a:/d/b`, as Git Bash and MSYS2 write it.
/// PATH is the only variable that those shells translate.
fn to_posix_search_path(windows_search_path: &str) -> String {
    let mut dirs = Vec::new();
    for dir in windows_search_path.split(';').filter(|dir| !dir.is_empty()) {
        let dir = Os::Windows.with_forward_slashes(dir);
        match dir.split_once(':') {
            Some((drive, rest)) => dirs.push(format!("/{}{rest}", drive.to_lowercase())),
            None => dirs.push(dir),
        }
    }
    dirs.join(":")
}

/// Whether a variable's name has only letters, digits and underscores, and so needs no quoting in any shell.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Returns the line that sets the variable `name`, or that removes it if `value` is `None`.
fn assignment_line(shell: Shell, name: &str, value: Option<&str>) -> Result<String> {
    Ok(match (shell, value) {
        (Shell::Sh, Some(value)) => format!("export {name}='{}'", value.replace('\'', r"'\''")),
        (Shell::Sh, None) => format!("unset {name}"),
        (Shell::Fish, Some(value)) => {
            format!("set -gx {name} '{}';", value.replace('\\', r"\\").replace('\'', r"\'"))
        }
        (Shell::Fish, None) => format!("set -e {name};"),
        (Shell::Powershell, value) => powershell_assignment(name, value),
        (Shell::Cmd, value) => batch_assignment(name, value.unwrap_or_default())?,
        (Shell::Github, value) => github_assignment(name, value.unwrap_or_default()),
    })
}

fn powershell_assignment(name: &str, value: Option<&str>) -> String {
    let value = value.map_or("$null".to_owned(), quote_for_powershell);
    if is_identifier(name) {
        format!("$env:{name} = {value}")
    } else {
        format!("[Environment]::SetEnvironmentVariable({}, {value})", quote_for_powershell(name))
    }
}

/// Writes a string as an expression that is one line of ASCII.
/// PowerShell decodes a program's output with the console's code page, which would garble other characters.
fn quote_for_powershell(value: &str) -> String {
    let mut escaped = String::new();
    for code_unit in value.encode_utf16() {
        match u8::try_from(code_unit) {
            Ok(b'\'') => escaped += "''",
            Ok(printable @ b' '..=b'~') => escaped.push(char::from(printable)),
            _ => escaped += &format!("'+[char]{code_unit}+'"),
        }
    }
    format!("'{escaped}'")
}

/// An empty value removes the variable. This fails for a value that cmd has no safe way to quote.
fn batch_assignment(name: &str, value: &str) -> Result<String> {
    let assignment = format!("{name}={value}").replace('%', "%%");
    let line = format!("set \"{assignment}\"");

    let problem = if assignment.contains(['"', '\n', '\r']) {
        "holds a quote or a line break"
    } else if line.len() > MAX_BATCH_LINE_LENGTH {
        "is over 8,191 characters long"
    } else {
        return Ok(line);
    };
    let message = format!("{name} {problem}, which a batch file cannot carry safely");
    Err(Failure::new(Cause::BadUsage, message, "Use --shell powershell."))
}

/// Returns an entry for the file `$GITHUB_ENV`.
fn github_assignment(name: &str, value: &str) -> String {
    if !value.contains(['\n', '\r']) {
        return format!("{name}={value}");
    }
    // A value with several lines ends at a delimiter, which must not occur in the value.
    let mut delimiter = "GPUWHEEL_END".to_owned();
    while value.contains(&delimiter) {
        delimiter.push('_');
    }
    format!("{name}<<{delimiter}\n{value}\n{delimiter}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sets a variable to many random values in a real shell, and checks that each is printed back unchanged.
    ///
    /// The values are made of `fragments`. `print_line` is the shell's line that prints the variable `GW_V`,
    /// and `shell_command` makes the command that runs a script file.
    fn assert_values_round_trip(
        shell: Shell,
        fragments: &[&str],
        print_line: &str,
        shell_command: impl Fn(&std::path::Path) -> duct::Expression,
    ) {
        let mut random = fastrand::Rng::with_seed(6);
        let mut expected = String::new();
        let mut test_script = String::new();
        for _ in 0..200 {
            let mut value = String::new();
            for _ in 0..random.usize(..8) {
                value += random.choice(fragments).unwrap();
            }
            // The value must not be empty, nor end in white space.
            value.push('x');

            expected += &value;
            test_script += &script(shell, Os::CURRENT, &[("GW_V".into(), value)].into(), &[]).unwrap();
            test_script += print_line;
        }

        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(if matches!(shell, Shell::Cmd) { "set.bat" } else { "set.ps1" });
        fs_err::write(&path, test_script).unwrap();
        let output = shell_command(&path).stdin_null().read().unwrap();
        // cmd prints each value on a line of its own, after the variable's name.
        let printed = output.replace("\r\n", "").replace("GW_V=", "");
        assert_eq!(printed.trim_end(), expected);
    }

    #[cfg(unix)]
    const SPECIAL_FRAGMENTS: [&str; 15] =
        ["'", "\"", "\\", "$(exit 1)", "`x`", "\n", " ", ";", "é", "’", "😀", "!", "*", "a", "+"];

    #[cfg(unix)]
    #[test]
    fn sh_receives_any_value_unchanged() {
        assert_values_round_trip(Shell::Sh, &SPECIAL_FRAGMENTS, "printf %s \"$GW_V\"\n", |path| {
            duct::cmd!("sh", path)
        });
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn powershell_receives_any_value_unchanged_when_run_line_by_line() {
        let pwsh = gpuwheel_devkit::from_conda(&["powershell"]).unwrap().join("pwsh");
        assert_values_round_trip(
            Shell::Powershell,
            &SPECIAL_FRAGMENTS,
            "[Console]::Write($env:GW_V)\n",
            |path| {
                duct::cmd!(
                    pwsh.as_std_path(),
                    "-NoProfile",
                    "-Command",
                    "Get-Content -LiteralPath $env:SCRIPT | Invoke-Expression"
                )
                .env("SCRIPT", path)
                .env("DOTNET_ROOT", pwsh.with_file_name("../lib/dotnet"))
                .env("POWERSHELL_TELEMETRY_OPTOUT", "1")
                .env("LC_ALL", "C.UTF-8")
            },
        );
    }

    #[cfg(windows)]
    #[test]
    fn cmd_receives_any_value_without_a_quote_unchanged() {
        let fragments = ["%", "%PATH%", "&", "|", "^", "<", ">", "(", ")", " ", ";", "!", "\\", "'", "a"];
        assert_values_round_trip(Shell::Cmd, &fragments, "set GW_V\r\n", |path| {
            duct::cmd!("cmd", "/d", "/q", "/c", path)
        });
    }

    #[test]
    fn each_shell_on_windows_gets_its_own_syntax() {
        let set =
            [("PATH".to_owned(), r"C:\José;D:\b".to_owned()), ("A(x86)".to_owned(), "1".to_owned())].into();
        let script_for = |shell| script(shell, Os::Windows, &set, &["B".to_owned()]).unwrap();
        assert_eq!(script_for(Shell::Sh), "export PATH='/c/José:/d/b'\nunset B\n");
        assert_eq!(
            script_for(Shell::Cmd),
            "chcp 65001 >nul\r\nset \"A(x86)=1\"\r\nset \"PATH=C:\\José;D:\\b\"\r\nset \"B=\"\r\n"
        );
        assert_eq!(
            script_for(Shell::Powershell),
            "[Environment]::SetEnvironmentVariable('A(x86)', '1')\n$env:PATH = 'C:\\Jos'+[char]233+';D:\\b'\n$env:B = $null\n"
        );
    }

    #[test]
    fn fish_cmd_and_github_escape_or_refuse_special_values() {
        let set = |shell, value: &str| assignment_line(shell, "V", Some(value));
        assert_eq!(set(Shell::Fish, r"a'\$b").unwrap(), r"set -gx V 'a\'\\$b';");
        assert!(set(Shell::Cmd, "\" & calc").is_err());
        assert!(set(Shell::Cmd, &"x".repeat(9000)).is_err());
        assert_eq!(
            set(Shell::Github, "a\nGPUWHEEL_END\nX=1").unwrap(),
            "V<<GPUWHEEL_END_\na\nGPUWHEEL_END\nX=1\nGPUWHEEL_END_"
        );
    }
}
