//! Picks the acceptance checks or benchmarks that the command line names.

use anyhow::{Result, ensure};

/// Returns the rows of `table` whose names are in `wanted`, in the table's order.
///
/// An empty `wanted` selects every row, and an unknown name is an error.
pub(crate) fn select_by_name<'a, T>(
    table: &'a [(&'a str, T)],
    wanted: &[String],
) -> Result<Vec<&'a (&'a str, T)>> {
    let known: Vec<&str> = table.iter().map(|(name, _)| *name).collect();
    for name in wanted {
        ensure!(known.contains(&name.as_str()), "`{name}` is not one of {}", known.join(", "));
    }

    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|wanted_name| wanted_name == name);
    Ok(table.iter().filter(|(name, _)| is_wanted(name)).collect())
}
