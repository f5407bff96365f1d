//! Finds a project's name and build requirements in the text of its `setup.py`, without running it.

use std::collections::{BTreeMap, BTreeSet};

use gpuwheel_model::{Requirement, parse_embedded_toml};

use super::script_text::{string_literals, strip_comment};

/// Returns the top-level modules that the script imports, including imports in functions and conditions.
pub(super) fn imported_modules(setup_script: &str) -> BTreeSet<&str> {
    let mut modules = BTreeSet::new();
    for statement in setup_script.lines().flat_map(|line| strip_comment(line).split(';')) {
        match statement.trim().split_once(' ') {
            Some(("import", list)) => modules.extend(list.split(',').map(top_level_module)),
            Some(("from", rest)) if rest.contains(" import") => {
                modules.insert(top_level_module(rest));
            }
            _ => {}
        }
    }
    modules
}

/// Returns `torch` for `torch.utils import x` or `torch as t`.
fn top_level_module(import: &str) -> &str {
    import.trim().split(['.', ' ']).next().unwrap_or_default()
}

/// Returns the requirements that provide well-known `modules` and that `declared` does not cover.
pub(super) fn undeclared_requirements(
    modules: &BTreeSet<&str>,
    declared: &[Requirement],
) -> Vec<Requirement> {
    let providers: BTreeMap<String, Requirement> =
        parse_embedded_toml(include_str!("../../data/setup-imports.toml"));
    modules
        .iter()
        .filter_map(|module| providers.get(*module))
        .filter(|provider| !declared.iter().any(|requirement| covers(requirement, provider)))
        .cloned()
        .collect()
}

/// Whether the project's `declared` requirement makes `provider` unnecessary.
///
/// A provider with a version bound, such as the last setuptools that has pkg_resources, is still needed
/// beside a bare name. If the project has a bound of its own, that bound wins.
fn covers(declared: &Requirement, provider: &Requirement) -> bool {
    declared.name() == provider.name() && (provider.is_bare_name() || !declared.is_bare_name())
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
