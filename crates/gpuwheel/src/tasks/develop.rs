//! `setup` and `env`: the same toolchain as a build's, in the developer's own shell.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use gpuwheel_host::Variables;
use gpuwheel_model::{Cause, Failure, Os, text};
use gpuwheel_plan::{Plan, RepairTool, View};
use serde_json::json;

use super::{
    monitor::{self, Monitor},
    places, supervision,
};
use crate::{
    cli::{BuildOptions, Shell},
    output::{Console, shell},
    session::Session,
};

pub(super) fn setup(
    project: Option<&str>,
    editable: bool,
    options: &BuildOptions,
    console: &Console,
) -> Result<()> {
    let mut session = Session::open(project.or(editable.then_some(".")), options, console)?;
    if editable && session.fetched_into.is_some() {
        bail!(Failure::new(
            Cause::BadUsage,
            "only a folder can be installed as editable",
            "Clone or unpack the project, and name its folder."
        ));
    }
    let plan = Plan { gpus_for_torch: Vec::new(), ..session.provision_for_compiling()? };
    super::announce(&plan, console);
    // A wheel that links a fetched toolkit's libraries needs it, and a later build may be offline.
    if Os::THIS == Os::Linux
        && !session.config.offline
        && plan.accelerator.root.is_some()
        && session.project.exists()
    {
        session.supply_tool(RepairTool::Patchelf)?;
    }
    let variables = console.step("Prepare the build requirements", || {
        // With this too, a later build needs no network.
        session.provisioner().build_environment(&plan.build_requires, plan.torch.as_ref(), None)?;
        shell_variables(&session, &plan)
    })?;
    if editable && let Err(error) = install_editable(&session, &plan, variables.clone()) {
        supervision::learn_bypass(&mut session, error)?;
        install_editable(
            &session,
            &Plan { gpus_for_torch: Vec::new(), ..session.plan()? },
            variables.clone(),
        )?;
    }
    console.note("next", &shell::applying(&env_command()));
    let (env, unset) = differences(&plan, &variables);
    console.result(json!({ "accelerator": plan.accelerator, "archs": plan.archs, "editable": editable, "env": env, "unset": unset }), "");
    Ok(())
}

pub(super) fn env(
    project: Option<&str>,
    syntax: Shell,
    options: &BuildOptions,
    console: &Console,
) -> Result<()> {
    let mut session = Session::open(project, options, console)?;
    let plan = session.provision()?;
    plan.warnings.iter().for_each(|warning| console.warn(warning));
    let (env, unset) = differences(&plan, &shell_variables(&session, &plan)?);
    let script = shell::script(syntax, Os::THIS, &env, &unset)?;
    console.result_with_secrets(json!({ "env": env, "unset": unset }), &script);
    Ok(())
}

/// The plan's environment, with what `--no-build-isolation` expects to find installed on `PYTHONPATH`.
fn shell_variables(session: &Session, plan: &Plan) -> Result<Variables> {
    let mut variables = session.variables(plan);
    let private_torch = plan
        .torch
        .iter()
        .map(|torch| torch.site_dir.clone())
        .filter(|dir| session.cache.is_shell_addition(dir));
    variables.prepend("PYTHONPATH", &private_torch.collect::<Vec<_>>());
    // A backend asks for these only at build time, when pip no longer listens.
    let late = match session.project.backend.split('.').next() {
        Some("setuptools") => Some("wheel".to_owned()),
        Some("mesonpy") if Os::THIS == Os::Linux => Some("patchelf".to_owned()),
        _ => None,
    };
    let requirements: Vec<_> = plan.build_requires.iter().cloned().chain(late).collect();
    if !requirements.is_empty() {
        let packages = session.provisioner().shell_packages(&requirements, plan.torch.as_ref())?;
        let mut path = variables.search_path("PATH");
        // The view stays first.
        path.insert(1, packages.join("bin"));
        variables.set_search_path("PATH", &path);
        variables.prepend("PYTHONPATH", &[packages]);
    }
    Ok(variables)
}

/// What to set and unset in the calling shell, which an earlier `env` may have changed.
fn differences(plan: &Plan, wanted: &Variables) -> (BTreeMap<String, String>, Vec<String>) {
    let current = Variables::of_process();
    let plans = |name: &str| plan.env.keys().find(|own| Os::THIS.variable_key(own) == name);
    let is_ours =
        |name: &str| plans(name).is_some() || name == "PYTHONPATH" || wanted.get(name) != current.get(name);
    let set = wanted
        .iter()
        .filter(|(name, _)| is_ours(name))
        .map(|(name, value)| (plans(name).map_or(name, String::as_str).to_owned(), value.to_owned()));
    let gone = current
        .iter()
        .filter(|(name, _)| current.get(name).is_some() && wanted.iter().all(|(kept, _)| kept != *name));
    (set.collect(), gone.map(|(name, _)| name.to_owned()).collect())
}

fn install_editable(session: &Session, plan: &Plan, mut variables: Variables) -> Result<()> {
    let mut settings = plan.config_settings.clone();
    // Meson, and scikit-build-core if it is told to, rebuild from this folder at every import. So `build-wheel` has another.
    let build_dir = format!("build/editable-{}", plan.view.id);
    if session.project.backend == "mesonpy" {
        settings.entry("build-dir".to_owned()).or_insert_with(|| vec![build_dir.clone()]);
    }
    if plan.env.contains_key("SKBUILD_BUILD_DIR") {
        variables.set("SKBUILD_BUILD_DIR", &build_dir);
    }
    let work = session.work_dir()?;
    if plan.env.contains_key("DIST_EXTRA_CONFIG") {
        let file = work.path().join(View::SETUPTOOLS_CONFIG);
        fs_err::write(&file, format!("[build]\nforce = 1\nbuild_base = {build_dir}\n"))?;
        variables.set("DIST_EXTRA_CONFIG", file);
    }
    // Those later rebuilds have no governor, so the settings keep the safe job count.
    let settings: Vec<_> = settings
        .iter()
        .flat_map(|(key, values)| values.iter().map(move |value| format!("{key}={value}")))
        .collect();
    let _temporary = places::temporary(plan, &mut variables)?;
    let title = format!("Install {} into {}", session.project.name, plan.python.executable);
    let install = |variables: Variables, monitor: &mut Monitor| {
        let command =
            session.provisioner().editable_install(&session.project.build_root, &settings, &variables)?;
        session.console.step(&title, || monitor.run(&command, "the editable install failed"))
    };
    places::from_scratch(session, &build_dir, true, |journal| {
        monitor::watch(session, plan, journal, variables, install).map(drop)
    })
}

/// The `env` command with this run's options.
fn env_command() -> String {
    let mut words: Vec<_> = std::env::args().collect();
    words.retain(|arg| !["--editable", "-e", "--json", "--verbose", "-v"].contains(&arg.as_str()));
    if let Some(task) = words.iter_mut().find(|arg| *arg == "setup") {
        *task = "env".to_owned();
    }
    if words.first().is_some_and(|program| program.trim_end_matches(".exe").ends_with("xtask")) {
        words.splice(..1, ["cargo", "xtask"].map(String::from));
    }
    text::command_line(&words)
}
