//! Writes what GitHub Actions reads from a step: workflow commands, step outputs and the job summary.

use std::io::{self, Write};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::Env;
use gpuwheel_model::{Secrets, text};

/// The files through which a step of a GitHub Actions job passes its results on.
pub(crate) struct Github {
    outputs_file: Option<Utf8PathBuf>,
    summary_file: Option<Utf8PathBuf>,
    secrets: Secrets,
}

impl Github {
    /// Returns `None` unless this process runs in GitHub Actions.
    pub(super) fn detect(env: &Env, secrets: Secrets) -> Option<Self> {
        if env.get("GITHUB_ACTIONS") != Some("true") {
            return None;
        }
        Some(Self {
            outputs_file: env.get("GITHUB_OUTPUT").map(Utf8PathBuf::from),
            summary_file: env.get("GITHUB_STEP_SUMMARY").map(Utf8PathBuf::from),
            secrets,
        })
    }

    /// Sets an output of the step. `value` must be one line, because a second line would set another output.
    pub(crate) fn set_output(&self, name: &str, value: &str) -> Result<()> {
        let Some(file) = &self.outputs_file else { return Ok(()) };
        append(file, &format!("{name}={}\n", self.secrets.redact(value)))
            .with_context(|| format!("cannot write the output `{name}` to GITHUB_OUTPUT"))
    }

    /// Adds a table to the job's summary page. The first row is the heading.
    pub(crate) fn add_summary_table(&self, rows: &[Vec<String>]) {
        let Some(file) = &self.summary_file else { return };
        let Some((heading, body)) = rows.split_first() else { return };

        let mut table = format!("\n{}{}|\n", self.markdown_row(heading), "|---".repeat(heading.len()));
        for row in body {
            table += &self.markdown_row(row);
        }
        // No later step depends on the summary, so losing it does not fail the build.
        let _ = append(file, &table);
    }

    fn markdown_row(&self, cells: &[String]) -> String {
        let cells = cells.iter().map(|cell| escape_markdown(&self.secrets.redact(cell)));
        format!("| {} |\n", text::join(cells, " | "))
    }
}

fn append(path: &Utf8Path, content: &str) -> io::Result<()> {
    fs_err::OpenOptions::new().append(true).create(true).open(path)?.write_all(content.as_bytes())
}

/// Formats a workflow command, such as `::warning::MESSAGE`, as one line.
pub(super) fn format_command(name: &str, message: &str) -> String {
    let message = message.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    format!("::{name}::{message}")
}

/// Inserts a space into anything that the runner would obey as a workflow command.
/// Without this, a project could control the runner through its build output.
pub(super) fn neutralize_commands(text: &str) -> String {
    let mut lines = Vec::new();
    for line in text.split(['\n', '\r']) {
        if line.trim_start().starts_with("::") {
            lines.push(line.replacen("::", ": :", 1));
        } else {
            lines.push(line.to_owned());
        }
    }
    // The runner also obeys the older syntax `##[name]`, anywhere in a line.
    lines.join("\n").replace("##[", "## [")
}

/// Makes text safe for a cell of a Markdown table.
fn escape_markdown(text: &str) -> String {
    const SPECIAL_CHARACTERS: &str = "\\`*_[]<>|&~!$#@";

    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '\n' | '\r' => escaped += "<br>",
            _ if SPECIAL_CHARACTERS.contains(character) => escaped += &format!("&#{};", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_inject_commands_or_markdown() {
        assert_eq!(format_command("error", "50%\n::stop-commands::x"), "::error::50%25%0A::stop-commands::x");
        assert_eq!(
            neutralize_commands("std::vector\n   ::add-mask::x ##[error]"),
            "std::vector\n   : :add-mask::x ## [error]"
        );
        assert_eq!(escape_markdown("a|<b>\n"), "a&#124;&#60;b&#62;<br>");
    }
}
