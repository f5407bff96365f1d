//! Reads and writes dependency files: the Make rules in which a compiler lists the files that it read.

use camino::{Utf8Path, Utf8PathBuf};

use crate::launcher::command_line::CommandLine;

/// The flags that ask for a dependency file.
const ENABLE_FLAGS: [&str; 4] =
    ["-MD", "-MMD", "--generate-dependencies-with-compile", "--generate-nonsystem-dependencies-with-compile"];
/// The flags that ask for an empty rule for each header.
const PHONY_TARGET_FLAGS: [&str; 2] = ["-MP", "--generate-dependency-targets"];
/// The options that name the dependency file.
const PATH_OPTIONS: [&str; 2] = ["-MF", "--dependency-output"];
/// The options that name the rule's target, which is used as it is.
const TARGET_OPTIONS: [&str; 2] = ["-MT", "--dependency-target-name"];
/// The option that names the rule's target, which must be escaped for Make.
const QUOTED_TARGET_OPTION: &str = "-MQ";

/// The dependency file that a project's command asks for.
///
/// The cache needs a complete list of headers, so it replaces the project's dependency options with its
/// own. It then writes the project's file itself, on a hit as well as after a compile.
#[derive(Debug, PartialEq)]
pub(super) struct DepfileRequest {
    pub(super) path: Utf8PathBuf,
    /// The rule's targets, already escaped for Make.
    targets: String,
    /// Whether each header also gets an empty rule, so that Make does not fail when one is deleted.
    has_phony_targets: bool,
}

impl DepfileRequest {
    /// Removes all dependency options from `line`, and returns the file that they ask for, if any.
    /// `output` is the object file as the command names it.
    pub(super) fn extract(line: &mut CommandLine, output: &Utf8Path) -> Option<Self> {
        let mut is_requested = false;
        let mut has_phony_targets = false;
        let mut path = output.with_extension("d");
        let mut targets = Vec::new();

        for argument in std::mem::take(&mut line.arguments) {
            if ENABLE_FLAGS.contains(&argument.first_word()) {
                is_requested = true;
            } else if PHONY_TARGET_FLAGS.contains(&argument.first_word()) {
                has_phony_targets = true;
            } else if let Some(value) = argument.value_or_attached_value_of(&PATH_OPTIONS) {
                path = value.into();
            } else if let Some(target) = argument.value_or_attached_value_of(&TARGET_OPTIONS) {
                targets.push(target.to_owned());
            } else if let Some(target) = argument.value_or_attached_value_of(&[QUOTED_TARGET_OPTION]) {
                targets.push(escape_for_make(target));
            } else {
                line.arguments.push(argument);
            }
        }

        if !is_requested {
            return None;
        }
        let targets = if targets.is_empty() { escape_for_make(output.as_str()) } else { targets.join(" ") };
        Some(Self { path, targets, has_phony_targets })
    }

    /// Returns the file's content for a compile that read `files`, of which the first is the source.
    pub(super) fn render(&self, files: &[Utf8PathBuf]) -> String {
        let mut content = format_rule(&self.targets, files.iter().map(|path| path.as_str()));
        if self.has_phony_targets {
            for header in files.iter().skip(1) {
                content += &format!("{}:\n", escape_for_make(header.as_str()));
            }
        }
        content
    }
}

/// Returns a rule that makes `targets` depend on `files`. `targets` must already be escaped.
pub(super) fn format_rule<'a>(targets: &str, files: impl IntoIterator<Item = &'a str>) -> String {
    let mut rule = format!("{targets}:");
    for file in files {
        rule += " \\\n ";
        rule += &escape_for_make(file);
    }
    rule + "\n"
}

fn escape_for_make(path: &str) -> String {
    path.replace(' ', "\\ ").replace('#', "\\#").replace('$', "$$")
}

/// Returns the files that the first rule in a dependency file depends on.
pub(super) fn parse(content: &str) -> Vec<Utf8PathBuf> {
    /// Stands for an escaped space while the list is split. No path can contain this character.
    const SPACE_PLACEHOLDER: &str = "\0";

    let joined_lines = content.replace('\r', "").replace("\\\n", " ");
    let first_rule = joined_lines.lines().next().unwrap_or_default();
    let Some((_targets, files)) = first_rule.split_once(": ") else { return Vec::new() };

    let unescape = |word: &str| word.replace(SPACE_PLACEHOLDER, " ").replace("\\#", "#").replace("$$", "$");
    files
        .replace("\\ ", SPACE_PLACEHOLDER)
        .split([' ', '\t'])
        .filter(|word| !word.is_empty())
        .map(|word| unescape(word).into())
        .collect()
}
