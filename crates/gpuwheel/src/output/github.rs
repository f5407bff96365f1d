//! What GitHub Actions reads from a step: log groups, annotations, outputs and a summary.

use std::io::{self, Write};

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use gpuwheel_host::Variables;
use gpuwheel_model::{Secrets, text};

pub(crate) struct Github {
    outputs: Option<Utf8PathBuf>,
    summary: Option<Utf8PathBuf>,
    secrets: Secrets,
}

impl Github {
    pub(super) fn detect(variables: &Variables, secrets: Secrets) -> Option<Self> {
        let file = |name| variables.get(name).map(Utf8PathBuf::from);
        (variables.get("GITHUB_ACTIONS") == Some("true")).then(|| Self {
            outputs: file("GITHUB_OUTPUT"),
            summary: file("GITHUB_STEP_SUMMARY"),
            secrets,
        })
    }

    /// `json` is one line, so no value can begin another output.
    pub(crate) fn output(&self, name: &str, json: &str) -> Result<()> {
        append(self.outputs.as_ref(), &format!("{name}={}\n", self.secrets.hide(json)))
            .with_context(|| format!("cannot write the output `{name}` to GITHUB_OUTPUT"))
    }

    /// The first row is the heading.
    pub(crate) fn table(&self, rows: &[Vec<String>]) {
        let line = |cells: &Vec<String>| {
            format!("| {} |\n", text::join(cells.iter().map(|it| in_markdown(&self.secrets.hide(it))), " | "))
        };
        let Some((heading, body)) = rows.split_first() else { return };
        // No later step depends on the summary, so losing it does not fail the build.
        let _ = append(
            self.summary.as_ref(),
            &format!(
                "\n{}{}|\n{}",
                line(heading),
                "|---".repeat(heading.len()),
                text::join(body.iter().map(line), "")
            ),
        );
    }
}

fn append(path: Option<&Utf8PathBuf>, content: &str) -> io::Result<()> {
    let Some(path) = path else { return Ok(()) };
    fs_err::OpenOptions::new().append(true).create(true).open(path)?.write_all(content.as_bytes())
}

pub(super) fn command(name: &str, message: &str) -> String {
    format!("::{name}::{}", message.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}

/// Keeps a project's words from being taken for commands to the runner.
pub(super) fn defused(lines: &str) -> String {
    let defuse = |line: &str| {
        if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line.to_owned() }
    };
    text::join(lines.split(['\n', '\r']).map(defuse), "\n").replace("##[", "## [")
}

fn in_markdown(text: &str) -> String {
    let escaped = |c: char| match c {
        '\n' | '\r' => "<br>".to_owned(),
        _ if "\\`*_[]<>|&~!$#@".contains(c) => format!("&#{};", u32::from(c)),
        _ => c.to_string(),
    };
    text.chars().map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(command("error", "50%\n::stop-commands::x"), "::error::50%25%0A::stop-commands::x");
        assert_eq!(
            defused("std::vector\n   ::add-mask::x ##[error]"),
            "std::vector\n   : :add-mask::x ## [error]"
        );
        assert_eq!(in_markdown("a|<b>\n"), "a&#124;&#60;b&#62;<br>");
    }
}
