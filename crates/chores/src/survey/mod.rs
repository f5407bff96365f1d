//! `cargo xtask survey`: builds published sdists, unmodified, with gpuwheel and with pip, and compares the results.

mod list;
mod outcome;
mod table;
mod with_gpuwheel;
mod with_pip;

use std::time::Duration;

use anyhow::{Result, anyhow};
use camino::{Utf8Path, Utf8PathBuf};
use xshell::Shell;
use xtask::{SurveyArgs, SurveyTool};

use self::{outcome::Results, with_pip::Pip};
use crate::gpuwheel_command::Gpuwheel;

/// The one GPU that every package is built for. Every CUDA from 11.1 on can compile for it.
const GPU: &str = "8.6";

pub(crate) fn run(shell: &Shell, xtask: &Utf8Path, args: &SurveyArgs) -> Result<()> {
    let packages = list::select(&args.names)?;
    let time_limit: Duration =
        gpuwheel_model::duration::parse(&args.time_limit).map_err(|error| anyhow!(error))?;
    let dir = Utf8PathBuf::try_from(std::path::absolute(&args.dir)?)?;
    let results = Results::in_dir(&dir)?;
    let gpuwheel = Gpuwheel::copy_of(shell, xtask)?;

    let tools = args.only.map_or_else(|| vec![SurveyTool::Gpuwheel, SurveyTool::Pip], |tool| vec![tool]);
    let pip = if tools.contains(&SurveyTool::Pip) { Some(Pip::prepare(&gpuwheel)?) } else { None };
    for package in &packages {
        for &tool in &tools {
            // Each result is saved as soon as it is known, which lets a stopped survey go on.
            if !args.again && results.latest(package, tool)?.is_some() {
                continue;
            }
            let output_dir = results.new_output_dir(package, tool)?;
            let outcome = match &pip {
                Some(pip) if tool == SurveyTool::Pip => pip.build(package, time_limit, &output_dir)?,
                _ => with_gpuwheel::build(&gpuwheel, package, time_limit, &output_dir)?,
            };
            println!("{} with {tool}: {} after {} s", package.name, outcome.result, outcome.seconds);
            results.save(package, tool, &outcome)?;
        }
    }

    let page = dir.join("survey.md");
    fs_err::write(&page, table::render(&results.rows(list::all()?)?))?;
    println!("{page}");
    Ok(())
}
