//! The build matrix: every wheel and archive that a release consists of.
//!
//! A matrix has four axes: system, package type, Python and accelerator. Each combination that can be built
//! is a [`Cell`]. Rules then exclude cells, include more, and give cells their runners and options.

mod axes;
mod cell;
mod defaults;
mod selection;
mod test_infra;
mod values;

use std::collections::BTreeMap;

use axes::{Axes, invalid_matrix};
pub use cell::Cell;
use defaults::DEFAULTS;
use gpuwheel_model::{Failure, Result, Vendor, Version, text};
pub use selection::{Selection, cell_named, configured_cells, configured_naming, published_accelerator};
pub use test_infra::{NamingConvention, Row, RowContext};

use crate::{
    Channel,
    sections::{Matrix, Rule},
};

/// How flags and variables change the configured matrix.
#[derive(Default)]
pub struct Request {
    /// Each axis that is given here replaces the configured one.
    pub axes: Rule,
    /// The channels to make cells for. An empty list means the nightly channel.
    pub channels: Vec<Channel>,
    /// The vendors whose cells are left out.
    pub excluded_vendors: Vec<Vendor>,
    /// Whether to keep only the first Python. If this is `None`, the default list of Pythons is cut to its
    /// first, and a list that the user gives is kept whole.
    pub first_python_only: Option<bool>,
}

/// Returns the cells in test-infra's order: by system, channel, package type, Python, and then accelerator.
pub fn cells(matrix: &Matrix, request: &Request) -> Result<Vec<Cell>> {
    let channels = if request.channels.is_empty() { &[Channel::Nightly] } else { &request.channels[..] };
    let mut cells = Vec::new();
    for &channel in channels {
        cells.extend(cells_of_channel(matrix, request, channel)?);
    }

    // Group the channels' cells by system, and keep the systems in the order in which they first appear.
    let mut systems = Vec::new();
    for cell in &cells {
        if !systems.contains(&cell.os) {
            systems.push(cell.os);
        }
    }
    cells.sort_by_key(|cell| systems.iter().position(|os| *os == cell.os));
    Ok(cells)
}

fn cells_of_channel(matrix: &Matrix, request: &Request, channel: Channel) -> Result<Vec<Cell>> {
    let debug_variants = parse_debug_variants(matrix)?;
    for rule in matrix.exclude.iter().chain(&matrix.set) {
        axes::check_spelling(rule)?;
    }

    let configured_axes = Rule {
        os: matrix.os.clone(),
        python: matrix.python.clone(),
        accelerator: matrix.accelerator.clone(),
        package_type: matrix.package_type.clone(),
        ..Rule::default()
    };
    let default_axes = DEFAULTS.axes(channel);
    let axes = Axes::parse(&[&request.axes, &configured_axes, &default_axes])?;
    let mut cells = axes.possible_cells(channel, &debug_variants)?;

    // The default lists have exceptions for Windows. A list that the user gives has none.
    let has_default_accelerators = request.axes.accelerator.is_empty() && matrix.accelerator.is_empty();
    let has_default_pythons = request.axes.python.is_empty() && matrix.python.is_empty();
    if has_default_accelerators {
        cells.retain(|cell| DEFAULTS.has_accelerator_on(cell.os, cell.accelerator));
    }
    if has_default_pythons {
        cells.retain(|cell| DEFAULTS.has_python_on(cell.os, &cell.python));
    }
    cells.retain(|cell| !matrix.exclude.iter().any(|rule| cell.matches(rule)));

    for rule in &matrix.include {
        let rule_axes = Axes::parse(&[rule, &request.axes, &configured_axes, &default_axes])?;
        let included = rule_axes.possible_cells(channel, &debug_variants)?;
        add_included_cells(&mut cells, included, rule, request)?;
    }
    cells.retain(|cell| !request.excluded_vendors.contains(&cell.vendor()));

    sort_cells(&mut cells, &axes);
    if request.first_python_only.unwrap_or(has_default_pythons) {
        keep_first_python(&mut cells);
    }
    apply_rules(&mut cells, matrix);

    if cells.is_empty() {
        return Err(empty_matrix(&axes));
    }
    Ok(cells)
}

/// Reads `libtorch-config` as the values of [`Cell::is_debug`] for the archives on Windows.
fn parse_debug_variants(matrix: &Matrix) -> Result<Vec<bool>> {
    let mut variants = Vec::new();
    for word in values::words_in(&matrix.libtorch_config) {
        let config = values::parse_one_of(word, &["release", "debug"]).map_err(invalid_matrix)?;
        variants.push(config == "debug");
    }
    if variants.is_empty() {
        variants.push(false);
    }
    Ok(variants)
}

/// Adds the new cells of an `include` rule that are within the axes of the request.
fn add_included_cells(
    cells: &mut Vec<Cell>,
    mut included: Vec<Cell>,
    rule: &Rule,
    request: &Request,
) -> Result<()> {
    // A rule with no possible cell is a mistake, unless it is the request's axes that made them impossible.
    let Rule { os, accelerator, python, .. } = &request.axes;
    let is_narrowed_by_request = !os.is_empty() || !accelerator.is_empty() || !python.is_empty();
    if included.is_empty() && !is_narrowed_by_request {
        let lists = [&rule.os, &rule.python, &rule.accelerator, &rule.package_type];
        let description = text::join(lists.into_iter().flat_map(|list| &list.0), " ");
        return Err(invalid_matrix(format!(
            "the matrix's include of {description} names no cell that can be built"
        )));
    }

    included.retain(|cell| cell.matches(&request.axes) && !cells.contains(cell));
    cells.extend(included);
    Ok(())
}

/// Systems and Pythons keep the order of their axes. Those that only an `include` rule names come last.
fn sort_cells(cells: &mut [Cell], axes: &Axes) {
    cells.sort_by_cached_key(|cell| {
        let os_position = axes.systems.iter().position(|os| *os == cell.os).unwrap_or(usize::MAX);
        let python_position =
            axes.pythons.iter().position(|python| *python == cell.python).unwrap_or(usize::MAX);
        (
            os_position,
            cell.is_libtorch_archive(),
            python_position,
            Version::find_in(&cell.python),
            cell.is_debug,
            cell.vendor(),
            cell.accelerator.version,
        )
    });
}

/// For each system and package type, keeps only the cells of the Python that comes first.
fn keep_first_python(cells: &mut Vec<Cell>) {
    let mut first_pythons = BTreeMap::new();
    cells.retain(|cell| {
        let first_python =
            first_pythons.entry((cell.os, cell.package_type)).or_insert_with(|| cell.python.clone());
        *first_python == cell.python
    });
}

/// Gives each cell the runners, image and options of the `include` and `set` rules that match it.
fn apply_rules(cells: &mut [Cell], matrix: &Matrix) {
    for cell in cells {
        for rule in matrix.include.iter().chain(&matrix.set) {
            if cell.matches(rule) {
                cell.apply(rule);
            }
        }
    }
}

fn empty_matrix(axes: &Axes) -> Failure {
    invalid_matrix(format!(
        "the matrix is empty: nothing is left of {} on {} for {} and Python {}",
        axes.package_types.join(", "),
        axes.systems.join(", "),
        text::join(&axes.accelerators, ", "),
        axes.pythons.join(", ")
    ))
}

#[cfg(test)]
mod tests;
