//! Reads a `setup.py` as text.

use std::collections::{BTreeMap, BTreeSet};

use gpuwheel_model::{built_in, text};

/// The top-level modules that it imports, at any depth of indentation.
pub(super) fn imports(setup: &str) -> BTreeSet<&str> {
    let statements = setup.lines().flat_map(|line| line.split('#').next().unwrap_or_default().split(';'));
    let modules = statements.flat_map(|statement| match statement.trim().split_once(' ') {
        Some(("import", list)) => list.split(',').collect(),
        Some(("from", rest)) if rest.contains(" import") => vec![rest],
        _ => Vec::new(),
    });
    modules.filter_map(|module| module.trim().split(['.', ' ']).next()).collect()
}

pub(super) fn undeclared_requirements(imports: &BTreeSet<&str>, declared: &[String]) -> Vec<String> {
    let suppliers: BTreeMap<String, String> = built_in(include_str!("../../data/setup-imports.toml"));
    let declared: Vec<_> = declared.iter().map(|requirement| text::split_requirement(requirement)).collect();
    let is_needed = |requirement: &&String| {
        let (name, bound) = text::split_requirement(requirement);
        // A bound, such as the last setuptools with pkg_resources, yields to the project's own.
        !declared
            .iter()
            .any(|(known, own_bound)| *known == name && (bound.is_empty() || !own_bound.is_empty()))
    };
    imports.iter().filter_map(|module| suppliers.get(*module)).filter(is_needed).cloned().collect()
}

/// The `name=` of the `setup(...)` call, followed through one variable.
pub(super) fn name(setup: &str) -> Option<String> {
    let call = setup.rsplit_once("setup(")?.1;
    // An extension's own `name=` comes deeper in brackets than the call's.
    let mut depth = 0;
    let arguments = call.split(|c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        depth == 0 && (c == ',' || c == '\n')
    });
    let value = assigned(arguments, "name")?;
    last_literal(value).or_else(|| last_literal(assigned(setup.lines(), value.trim_end_matches(')'))?))
}

/// In `os.getenv("PACKAGE_NAME", "demo")` that is the default.
fn last_literal(expression: &str) -> Option<String> {
    expression.split('#').next()?.split(['"', '\'']).skip(1).step_by(2).last().map(str::to_owned)
}

fn assigned<'a>(statements: impl Iterator<Item = &'a str>, target: &str) -> Option<&'a str> {
    let mut assignments = statements.filter_map(|statement| statement.split_once('='));
    assignments.find(|(name, _)| name.trim() == target).map(|(_, value)| value.trim())
}
