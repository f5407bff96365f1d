//! `matrix`: prints the cells as rows for GitHub Actions.

mod test_infra;

use camino::Utf8Path;
use gpuwheel_build::{Context, folders::current_dir, settings};
use gpuwheel_config::{
    Settings,
    matrix::{self, Cell, NamingConvention, Request, Row, RowContext},
};
use gpuwheel_host::read_toml_or_empty;
use gpuwheel_model::{Cause, Failure, Result, Vendor};
use serde::Serialize;

use crate::{cli::pipeline::MatrixArgs, output::Console, workflow_jobs};

/// The form that a job's `strategy.matrix` takes.
#[derive(Serialize)]
struct GithubMatrix {
    include: Vec<Row>,
}

pub(super) fn run(options: &MatrixArgs, context: &Context, console: &Console) -> Result<()> {
    let dir = current_dir()?.join(options.project.clone().unwrap_or_default());
    if !dir.is_dir() {
        return Err(Failure::new(
            Cause::BadInput,
            format!("{dir} is not a folder"),
            "Name the project's folder, or none.",
        ));
    }
    let settings = settings::in_dir(context, &[], &dir)?;
    let request = test_infra::request(options, &context.env, settings.channel)?;
    let cells = matrix::cells(&settings.matrix.clone().unwrap_or_default(), &request)?;
    let naming = match &options.naming {
        Some(text) => NamingConvention::from_option(text)?,
        None => matrix::configured_naming(&settings)?,
    };

    let include = match options.jobs {
        Some(jobs) => workflow_jobs::rows_for(jobs, &cells, &settings, naming)?,
        None => test_infra_rows(&cells, &request, &settings, naming, &dir)?,
    };
    console.result_as_line("matrix", &serde_json::to_string(&GithubMatrix { include })?)
}

fn test_infra_rows(
    cells: &[Cell],
    request: &Request,
    settings: &Settings,
    naming: NamingConvention,
    project_dir: &Utf8Path,
) -> Result<Vec<Row>> {
    let pyproject: toml::Table = read_toml_or_empty(&project_dir.join("pyproject.toml"))?;
    let project_field = |name| pyproject.get("project")?.get(name)?.as_str();
    let table = settings.matrix.clone().unwrap_or_default();

    // test-infra's own accelerators always include CUDA, even where these cells happen not to.
    let has_default_accelerators = table.accelerator.0.is_empty() && request.axes.accelerator.0.is_empty();
    let has_cuda_cell = cells.iter().any(|cell| cell.accelerator.vendor == Some(Vendor::Cuda));
    let row_context = RowContext {
        naming,
        project: settings.renaming.name.as_deref().or(project_field("name")).unwrap_or("torch"),
        version: project_field("version"),
        index_url: table.index_url.as_deref(),
        has_cuda: !request.excluded_vendors.contains(&Vendor::Cuda)
            && (has_default_accelerators || has_cuda_cell),
    };
    Ok(cells.iter().map(|cell| cell.row(&row_context)).collect())
}
