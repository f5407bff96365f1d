//! Chooses the cells that `--only` and `--all` ask for, and turns a cell into a layer of options.

use camino::Utf8Path;
use gpuwheel_model::{AcceleratorRequest, Cause, Failure, Os, Result, Vendor, text};

use super::{Cell, NamingConvention, Request, cells};
use crate::{
    Channel, Layer, Settings,
    section_keys::SYSTEMS,
    sections::{List, Matrix, Rule},
};

/// Which cells of the matrix to build.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Selection {
    /// Build once with the options as they are, and ignore the matrix.
    #[default]
    NoMatrix,
    /// The cell with this build name.
    Only(String),
    All,
}

impl Cell {
    pub fn is_for_this_machine(&self) -> bool {
        self.is_for(Os::CURRENT, std::env::consts::ARCH)
    }

    /// The options that make a build this cell's. The layer goes just below the user's `flags`.
    pub fn layer(&self, flags: &[Layer], cwd: &Utf8Path) -> Result<Layer> {
        let is_in_flags = |name: &str| flags.iter().any(|layer| layer.has(name));
        if is_in_flags("accelerator") {
            return Err(Failure::new(
                Cause::BadUsage,
                "a cell has its own accelerator",
                "Drop --accelerator.",
            ));
        }

        let mut words = self.options.clone();
        words.entry("python".to_owned()).or_insert_with(|| vec![self.python.clone()]);
        // As with PyTorch's, a wheel for the Mac's CPU has no local version.
        let is_plain_mac = self.os == "macos-arm64" && self.accelerator.vendor == Some(Vendor::Cpu);
        if !is_plain_mac {
            words.entry("local".to_owned()).or_insert_with(|| vec![self.accelerator.local_version()]);
        }
        if self.is_debug {
            let variables = ["CMAKE_BUILD_TYPE=Debug", "DEBUG=1"].map(String::from);
            words.entry("env".to_owned()).or_default().extend(variables);
        }
        // A flag replaces the cell's whole value, except for these two options, which are merged by key.
        words.retain(|name, values| {
            !values.is_empty() && (name == "env" || name == "config-setting" || !is_in_flags(name))
        });
        words.entry("accelerator".to_owned()).or_default().push(self.accelerator.to_string());
        Layer::from_flags(&words, cwd)
    }
}

/// The naming that `[matrix]` asks for, or else test-infra's.
pub fn configured_naming(settings: &Settings) -> Result<NamingConvention> {
    match settings.matrix.as_ref().and_then(|matrix| matrix.naming.as_deref()) {
        Some(text) => NamingConvention::from_option(text),
        None => Ok(NamingConvention::default()),
    }
}

/// The cells of `[matrix]`, which the project at `dir` must have.
pub fn configured_cells(settings: &Settings, dir: &Utf8Path) -> Result<Vec<Cell>> {
    let Some(matrix) = &settings.matrix else {
        let remedy =
            "Add [tool.gpuwheel.matrix] with `os`, `python` and `accelerator` to its pyproject.toml.";
        return Err(Failure::new(Cause::BadConfig, format!("{dir} has no matrix"), remedy));
    };
    let cells = cells_in_channel(matrix, settings.channel)?;
    if let Some(published) = published_accelerator(settings)?
        && cells.iter().all(|cell| cell.accelerator != published)
    {
        return Err(Failure::new(
            Cause::BadConfig,
            format!("`publish` names {published}, which no cell has"),
            "Name one of the matrix's accelerators.",
        ));
    }
    Ok(cells)
}

/// The accelerator whose wheels the generated workflow sends to the package index.
pub fn published_accelerator(settings: &Settings) -> Result<Option<AcceleratorRequest>> {
    let Some(text) = &settings.workflow.publish else { return Ok(None) };
    text.parse().map(Some).map_err(|problem| {
        Failure::new(
            Cause::BadConfig,
            format!("`publish` in [workflow]: {problem}"),
            "Name one of the matrix's accelerators.",
        )
    })
}

/// The cell with this build name, in either naming. With no matrix configured, any possible cell may be named.
pub fn cell_named(settings: &Settings, name: &str) -> Result<Cell> {
    let mut cells = match &settings.matrix {
        Some(matrix) => cells_in_channel(matrix, settings.channel)?,
        None => candidates_for(name),
    };
    let naming = configured_naming(settings)?;

    // Cells for different systems can have the same name, so this machine's come first.
    cells.sort_by_key(|cell| !cell.is_for_this_machine());
    for cell in &cells {
        let names =
            [NamingConvention::TestInfra, NamingConvention::Pytorch].map(|naming| cell.build_name(naming));
        if names.iter().any(|known| known.eq_ignore_ascii_case(name.trim())) {
            return Ok(cell.clone());
        }
    }

    cells.retain(Cell::is_for_this_machine);
    let names: Vec<_> = cells.iter().map(|cell| cell.build_name(naming)).collect();
    let hint = text::did_you_mean(name, names.iter().map(String::as_str));
    Err(Failure::new(
        Cause::BadUsage,
        format!("the matrix has no cell `{name}`{hint}"),
        "`gpuwheel matrix` lists each cell's build_name.",
    ))
}

fn cells_in_channel(matrix: &Matrix, channel: Option<Channel>) -> Result<Vec<Cell>> {
    cells(matrix, &Request { channels: Vec::from_iter(channel), ..Request::default() })
}

/// Every cell whose Python and accelerator could be spelt with the version numbers in `name`.
fn candidates_for(name: &str) -> Vec<Cell> {
    let dotted = name.to_lowercase().replace("aarch64", "").replace('_', ".");
    let (pythons, toolkits): (Vec<_>, Vec<_>) = dotted
        .split('-')
        .map(|part| part.trim_start_matches(char::is_alphabetic))
        .filter(|number| number.contains('.'))
        .partition(|number| number.starts_with("3."));

    let list = |words: &[&str]| List(words.iter().map(|word| (*word).to_owned()).collect());
    let mut accelerator = list(&["cpu", "xpu", "metal"]);
    for version in toolkits {
        for candidate in [format!("cuda{version}"), format!("rocm{version}")] {
            if candidate.parse::<AcceleratorRequest>().is_ok() {
                accelerator.0.push(candidate);
            }
        }
    }
    let axes = Rule {
        os: list(&SYSTEMS),
        python: list(&[pythons.first().unwrap_or(&"3.12")]),
        accelerator,
        package_type: list(&["wheel", "libtorch"]),
        ..Rule::default()
    };
    let matrix = Matrix { libtorch_config: list(&["release", "debug"]), ..Matrix::default() };
    cells(&matrix, &Request { axes, ..Request::default() }).unwrap_or_default()
}
