//! Python environments for building.

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Shelf, Variables, children, stamp, torch::Torch};
use gpuwheel_model::{Cause, Failure, Os, fingerprint, paths::file_url, text};
use gpuwheel_plan::{Need, lock::Part};
use gpuwheel_run::Command;

use crate::Provisioner;

const GOAL: &str = "install the requirements";

/// A virtual environment's interpreter.
pub fn python_in(environment: &Utf8Path) -> Utf8PathBuf {
    Os::THIS.program(Os::THIS.scripts_in(environment), "python")
}

/// The name and version of each package in a virtual environment.
pub fn packages_in(environment: &Utf8Path) -> Vec<(String, String)> {
    let packages = site_dirs(environment).flat_map(children).filter_map(|path| {
        let (name, version) = path.file_name()?.strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some((text::normalize_name(name), version.to_owned()))
    });
    packages.collect()
}

/// The folders that a virtual environment imports from.
pub fn site_dirs(environment: &Utf8Path) -> impl Iterator<Item = Utf8PathBuf> + use<> {
    let libs = if cfg!(windows) { vec![environment.join("Lib")] } else { children(environment.join("lib")) };
    libs.into_iter().map(|lib| lib.join("site-packages"))
}

/// In ASCII, because Python reads a `.pth` file in the locale's encoding.
fn python_text(path: &Utf8Path) -> String {
    let escaped = |c: char| match c {
        ' '..='~' if !"\"\\".contains(c) => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", path.as_str().chars().map(escaped).collect::<String>())
}

/// uv would reuse what it built from an address, unless the project's `pyproject.toml` there has changed.
fn afresh(requirements: &[String]) -> Vec<String> {
    let addressed = requirements.iter().filter(|it| it.contains('@'));
    addressed.map(|it| format!("--reinstall-package={}", text::split_requirement(it).0)).collect()
}

impl Provisioner<'_> {
    /// A private environment with `requirements`, which sees `torch` without holding it.
    /// It is made in `scratch`, for this run alone, if that is given.
    pub fn build_environment(
        &self,
        requirements: &[String],
        torch: Option<&Torch>,
        scratch: Option<&Utf8Path>,
    ) -> Result<Utf8PathBuf> {
        let python = self.python()?;
        // The user's torch needs its own dependencies, wherever their Python finds them.
        let borrowed = match torch {
            Some(torch) if self.cache.holds(&torch.site_dir) => vec![torch.site_dir.clone()],
            Some(torch) => [python.site_dirs.clone(), vec![torch.site_dir.clone()]].concat(),
            None => Vec::new(),
        };
        let is_unlocked =
            |requirement: &&String| self.build_pins.is_some_and(|it| !it.requested.contains(requirement));
        if let Some(requirement) = requirements.iter().find(is_unlocked) {
            let message = format!("the project now needs {requirement}, which the lock file lacks");
            bail!(Failure::new(Cause::LockMismatch, message, "Run `gpuwheel lock` again."));
        }
        self.check_ranges("the project", requirements)?;
        let packages = self.build_pins.map_or(fingerprint(&requirements), |it| fingerprint(&it.packages));
        let key = fingerprint(&(
            &python.executable,
            stamp([&python.executable]),
            packages,
            &borrowed,
            self.siblings,
        ));
        let name = self.with_addresses(format!("build-{key}"), requirements)?;
        let dir = match scratch {
            Some(scratch) => scratch.join(&name),
            None => self.entry_for_index(Shelf::Environments, &name),
        };
        let made = self.once(&dir, || {
            self.make_environment(&dir)?;
            match self.build_pins {
                Some(pins) => self.install_pins(&dir, pins)?,
                None if !requirements.is_empty() => {
                    self.uv_install(&python_in(&dir), &dir, &[], requirements, torch, &[])?
                }
                None => {}
            }
            // A folder added this way comes after our own.
            let lines =
                borrowed.iter().map(|site| format!("import site; site.addsitedir({})\n", python_text(site)));
            let sites = site_dirs(&dir).map(|site| site.join("gpuwheel-torch.pth"));
            let content = text::join(lines, "");
            Ok(sites.into_iter().try_for_each(|path| fs_err::write(path, &content))?)
        });
        made.map(|()| dir).or_else(|error| self.entry_for_any_index(Shelf::Environments, &name).ok_or(error))
    }

    /// Makes an environment's name change with the content of the folders, branches and files that it requires.
    fn with_addresses(&self, name: String, requirements: &[String]) -> Result<String> {
        let mut identities = self.identify_addresses(requirements)?;
        identities.retain(|_, identity| !identity.is_empty());
        Ok(if identities.is_empty() { name } else { format!("{name}-{}", fingerprint(&identities)) })
    }

    /// A new environment at `dir` with `requirements`, and with `torch` from its own index.
    pub fn test_environment(
        &self,
        dir: &Utf8Path,
        requirements: &[String],
        torch: Option<&Need>,
    ) -> Result<()> {
        self.check_ranges("the test configuration", requirements)?;
        torch.into_iter().try_for_each(|need| self.check_named_index(need))?;
        self.make_environment(dir)?;
        let all: Vec<_> = requirements.iter().chain(torch.iter().flat_map(|it| &it.pypi)).cloned().collect();
        self.uv_install(
            &python_in(dir),
            dir,
            &[],
            &all,
            None,
            &torch.map(|need| self.index_variables(need)).unwrap_or_default(),
        )
    }

    fn make_environment(&self, dir: &Utf8Path) -> Result<()> {
        let python = self.python()?.executable.as_str();
        self.run_uv(
            GOAL,
            &["venv", "--no-project", "--allow-existing", "--python", python, dir.as_str()],
            &[],
        )
    }

    /// A sibling takes the place of its own pin, and brings no packages beyond the other pins.
    fn install_pins(&self, dir: &Utf8Path, pins: &Part) -> Result<()> {
        let (python, mut published) = (python_in(dir), pins.clone());
        published.packages.retain(|it| self.sibling_for(&it.name).is_none());
        if !published.packages.is_empty() {
            self.install_exactly(GOAL, &python, &[], &published, &[])?;
        }
        let mut own: Vec<_> =
            pins.requested.iter().chain(pins.packages.iter().map(|it| &it.name)).cloned().collect();
        own.retain(|it| self.sibling_for(it).is_some());
        if own.is_empty() { Ok(()) } else { self.uv_install(&python, dir, &["--no-deps"], &own, None, &[]) }
    }

    /// A site folder with those of `requirements` that the user's environment lacks, and no
    /// others, so that on `PYTHONPATH` it hides as little of that environment as it can.
    pub fn shell_packages(&self, requirements: &[String], torch: Option<&Torch>) -> Result<Utf8PathBuf> {
        let python = self.python()?;
        let installed =
            python.site_dirs.iter().flat_map(children).filter(|path| path.extension() == Some("dist-info"));
        let key =
            fingerprint(&(&python.executable, requirements, torch.is_some(), installed.collect::<Vec<_>>()));
        let name = self.with_addresses(format!("shell-{key}"), requirements)?;
        let dir = self.entry_for_index(Shelf::Environments, &name);
        let made = self.once(&dir, || {
            let tail = self.log.tail()?;
            self.uv_install(
                &python.executable,
                &dir,
                &["--dry-run", "--break-system-packages"],
                requirements,
                torch,
                &[],
            )?;
            let mut missing = Vec::new();
            tail.finish(|line| {
                let Some(found) = line.strip_prefix(" + ") else { return };
                // The log hides the secrets in an address, so the project's own words are used for one.
                let name = text::split_requirement(found).0;
                let stated =
                    requirements.iter().find(|it| it.contains('@') && text::split_requirement(it).0 == name);
                missing.push(
                    stated.map_or(found.split(" (from").next().unwrap_or(found), String::as_str).to_owned(),
                );
            })?;
            if missing.is_empty() {
                return Ok(());
            }
            let afresh = afresh(&missing);
            let options: Vec<_> = afresh.iter().map(String::as_str).chain(["--no-deps"]).collect();
            self.install_into(GOAL, &dir, &options, &missing, &[])
        });
        made.map(|()| dir).or_else(|error| self.entry_for_any_index(Shelf::Environments, &name).ok_or(error))
    }

    fn uv_install(
        &self,
        python: &Utf8Path,
        scratch: &Utf8Path,
        options: &[&str],
        requirements: &[String],
        torch: Option<&Torch>,
        extra: &[(&str, &str)],
    ) -> Result<()> {
        // A requirement that depends on torch must not bring in a second one.
        let excludes = scratch.join("excludes.txt");
        fs_err::write(&excludes, "torch\n")?;
        let mut args = [&["pip", "install", "--python", python.as_str()], options].concat();
        args.extend(torch.into_iter().flat_map(|_| ["--excludes", excludes.as_str()]));
        let overrides = scratch.join("overrides.txt");
        // uv splits this option's value at spaces, which a URL lacks.
        let overrides_url = file_url(&overrides);
        if !self.siblings.is_empty() {
            fs_err::write(&overrides, self.overrides(requirements))?;
            args.extend(["--overrides", &overrides_url]);
        }
        let afresh = afresh(requirements);
        args.extend(afresh.iter().map(String::as_str));
        args.push("--");
        args.extend(requirements.iter().map(String::as_str));
        self.run_uv(GOAL, &args, extra)
    }

    /// The command that installs `project` as editable into the user's environment.
    pub fn editable_install(
        &self,
        project: &Utf8Path,
        settings: &[String],
        shell: &Variables,
    ) -> Result<Command> {
        let mut variables = shell.clone();
        let mut words = match &self.network().pip {
            Some(pip) => {
                [pip.clone(), ["install", "--verbose", "--no-input"].map(String::from).into()].concat()
            }
            None => {
                let added = self.tool_variables(&[]);
                added
                    .iter()
                    .filter(|(name, _)| shell.get(name).is_none())
                    .for_each(|(name, value)| variables.set(name, value));
                let words =
                    self.uv_words(&["pip", "install", "--python", self.python()?.executable.as_str()])?;
                words.into_iter().map(String::from).collect()
            }
        };
        words.extend((self.offline && self.network().pip.is_some()).then(|| "--no-index".to_owned()));
        words.extend(settings.iter().map(|setting| format!("--config-settings={setting}")));
        words.extend(["--no-build-isolation", "--editable", "."].map(String::from));
        Ok(Command { words, dir: project.to_owned(), env: variables.for_child() })
    }
}
