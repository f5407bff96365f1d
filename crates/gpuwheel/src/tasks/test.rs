//! `test`: a wheel as its users get it, in a new environment and away from its sources.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::Variables;
use gpuwheel_model::{Cause, Failure, Os, text};
use gpuwheel_plan::{
    Need,
    config::{
        Config, Setting,
        sections::{List, Tests},
        torch_versions,
    },
};
use gpuwheel_run::Command;
use gpuwheel_wheel::{Inspection, Sbom, Wheel};
use serde_json::json;

use super::{diagnosis::SEE_THE_LOG, hooks, loading::imports::import_all};
use crate::{
    cli::{flags, pipeline::TestOptions},
    output::Console,
    session::{Session, config_for_wheel, config_in, current_dir, given_wheels, is_built_here},
};

const USUAL_SOURCES: [&str; 2] = ["tests", "test"];
const LINES_KEPT: usize = 15;

pub(super) fn run(options: &TestOptions, console: &Console) -> Result<()> {
    let wheel = given_wheels::describe(&options.wheel)?;
    let (project, mut config) = configuration(options, &wheel.name)?;
    let (inspection, tests) =
        (gpuwheel_wheel::inspect(&wheel.path)?, tests_with(options, &config.pipeline.tests)?);
    let combinations = tests.combinations()?;
    config.python = config.python.or_else(|| python_for(&inspection));
    let mut session = Session::with(config, None, console)?;
    if let (None, Some(wanted)) = (&session.host.python, &session.config.python) {
        let message = format!("found no working Python `{}` (from {})", wanted.value, wanted.origin);
        bail!(Failure::new(
            Cause::MissingTool,
            message,
            "Install one, or give an interpreter's path to --python."
        ));
    }
    session.config.warnings.iter().for_each(|warning| console.warn(warning));
    let work = session.work_dir()?;
    let (environment, dir) = (work.path().join("environment"), work.path().join("tests"));
    copy_sources(project.as_deref(), &tests, &dir)?;

    let extras =
        if tests.extras.0.is_empty() { String::new() } else { format!("[{}]", tests.extras.0.join(",")) };
    let requirements: Vec<_> =
        [format!("{}{extras}", wheel.name)].into_iter().chain(tests.requires.0.clone()).collect();
    let torch = torch_need(&mut session, &wheel.path, &inspection)?;
    given_wheels::add(&mut session.siblings, wheel.clone())?;
    let installed = console.step(&format!("Install {}", wheel.name), || {
        session.provisioner().check_ranges(&wheel.name, &inspection.requires)?;
        session.provisioner().test_environment(&environment, &requirements, torch.as_ref())?;
        Ok(json!(session.provisioner().confirm_siblings(&environment)?))
    })?;

    let (mut rows, mut first_failure) = (vec![vec!["Tests".to_owned(), "Result".to_owned()]], None);
    for words in &combinations {
        let title = text::join([&wheel.name].into_iter().chain(words), " ");
        let variables = variables_for(&mut session, &environment, words)?;
        let paths: Vec<_> = [("wheel", &*wheel.path)]
            .into_iter()
            .chain(project.as_deref().map(|it| ("project", it)))
            .collect();
        let outcome = console.step(&format!("Test {title}"), || {
            if tests.command.0.is_empty() {
                return import_all(&session, &wheel.path, &inspection, &environment, &dir, variables);
            }
            for line in &tests.command.0 {
                run_shown(&session, &hooks::command(line, &paths, &dir, &variables, work.path())?, &title)?;
            }
            Ok(())
        });
        rows.push(vec![title, if outcome.is_ok() { "passed" } else { "failed" }.to_owned()]);
        match outcome.map_err(crate::as_failure) {
            Err(failure) if failure.cause != Cause::TestFailed => bail!(failure),
            outcome => first_failure = first_failure.or(outcome.err()),
        }
    }
    console.table(&rows);
    let runs: Vec<_> = combinations
        .iter()
        .zip(&rows[1..])
        .map(|(axes, row)| json!({ "axes": axes, "passed": row[1] == "passed" }))
        .collect();
    console.tally.replace(json!({ "path": wheel.path, "runs": runs, "installed": installed }));
    first_failure.map_or(Ok(()), Err)?;
    console.result(console.tally.take(), "");
    Ok(())
}

fn configuration(options: &TestOptions, name: &str) -> Result<(Option<Utf8PathBuf>, Config)> {
    match &options.project {
        Some(dir) if !dir.is_dir() => bail!(Failure::new(
            Cause::BadUsage,
            format!("{dir} is not a folder"),
            "Give --project the project's folder."
        )),
        Some(dir) => {
            let dir = camino::absolute_utf8(dir)?;
            let config = config_in(&dir, &flags(options))?;
            Ok((Some(dir), config))
        }
        None => Ok((
            is_built_here(name)?.then(current_dir).transpose()?,
            config_for_wheel(&flags(options), Some(name))?,
        )),
    }
}

