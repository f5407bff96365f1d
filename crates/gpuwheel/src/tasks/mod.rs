//! A module for each task, and for each step that tasks share.

mod attempt;
mod build_wheel;
mod cache;
mod cells;
mod checks;
mod completions;
mod deliver;
mod develop;
mod diagnosis;
mod diff;
mod doctor;
mod explain;
mod finish;
mod halt;
mod hooks;
mod init;
mod install;
mod kernels;
mod loading;
mod lock;
mod matrix;
mod monitor;
mod packaging;
mod places;
mod plan;
mod prerequisites;
mod record;
mod rehearsal;
mod rename;
mod repair;
mod siblings;
mod supervision;
mod tally;
mod test;
mod verify;
mod version;
mod workflow;

use anyhow::Result;
use gpuwheel_model::Failure;
use gpuwheel_plan::Plan;
use serde_json::json;

use crate::{
    cli::{Task, schema},
    output::{self, Console, contents, describe},
};

pub(crate) fn run(task: Task, console: &Console) -> Result<()> {
    // These only read, unless `verify` has to fetch a torch, so Ctrl-C may simply end them.
    if !matches!(task, Task::Inspect { .. } | Task::Diff { .. } | Task::Explain { .. } | Task::Verify { .. })
    {
        gpuwheel_run::interrupt::listen()?;
    }
    let _awake = matches!(task, Task::BuildWheel { .. } | Task::Setup { .. }).then(gpuwheel_run::Awake::keep);
    match task {
        Task::BuildWheel { projects, options, container, cells } => {
            let options = options.merged();
            install::check_usage(&options, &cells, container.container.as_ref().map(|_| "--container"))?;
            match container.container {
                Some(_) => packaging::build_in_container(&projects, &options, &container, console),
                None => build_wheel::run(&projects, &options, &cells, console),
            }
        }
        Task::Packaging(task) => packaging::run(task, console),
        Task::Test(options) => test::run(&options, console),
        Task::Matrix(options) => matrix::run(&options, console),
        Task::Workflow(options) => workflow::run(&options, console),
        Task::Plan { projects, host, cells, options } => {
            let options = options.merged();
            install::check_usage(&options, &cells, host.as_ref().map(|_| "--host"))?;
            plan::run(&projects, host.as_deref(), &options, &cells, console)
        }
        Task::Doctor { project, options } => doctor::run(project.as_deref(), &options, console),
        Task::Setup { project, editable, options } => {
            develop::setup(project.as_deref(), editable, &options, console)
        }
        Task::Env { project, shell, options } => develop::env(project.as_deref(), shell, &options, console),
        Task::Verify { wheel, torch_wheel, options } => {
            verify::run(&wheel, torch_wheel.as_deref(), &options, console)
        }
        Task::Repair { wheel, options } => repair::run(&wheel, &options, console),
        Task::Lock { project, options } => lock::run(&project, &options, console),
        Task::Diff { first, second, cache_dir } => diff::run([&first, &second], cache_dir, console),
        Task::Rename { wheel, out, options } => rename::run(&wheel, &out, &options, console),
        Task::Explain { log } => explain::run(log.as_deref(), console),
        Task::Cache { action, cache_dir } => cache::run(action, cache_dir, console),
        Task::Init { project } => init::run(&project, console),
        Task::Completions { shell } => completions::run(shell, console),
        Task::Schema => {
            output::print_schema(&schema::text());
            Ok(())
        }
        Task::Inspect { file } => {
            let inspection = gpuwheel_wheel::inspect(&file)?;
            console
                .result(serde_json::to_value(&inspection)?, &describe::table(&contents::rows(&inspection)));
            Ok(())
        }
    }
}

/// Shows every problem, and fails with the first.
fn refuse_for(problems: Vec<Failure>, console: &Console) -> Result<(), Failure> {
    let Some((first, others)) = problems.split_first() else { return Ok(()) };
    others.iter().for_each(|problem| console.problem(problem));
    console.tally.borrow_mut()["problems"] = json!(problems);
    Err(first.clone())
}

/// Shows what is about to be used.
fn announce(plan: &Plan, console: &Console) {
    describe::choices(plan).iter().for_each(|(label, text)| console.note(label, text));
    plan.warnings.iter().for_each(|warning| console.warn(warning));
}
