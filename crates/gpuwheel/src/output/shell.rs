//! Variables in each shell's syntax. A value always stays text.

use gpuwheel_model::{Cause, Failure};

use crate::cli::Shell;

/// The line that sets `name`, or unsets it when there is no value.
pub(crate) fn assignment(shell: Shell, name: &str, value: Option<&str>) -> Result<String, Failure> {
    Ok(match (shell, value) {
        (Shell::Sh, Some(value)) => format!("export {name}='{}'", value.replace('\'', r"'\''")),
        (Shell::Sh, None) => format!("unset {name}"),
        (Shell::Fish, Some(value)) => {
            format!("set -gx {name} '{}';", value.replace('\\', r"\\").replace('\'', r"\'"))
        }
        (Shell::Fish, None) => format!("set -e {name};"),
        (Shell::Powershell, Some(value)) => {
            // PowerShell takes typographic quotes for plain ones.
            let doubled =
                value.chars().flat_map(|c| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 }));
            format!("$env:{name} = '{}'", doubled.collect::<String>())
        }
        (Shell::Powershell, None) => format!("$env:{name} = $null"),
        (Shell::Cmd, Some(value)) if value.contains(['"', '\n', '\r']) => {
            let message =
                format!("{name} holds a quote or a line break, which a batch file cannot carry safely");
            return Err(Failure::new(Cause::BadUsage, message, "Use --shell powershell."));
        }
        (Shell::Cmd, value) => format!("set \"{name}={}\"", value.unwrap_or_default().replace('%', "%%")),
        (Shell::Github, Some(value)) if value.contains(['\n', '\r']) => {
            let mut end = "GPUWHEEL_END".to_owned();
            while value.contains(&end) {
                end.push('_');
            }
            format!("{name}<<{end}\n{value}\n{end}")
        }
        (Shell::Github, value) => format!("{name}={}", value.unwrap_or_default()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_survives_a_real_shell() {
        let pieces = ["'", "\"", "\\", "$(exit 1)", "`x`", "\n", " ", ";", "é", "!", "*", "a"];
        let mut random = fastrand::Rng::with_seed(6);
        let values: Vec<String> = (0..200)
            .map(|_| (0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()).collect())
            .collect();
        let script = values
            .iter()
            .map(|value| assignment(Shell::Sh, "V", Some(value)).unwrap() + "\nprintf '%s|' \"$V\"\n");
        assert_eq!(
            duct::cmd!("sh").stdin_bytes(script.collect::<String>()).read().unwrap(),
            values.join("|") + "|"
        );
    }

    #[test]
    fn the_other_shells_escape_what_is_special_to_them() {
        let set = |shell, value| assignment(shell, "V", Some(value));
        assert_eq!(set(Shell::Fish, r"a'\$b").unwrap(), r"set -gx V 'a\'\\$b';");
        assert_eq!(set(Shell::Powershell, "a'’$b").unwrap(), "$env:V = 'a''’’$b'");
        assert_eq!(set(Shell::Cmd, "50% & more").unwrap(), "set \"V=50%% & more\"");
        assert!(set(Shell::Cmd, "\" & calc").is_err());
        assert_eq!(
            set(Shell::Github, "a\nGPUWHEEL_END\nX=1").unwrap(),
            "V<<GPUWHEEL_END_\na\nGPUWHEEL_END\nX=1\nGPUWHEEL_END_"
        );
    }
}
