//! Finds a project's name and build requirements in the text of its `setup.py`, without running it.

use std::collections::BTreeSet;

use gpuwheel_model::Requirement;

use super::script_text::{string_literals, strip_comment, strip_comments};

/// Returns the top-level modules that the script imports, including imports in functions and conditions.
pub(super) fn imported_modules(setup_script: &str) -> BTreeSet<&str> {
    setup_script.lines().flat_map(imports_on_line).map(top_level_module).collect()
}

/// Returns the modules that one line imports by their full names, such as `torch.utils`.
pub(super) fn imports_on_line(line: &str) -> Vec<&str> {
    let mut modules = Vec::new();
    for statement in strip_comment(line).split(';') {
        let names = match statement.trim().split_once(' ') {
            Some(("import", list)) => list.split(',').collect(),
            Some(("from", rest)) if rest.contains(" import") => vec![rest],
            _ => Vec::new(),
        };
        modules.extend(names.into_iter().filter_map(|name| name.split_whitespace().next()));
    }
    modules
}

/// Returns `torch` for `torch.utils`.
pub(super) fn top_level_module(module: &str) -> &str {
    module.split('.').next().unwrap_or_default()
}

/// Returns the requirements in `setup_requires` and `install_requires`. Each may be a list, or a variable that holds one.
pub(super) fn listed_requirements(setup_script: &str) -> Vec<Requirement> {
    let code = strip_comments(setup_script);
    let mut requirements = Vec::new();
    for keyword in ["setup_requires", "install_requires"] {
        for mut value in values_given_to(&code, keyword) {
            let variable = value.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
            if !variable.is_empty() {
                value =
                    values_given_to(&code, variable).find(|value| value.starts_with('[')).unwrap_or_default();
            }
            requirements.extend(literals_of_list(value).map(Requirement::new));
        }
    }
    requirements
}

/// Returns the rest of `code` after each `name =` or `"name":`.
fn values_given_to<'a>(code: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(name).skip(1).filter_map(|rest| {
        Some(rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(['=', ':'])?.trim_start())
    })
}

/// Returns the strings of the list that `code` starts with.
fn literals_of_list(code: &str) -> impl Iterator<Item = &str> {
    let list = if code.starts_with('[') { code } else { "" };
    let pieces: Vec<_> = list.split(['"', '\'']).collect();
    // Every second piece is outside the quotes, and only there does a bracket end the list.
    let count = pieces.iter().step_by(2).take_while(|between| !between.contains(']')).count();
    pieces.into_iter().skip(1).step_by(2).take(count)
}

pub(super) fn disables_ninja(setup_script: &str) -> bool {
    setup_script.replace(' ', "").contains("use_ninja=False")
}

pub(super) fn asks_torch_for_gpus(setup_script: &str) -> bool {
    setup_script.contains("torch.cuda.") || setup_script.contains("torch.xpu.")
}

/// Returns the `name=` argument of the `setup(...)` call. It may be a string, or a variable that holds one.
pub(super) fn project_name(setup_script: &str) -> Option<String> {
    let (_, after_open_bracket) = setup_script.rsplit_once("setup(")?;
    let name_expression = assigned_value(split_arguments(after_open_bracket), "name")?;
    if let Some(name) = last_string_literal(name_expression) {
        return Some(name);
    }

    let variable = name_expression.trim_end_matches(')');
    last_string_literal(assigned_value(setup_script.lines(), variable)?)
}

/// Splits a call's arguments at commas and line ends. Nested brackets are not split, so that the `name=`
/// of an extension is not taken for the project's.
fn split_arguments(arguments: &str) -> impl Iterator<Item = &str> {
    let mut bracket_depth = 0;
    arguments.split(move |c| {
        match c {
            '(' | '[' | '{' => bracket_depth += 1,
            ')' | ']' | '}' => bracket_depth -= 1,
            _ => {}
        }
        bracket_depth == 0 && (c == ',' || c == '\n')
    })
}

/// The last literal is used because, in `os.getenv("PACKAGE_NAME", "demo")`, it is the default value.
fn last_string_literal(expression: &str) -> Option<String> {
    string_literals(strip_comment(expression)).last().map(str::to_owned)
}

/// Returns the expression that the first of `statements` to assign to `target` gives it.
fn assigned_value<'a>(statements: impl Iterator<Item = &'a str>, target: &str) -> Option<&'a str> {
    let mut assignments = statements.filter_map(|statement| statement.split_once('='));
    let (_, value) = assignments.find(|(name, _)| name.trim() == target)?;
    Some(value.trim())
}
