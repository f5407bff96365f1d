//! Parses the four axes of a matrix, and makes a cell of each combination of their values.

use std::{collections::BTreeMap, fmt::Display};

use gpuwheel_model::{AcceleratorRequest, Cause, Failure, ParseError, Result};

use super::{Cell, values};
use crate::{
    Channel,
    section_keys::{PACKAGE_TYPES, SYSTEMS},
    sections::{List, Rule},
};

const MAX_CELLS: usize = 100_000;

/// The values on each axis, in the user's order and without repeats.
pub(super) struct Axes {
    pub(super) systems: Vec<&'static str>,
    pub(super) package_types: Vec<&'static str>,
    pub(super) pythons: Vec<String>,
    pub(super) accelerators: Vec<AcceleratorRequest>,
}

impl Axes {
    /// Takes each axis from the first of `layers` that gives it.
    pub(super) fn parse(layers: &[&Rule]) -> Result<Self> {
        let first_given =
            |axis: fn(&Rule) -> &List| layers.iter().map(|rule| axis(rule)).find(|list| !list.is_empty());
        let systems = first_given(|rule| &rule.os);
        let package_types = first_given(|rule| &rule.package_type);
        let pythons = first_given(|rule| &rule.python);
        let accelerators = first_given(|rule| &rule.accelerator);

        Ok(Self {
            systems: parse_axis("os", systems, |word| values::parse_one_of(word, &SYSTEMS))?,
            package_types: parse_axis("package-type", package_types, |word| {
                values::parse_one_of(word, PACKAGE_TYPES)
            })?,
            pythons: parse_axis("python", pythons, values::parse_python)?,
            accelerators: parse_axis("accelerator", accelerators, values::parse_accelerator)?,
        })
    }

    /// Returns a cell for each combination that can be built.
    ///
    /// `debug_variants` lists the values of [`Cell::is_debug`] for the archives on Windows.
    pub(super) fn possible_cells(&self, channel: Channel, debug_variants: &[bool]) -> Result<Vec<Cell>> {
        let combination_count =
            self.systems.len() * self.package_types.len() * self.pythons.len() * self.accelerators.len();
        if combination_count > MAX_CELLS {
            return Err(invalid_matrix(format!("the matrix has more than {MAX_CELLS} cells")));
        }

        let mut cells = Vec::new();
        for &os in &self.systems {
            for &package_type in &self.package_types {
                let is_archive = package_type == "libtorch";
                // An archive does not depend on Python, so it is built only with the first.
                let python_count = if is_archive { 1 } else { self.pythons.len() };
                let debug_variants = if is_archive && os == "windows" { debug_variants } else { &[false] };

                for python in self.pythons.iter().take(python_count) {
                    for &accelerator in &self.accelerators {
                        cells.extend(debug_variants.iter().map(|&is_debug| Cell {
                            os,
                            python: python.clone(),
                            accelerator,
                            package_type,
                            is_debug,
                            channel,
                            runner: None,
                            test_runner: None,
                            image: None,
                            options: BTreeMap::new(),
                        }));
                    }
                }
            }
        }
        cells.retain(Cell::can_be_built);
        Ok(cells)
    }
}

fn parse_axis<T: PartialEq>(
    axis_name: &str,
    list: Option<&List>,
    parse: impl Fn(&str) -> Result<T, ParseError>,
) -> Result<Vec<T>> {
    let Some(list) = list else { return Ok(Vec::new()) };
    let mut parsed = Vec::new();
    for word in values::words_in(list) {
        let value =
            parse(word).map_err(|problem| invalid_matrix(format!("the matrix's {axis_name}: {problem}")))?;
        if !parsed.contains(&value) {
            parsed.push(value);
        }
    }
    Ok(parsed)
}

/// Checks the words of a rule that selects cells. A misspelt word would otherwise match nothing, unnoticed.
pub(super) fn check_spelling(rule: &Rule) -> Result<()> {
    let exact_words = Rule {
        os: without_patterns(&rule.os),
        python: without_patterns(&rule.python),
        accelerator: without_patterns(&rule.accelerator),
        package_type: without_patterns(&rule.package_type),
        ..Rule::default()
    };
    Axes::parse(&[&exact_words])?;
    Ok(())
}

/// Removes the words that stand for several values: those with wildcards, and vendors without a version.
fn without_patterns(list: &List) -> List {
    let is_pattern =
        |word: &str| word.contains(['*', '?']) || matches!(word.to_lowercase().as_str(), "cuda" | "rocm");
    List(values::words_in(list).filter(|word| !is_pattern(word)).map(str::to_owned).collect())
}

/// The failure for any mistake in the matrix.
pub(super) fn invalid_matrix(problem: impl Display) -> Failure {
    Failure::new(
        Cause::BadConfig,
        problem.to_string(),
        "Correct the flags, or [matrix] in the configuration.",
    )
}
