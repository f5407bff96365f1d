//! `matrix`: the cells, as rows for GitHub Actions.

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_host::{Variables, read_toml};
use gpuwheel_model::{AcceleratorRequest, Cause, Failure, Vendor};
use gpuwheel_plan::{
    config::{
        Channel, Config, Pipeline,
        sections::{List, Matrix, Rule},
    },
    matrix::{self, Cell, Naming, Request, Row, RowContext},
};

use crate::{
    cli::{
        flags,
        pipeline::{Jobs, MatrixOptions},
    },
    output::Console,
    session::{config_in, current_dir},
};

/// GitHub starts no more for one matrix.
const MAX_JOBS: usize = 256;

#[derive(serde::Serialize)]
struct Include {
    include: Vec<Row>,
}

pub(super) fn run(options: &MatrixOptions, console: &Console) -> Result<()> {
    let dir = current_dir()?.join(options.project.clone().unwrap_or_default());
    if !dir.is_dir() {
        bail!(Failure::new(
            Cause::BadInput,
            format!("{dir} is not a folder"),
            "Name the project's folder, or none."
        ));
    }
    let config = config_in(&dir, &[])?;
    let (pipeline, request) = (&config.pipeline, request(options, &config)?);
    let table = pipeline.matrix.clone().unwrap_or_default();
    let (cells, naming) = (matrix::cells(&table, &request)?, naming(options.naming.as_deref(), pipeline)?);
    let include = match options.jobs {
        Some(jobs) => job_rows(jobs, &cells, pipeline, naming)?,
        None => {
            let stated: toml::Table = read_toml(&dir.join("pyproject.toml"))?;
            let field = |name| stated.get("project")?.get(name)?.as_str();
            let project = config.renaming.name.as_deref().or(field("name")).unwrap_or("torch");
            let has_cuda = !request.without.contains(&Vendor::Cuda)
                && (table.accelerator.0.is_empty() && options.accelerator.is_empty()
                    || cells.iter().any(|it| it.accelerator.vendor == Some(Vendor::Cuda)));
            let context = RowContext {
                naming,
                project,
                version: field("version"),
                index_url: table.index_url.as_deref(),
                has_cuda,
            };
            cells.iter().map(|cell| cell.row(&context)).collect()
        }
    };
    console.result_as_line("matrix", &serde_json::to_string(&Include { include })?)
}

pub(super) fn naming(given: Option<&str>, pipeline: &Pipeline) -> Result<Naming, Failure> {
    let text = given.or(pipeline.matrix.as_ref().and_then(|it| it.naming.as_deref()));
    text.map_or(Ok(Naming::default()), str::parse).map_err(|problem| usage("naming", problem))
}

fn usage(option: &str, problem: String) -> Failure {
    Failure::new(
        Cause::BadUsage,
        format!("{option}: {problem}"),
        "`gpuwheel matrix --help` lists the values.",
    )
}

fn request(options: &MatrixOptions, config: &Config) -> Result<Request, Failure> {
    let (variables, given) = (Variables::of_process(), flags(&options.test_infra));
    let value = |name: &str| {
        let flag = given.iter().find(|it| it.0 == name).map(|it| it.1.as_str());
        flag.or_else(|| variables.get(&name.to_uppercase().replace('-', "_")))
    };
    let switch = |name: &str| {
        let read = value(name).map(|text| match text.trim().to_lowercase().as_str() {
            "enable" | "true" => Ok(true),
            "disable" | "false" => Ok(false),
            _ => Err(usage(name, format!("`{text}` is none of enable, disable, true and false"))),
        });
        read.transpose()
    };
    let versions = value("python-versions").map(serde_json::from_str::<Vec<String>>).transpose();
    let versions = versions.map_err(|_| {
        usage("python-versions", "it is not a JSON list of strings, such as [\"3.12\"]".to_owned())
    })?;
    let python = [options.python.clone(), versions.unwrap_or_default()]
        .into_iter()
        .find(|it| !it.is_empty())
        .unwrap_or_default();
    // Windows sets OS for itself.
    let inherited_os =
        variables.get("OS").filter(|it| !it.eq_ignore_ascii_case("Windows_NT")).map(str::to_owned);
    let os = if options.os.is_empty() { Vec::from_iter(inherited_os) } else { options.os.clone() };
    let package_type = options.package_type.as_deref().or(variables.get("PACKAGE_TYPE"));
    let package_type =
        package_type.map(|it| if it.eq_ignore_ascii_case("all") { "wheel,libtorch" } else { it }.to_owned());
    let channels = match options.channel.as_deref().or(variables.get("CHANNEL")) {
        Some(all) if all.eq_ignore_ascii_case("all") => Channel::ALL.into(),
        Some(one) => vec![one.parse().map_err(|problem| usage("channel", problem))?],
        None => Vec::from_iter(config.pipeline.channel),
    };
    let mut without = Vec::new();
    for (name, vendor) in [
        ("with-cpu", Vendor::Cpu),
        ("with-cuda", Vendor::Cuda),
        ("with-rocm", Vendor::Rocm),
        ("with-xpu", Vendor::Xpu),
    ] {
        without.extend((switch(name)? == Some(false)).then_some(vendor));
    }
    let first_python_only = switch("limit-pr-builds")?
        .filter(|it| *it)
        .or(switch("build-python-only")?.filter(|_| python.is_empty()));
    let (accelerator, package_type) = (List(options.accelerator.clone()), List(Vec::from_iter(package_type)));
    Ok(Request {
        axes: Rule { os: List(os), python: List(python), accelerator, package_type, ..Rule::default() },
        channels,
        without,
        first_python_only,
    })
}

