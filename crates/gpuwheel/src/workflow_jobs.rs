//! The rows that the generated GitHub workflow starts its jobs from. `matrix --for` prints them,
//! and `workflow` checks that they can be made.

use gpuwheel_config::{
    Settings,
    matrix::{self, Cell, NamingConvention, Row},
};
use gpuwheel_model::{AcceleratorRequest, Cause, Failure, Result};

use crate::cli::pipeline::WorkflowJobs;

/// GitHub starts no more jobs than this for one matrix.
const MAX_JOBS: usize = 256;

/// A build job has one row for each cell. A test job has one for each wheel and each combination in `[test.axes]`.
pub(crate) fn rows_for(
    jobs: WorkflowJobs,
    cells: &[Cell],
    settings: &Settings,
    naming: NamingConvention,
) -> Result<Vec<Row>> {
    // Both are read for either kind, so that a mistake is found before the workflow builds anything.
    let accelerator_to_publish = matrix::published_accelerator(settings)?;
    let test_combinations = settings.tests.combinations()?;

    let mut rows = Vec::new();
    for cell in cells {
        match jobs {
            WorkflowJobs::Build => {
                let publishes = accelerator_to_publish
                    .is_some_and(|accelerator| should_publish(cell, cells, accelerator));
                rows.push(build_job_row(cell, naming, publishes));
            }
            WorkflowJobs::Test if cell.is_libtorch_archive() => {}
            WorkflowJobs::Test => {
                rows.extend(test_combinations.iter().map(|versions| test_job_row(cell, naming, versions)));
            }
        }
    }
    if rows.len() > MAX_JOBS {
        let message = format!("the matrix makes {} jobs, and GitHub starts at most {MAX_JOBS}", rows.len());
        return Err(Failure::new(Cause::BadConfig, message, "Exclude some cells, or shorten a test axis."));
    }
    Ok(rows)
}

fn build_job_row(cell: &Cell, naming: NamingConvention, publishes: bool) -> Row {
    let mut row = common_fields(cell, naming, cell.build_runner());
    row.push("image", cell.image.clone().unwrap_or_default());
    // In a workflow's `if:`, an empty string is false.
    row.push("publish", if publishes { "yes" } else { "" });
    row
}

/// `package_versions` has a word such as `ffmpeg=7` for each package in `[test.axes]`.
fn test_job_row(cell: &Cell, naming: NamingConvention, package_versions: &[String]) -> Row {
    let runner = cell.test_runner.as_deref().unwrap_or(cell.build_runner());
    let mut row = common_fields(cell, naming, runner);
    row.push("axes", package_versions.join(","));
    row
}

/// A package index takes one wheel for each system and Python. It is the one for `accelerator`, or else the first.
fn should_publish(cell: &Cell, cells: &[Cell], accelerator: AcceleratorRequest) -> bool {
    let candidates: Vec<_> = cells
        .iter()
        .filter(|other| other.os == cell.os && other.python == cell.python && !other.is_libtorch_archive())
        .collect();
    let chosen = candidates.iter().find(|other| other.accelerator == accelerator).or(candidates.first());
    chosen == Some(&cell)
}

fn common_fields(cell: &Cell, naming: NamingConvention, runner: &str) -> Row {
    Row(vec![
        ("build_name", cell.build_name(naming)),
        ("os", cell.os.to_owned()),
        ("python", cell.python.clone()),
        ("runner", runner.to_owned()),
    ])
}
