//! What came of one build, and the folder in which the survey keeps that.

use std::fmt;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_process::write_atomically;
use serde::{Deserialize, Serialize};
use xtask::SurveyTool;

use super::list::Package;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum BuildResult {
    /// It made a wheel that passed its checks.
    Wheel,
    /// It was stopped at the time limit, after every kind of compile command had succeeded.
    Compiles,
    /// It was stopped at the time limit, and that proves nothing.
    Unfinished,
    #[default]
    Failed,
}

impl fmt::Display for BuildResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Wheel => "wheel",
            Self::Compiles => "compiles",
            Self::Unfinished => "unfinished",
            Self::Failed => "failed",
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) result: BuildResult,
    pub(super) seconds: u64,
    /// What each of gpuwheel's fixes changed.
    pub(super) fixes: Vec<String>,
    /// The cause of a failure, by the names of `error.cause`.
    pub(super) cause: Option<String>,
    /// Whether the wheel has a module that could be checked only by reading, and not by loading.
    pub(super) has_unloaded_module: bool,
}

/// All that is known about one package.
#[derive(Default)]
pub(super) struct Row {
    pub(super) package: Package,
    pub(super) gpuwheel: Option<Outcome>,
    /// gpuwheel's first result, which `--again` never replaces.
    pub(super) first_try: Option<Outcome>,
    pub(super) pip: Option<Outcome>,
}

pub(super) struct Results {
    dir: Utf8PathBuf,
}

impl Results {
    pub(super) fn in_dir(dir: &Utf8Path) -> Result<Self> {
        fs_err::create_dir_all(dir)?;
        Ok(Self { dir: dir.to_owned() })
    }

    pub(super) fn latest(&self, package: &Package, tool: SurveyTool) -> Result<Option<Outcome>> {
        read(&self.path(package, &format!("{tool}.json")))
    }

    pub(super) fn save(&self, package: &Package, tool: SurveyTool, outcome: &Outcome) -> Result<()> {
        let json = serde_json::to_vec_pretty(outcome)?;
        gpuwheel_process::write_if_absent(&self.path(package, &format!("{tool}-first.json")), &json)?;
        write_atomically(&self.path(package, &format!("{tool}.json")), &json)
    }

    /// An empty folder for one build's wheel and messages.
    pub(super) fn new_output_dir(&self, package: &Package, tool: SurveyTool) -> Result<Utf8PathBuf> {
        let dir = self.path(package, &tool.to_string());
        if dir.exists() {
            fs_err::remove_dir_all(&dir)?;
        }
        fs_err::create_dir_all(&dir)?;
        Ok(dir)
    }

    pub(super) fn rows(&self, packages: Vec<Package>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for package in packages {
            rows.push(Row {
                gpuwheel: self.latest(&package, SurveyTool::Gpuwheel)?,
                first_try: read(&self.path(&package, &format!("{}-first.json", SurveyTool::Gpuwheel)))?,
                pip: self.latest(&package, SurveyTool::Pip)?,
                package,
            });
        }
        Ok(rows)
    }

    fn path(&self, package: &Package, name: &str) -> Utf8PathBuf {
        self.dir.join(&package.name).join(name)
    }
}

fn read(path: &Utf8Path) -> Result<Option<Outcome>> {
    if !path.exists() {
        return Ok(None);
    }
    Ok(Some(serde_json::from_slice(&fs_err::read(path)?)?))
}