/// The rows that the generated workflow reads.
pub(super) fn job_rows(
    jobs: Jobs,
    cells: &[Cell],
    pipeline: &Pipeline,
    naming: Naming,
) -> Result<Vec<Row>, Failure> {
    let published = published_accelerator(pipeline)?;
    let (combinations, mut rows) = (pipeline.tests.combinations()?, Vec::new());
    for cell in cells {
        let name = cell.build_name(naming);
        let row = |runner: &str, further: &[(&'static str, &str)]| {
            let fields =
                [("build_name", &*name), ("os", cell.os), ("python", &cell.python), ("runner", runner)];
            Row(fields.iter().chain(further).map(|(key, value)| (*key, (*value).to_owned())).collect())
        };
        if jobs == Jobs::Build {
            // An index takes one wheel for each system and Python, and no local part.
            let alike = || {
                cells
                    .iter()
                    .filter(|it| (it.os, &it.python, it.package_type) == (cell.os, &cell.python, "wheel"))
            };
            let chosen =
                published.and_then(|wanted| alike().find(|it| it.accelerator == wanted).or(alike().next()));
            rows.push(row(
                cell.build_runner(),
                &[
                    ("image", cell.image.as_deref().unwrap_or_default()),
                    ("publish", if chosen == Some(cell) { "yes" } else { "" }),
                ],
            ));
        } else if !cell.is_archive() {
            let runner = cell.test_runner.as_deref().unwrap_or(cell.build_runner());
            rows.extend(combinations.iter().map(|words| row(runner, &[("axes", &words.join(","))])));
        }
    }
    if rows.len() > MAX_JOBS {
        let message = format!("the matrix makes {} jobs, and GitHub starts at most {MAX_JOBS}", rows.len());
        return Err(Failure::new(Cause::BadConfig, message, "Exclude some cells, or shorten a test axis."));
    }
    Ok(rows)
}

fn published_accelerator(pipeline: &Pipeline) -> Result<Option<AcceleratorRequest>, Failure> {
    let refuse = |problem| {
        Failure::new(
            Cause::BadConfig,
            format!("`publish` in [workflow]: {problem}"),
            "Name one of the matrix's accelerators.",
        )
    };
    pipeline.workflow.publish.as_deref().map(str::parse).transpose().map_err(refuse)
}

/// As the configuration alone gives them, with no option or variable of `matrix`.
pub(super) fn cells_of(table: &Matrix, pipeline: &Pipeline) -> Result<Vec<Cell>, Failure> {
    matrix::cells(table, &Request { channels: Vec::from_iter(pipeline.channel), ..Request::default() })
}

/// The configured cells, which a project must have.
pub(super) fn configured_cells(config: &Config, dir: &Utf8Path) -> Result<Vec<Cell>, Failure> {
    let Some(table) = &config.pipeline.matrix else {
        let remedy =
            "Add [tool.gpuwheel.matrix] with `os`, `python` and `accelerator` to its pyproject.toml.";
        return Err(Failure::new(Cause::BadConfig, format!("{dir} has no matrix"), remedy));
    };
    let cells = cells_of(table, &config.pipeline)?;
    match published_accelerator(&config.pipeline)?
        .filter(|wanted| cells.iter().all(|it| it.accelerator != *wanted))
    {
        Some(wanted) => Err(Failure::new(
            Cause::BadConfig,
            format!("`publish` names {wanted}, which no cell has"),
            "Name one of the matrix's accelerators.",
        )),
        None => Ok(cells),
    }
}