fn tests_with(options: &TestOptions, configured: &Tests) -> Result<Tests, Failure> {
    let mut given = std::collections::BTreeMap::<_, List>::new();
    for pair in options.axis.iter().filter(|it| !it.is_empty()) {
        let (name, version) = pair.split_once('=').ok_or_else(|| {
            Failure::new(
                Cause::BadUsage,
                format!("--axis: `{pair}` has no version"),
                "Give one like ffmpeg=7.",
            )
        })?;
        given.entry(name.to_owned()).or_default().0.push(version.to_owned());
    }
    let mut tests = configured.clone();
    tests.axes.extend(given);
    if !options.command.is_empty() {
        tests.command = List(options.command.clone());
    }
    Ok(tests)
}

/// The one Python that its tags admit, if there is only one.
fn python_for(wheel: &Inspection) -> Option<Setting<String>> {
    let minor = wheel.tags.first()?.split('-').nth(1)?.strip_prefix("cp3")?;
    Some(Setting { value: format!("3.{minor}"), origin: "the wheel's tag".to_owned() })
}

/// The torch that the wheel was built against, unless the options name another.
fn torch_need(session: &mut Session, path: &Utf8Path, wheel: &Inspection) -> Result<Option<Need>> {
    let built_with =
        Sbom::of(&Wheel::open(path)?)?.and_then(|it| torch_versions(it.version_of("torch")?).ok());
    let any = wheel.is_torch_extension().then(|| torch_versions("latest").ok()).flatten();
    session.config.torch = session
        .config
        .torch
        .take()
        .or(built_with.or(any).map(|value| Setting { value, origin: "the wheel".to_owned() }));
    // It goes into the environment itself, where the wheel's search paths expect it.
    session.host.provisioned.retain(|name, _| !name.starts_with("torch-"));
    Ok(session.with_inputs(|inputs| gpuwheel_plan::named_torch(inputs, wheel.cuda_major()))?.1)
}

fn copy_sources(project: Option<&Utf8Path>, tests: &Tests, dir: &Utf8Path) -> Result<()> {
    fs_err::create_dir_all(dir)?;
    let Some(project) = project.filter(|_| !tests.command.0.is_empty()) else { return Ok(()) };
    let usual =
        || USUAL_SOURCES.into_iter().filter(|it| project.join(it).is_dir()).map(str::to_owned).collect();
    for name in tests.sources.clone().map_or_else(usual, |it| it.0) {
        let is_inside =
            Utf8Path::new(&name).components().all(|it| matches!(it, camino::Utf8Component::Normal(_)));
        if !is_inside || !project.join(&name).exists() {
            bail!(Failure::new(
                Cause::BadConfig,
                format!("the test source `{name}` is not in {project}"),
                "Correct `sources` in [test]."
            ));
        }
        for entry in walkdir::WalkDir::new(project.join(name)).follow_links(true) {
            let path = entry?.into_path();
            let copy = dir.as_std_path().join(path.strip_prefix(project)?);
            fs_err::create_dir_all(copy.parent().unwrap_or(&copy))?;
            if path.is_file() {
                fs_err::copy(path, copy)?;
            }
        }
    }
    Ok(())
}

fn variables_for(session: &mut Session, environment: &Utf8Path, axes: &[String]) -> Result<Variables> {
    let mut variables = session.host.variables.clone();
    ["PYTHONPATH", "PYTHONHOME"].iter().for_each(|name| variables.remove(name));
    if !axes.is_empty() {
        let root = Os::THIS.conda_root(session.supply(Need::conda_packages(&session.cache, axes))?);
        let loader = if Os::THIS == Os::Macos { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
        variables.prepend(loader, &[root.join("lib")]);
        variables.prepend("PATH", &[root.join("bin")]);
    }
    for (name, version) in axes.iter().filter_map(|it| it.split_once('=')) {
        variables.set(&format!("GPUWHEEL_AXIS_{}", name.to_uppercase().replace(['-', '.'], "_")), version);
    }
    variables.prepend("PATH", &[Os::THIS.scripts_in(environment)]);
    variables.set("VIRTUAL_ENV", environment);
    Ok(variables)
}

/// A test's output is what its user came for, so it is shown as it comes.
fn run_shown(session: &Session, command: &Command, title: &str) -> Result<()> {
    let (mut output, mut last) = (session.log.tail()?, VecDeque::new());
    let mut show = |line: &str| {
        session.console.line(line);
        last.truncate(LINES_KEPT - 1);
        last.push_front(line.to_owned());
    };
    let status = command.run(&session.log, &mut |_| output.drain(&mut show))?;
    output.finish(show)?;
    if !status.success() {
        let message =
            format!("the tests of {title} failed ({status}):\n{}", text::join(last.iter().rev(), "\n"));
        bail!(Failure::new(Cause::TestFailed, message, SEE_THE_LOG));
    }
    Ok(())
}
