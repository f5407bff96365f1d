//! `build-wheel --install`: whether the chosen environment can take the wheels, and putting them there.

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{python::Python, torch::Torch};
use gpuwheel_model::{Cause, Failure, Os, Sibling, text};
use gpuwheel_plan::Plan;
use gpuwheel_provision::KeptTorch;

use super::siblings;
use crate::{
    cli::{BuildOptions, pipeline::CellOptions},
    session::{Session, given_wheels},
};

const AFTERWARDS: &str = "Drop --install, and install the wheel where it is to run.";

fn refuse(problem: String, remedy: &str) -> Failure {
    Failure::new(Cause::BadUsage, format!("--install: {problem}"), remedy)
}

/// `elsewhere` is a given flag that names another system.
pub(super) fn check_usage(
    options: &BuildOptions,
    cells: &CellOptions,
    elsewhere: Option<&str>,
) -> Result<(), Failure> {
    let is_archive = |name: &&String| name.trim().to_lowercase().starts_with("libtorch-");
    Err(match (elsewhere, cells.only.as_ref().filter(is_archive)) {
        _ if !options.install => return Ok(()),
        (Some(flag), _) => {
            refuse(format!("with {flag} the wheel is for another system's Python"), AFTERWARDS)
        }
        (_, Some(cell)) => refuse(format!("{cell} is an archive, not a wheel"), "Drop --install."),
        _ if cells.all => refuse(
            "--all builds for several Pythons and accelerators, and an environment takes one".to_owned(),
            "Name one cell with --only.",
        ),
        _ => return Ok(()),
    })
}

/// Finds what would stop the installation, before anything is fetched or compiled.
pub(super) fn check_ahead(sessions: &[Session]) -> Result<()> {
    // Planning explains a missing Python.
    let with_python = || sessions.iter().filter_map(|it| Some((it, it.host.python.as_ref()?)));
    let Some((first, python)) = with_python().next() else { return Ok(()) };
    let builds_torch = sessions.iter().any(|it| siblings::name(it) == "torch" || has_torch_wheel(it));
    for (session, own) in with_python() {
        if own.executable != python.executable {
            let problem =
                format!("the projects are for several Pythons, {} and {}", python.executable, own.executable);
            bail!(refuse(problem, "Name one with --python."));
        }
        check_target(session, own)?;
        own.torch.iter().filter(|_| !builds_torch).try_for_each(|torch| check_ranges(session, torch))?;
    }
    first.provisioner().check_installable()
}

fn check_target(session: &Session, python: &Python) -> Result<(), Failure> {
    let is_here = |machine: &str| Os::THIS == Os::Linux && machine == python.machine;
    match session.config.target.as_ref().filter(|it| !is_here(it.value)) {
        Some(target) => Err(refuse(
            format!("{} builds for linux-{}, which is not this machine", target.origin, target.value),
            AFTERWARDS,
        )),
        None => Ok(()),
    }
}

/// The installed torch stays, so the options and the project must both allow it.
fn check_ranges(session: &Session, installed: &Torch) -> Result<(), Failure> {
    let Ok(version) = installed.version.parse() else { return Ok(()) };
    let named = session.config.torch.as_ref().filter(|_| session.project.uses_torch);
    if let Some(named) = named.filter(|it| !it.value.contains(&version)) {
        return Err(other_torch(&format!("torch{} ({})", named.value, named.origin), installed));
    }
    let mut ranges = text::torch_ranges(&session.project.dependencies);
    match ranges.find(|range| !range.contains(&version)) {
        Some(range) => Err(refuse(
            format!(
                "{} requires torch{range}, but the environment has {}",
                session.project.name, installed.version
            ),
            "Install such a torch first, or name another environment with --python.",
        )),
        None => Ok(()),
    }
}

fn other_torch(wanted: &str, installed: &Torch) -> Failure {
    refuse(
        format!("the wheel would be built against {wanted}, but the environment has {}", installed.version),
        "Drop --torch and --torch-index to build against the installed one, or name another environment with --python.",
    )
}

fn has_torch_wheel(session: &Session) -> bool {
    session.siblings.iter().any(|it| it.name == "torch")
}

/// The wheels of a run, which go in together, since they may require each other.
#[derive(Default)]
pub(super) struct Installation {
    wheels: Vec<Sibling>,
    /// Those of `--with-wheel` too.
    siblings: Vec<Sibling>,
    torch: Option<KeptTorch>,
}

impl Installation {
    /// A private torch's exact version is known only once it has been fetched.
    pub(super) fn check_torch(&self, session: &Session, plan: &Plan) -> Result<(), Failure> {
        let is_checked = session.config.publishing.install && !has_torch_wheel(session);
        let Some(own) = plan.torch.as_ref().filter(|_| is_checked) else { return Ok(()) };
        let differs = |other: &&Torch| other.version != own.version;
        if let Some(installed) = plan.python.torch.as_ref().filter(differs) {
            return Err(other_torch(&format!("torch {}", own.version), installed));
        }
        match self.torch.as_ref().map(|it| &it.torch).filter(differs) {
            Some(earlier) => Err(refuse(
                format!("the projects are built against torch {} and {}", earlier.version, own.version),
                "Name one with --torch.",
            )),
            None => Ok(()),
        }
    }

    pub(super) fn add(&mut self, session: &Session, plan: &Plan, path: &Utf8Path) -> Result<()> {
        let wheel = given_wheels::describe(path)?;
        for sibling in session.siblings.iter().chain([&wheel]) {
            self.siblings.retain(|it| it.name != sibling.name);
            self.siblings.push(sibling.clone());
        }
        self.wheels.retain(|it| it.name != wheel.name);
        self.wheels.push(wheel);
        if let Some(torch) = plan.python.torch.as_ref().or(plan.torch.as_ref()) {
            let is_required = gpuwheel_wheel::inspect(path)?.is_torch_extension();
            let index = session.config.torch_index.as_ref().map(|it| it.value.clone());
            let kept = self.torch.get_or_insert(KeptTorch { torch: torch.clone(), index, is_required });
            kept.is_required |= is_required;
        }
        Ok(())
    }

    /// Returns the environment's interpreter.
    pub(super) fn carry_out(&self, session: &Session) -> Result<Utf8PathBuf> {
        let provisioner =
            gpuwheel_provision::Provisioner { siblings: &self.siblings, ..session.provisioner() };
        let (python, work) = (provisioner.python()?.executable.clone(), session.work_dir()?);
        let names = text::join(self.wheels.iter().map(|it| &it.name), ", ");
        let output = session.log.tail()?;
        session.console.step(&format!("Install {names} into {python}"), || {
            provisioner.install_wheels(&self.wheels, self.torch.as_ref(), work.path())
        })?;
        output.finish(|line| {
            if let Some(package) = line.trim_start().strip_prefix("Built ") {
                session.console.warn(&format!(
                    "uv built {package} from source, with no toolkit or check; if it has GPU code, name it as a project too"
                ));
            }
        })?;
        Ok(python)
    }
}
