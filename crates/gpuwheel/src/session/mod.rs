//! One project on one machine, from the command line to a plan whose needs are met.

mod configuration;
mod folders;
pub(crate) mod given_wheels;
mod locking;
mod object_cache;
mod toolset;
mod wheel;

use std::{cell::OnceCell, collections::BTreeSet, env, fs::File, rc::Rc, thread};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{
    Cache, Host, Query, Shelf, Variables, ask,
    project::Project,
    volumes::{self, Purpose},
};
use gpuwheel_model::{
    Failure, Sibling, fingerprint,
    paths::{plain_path, plain_temporary_dir},
    text,
};
use gpuwheel_plan::{
    Inputs, Need, Pin, Plan,
    config::{Config, ConfigFile},
    lock::Target,
};
use gpuwheel_provision::{
    Found, OnWait, Provisioner, WorkDir,
    source::{Contents, Source},
};
use gpuwheel_run::{
    Log,
    history::{Histories, ProjectHistory},
    interrupt,
    ledger::Ledger,
    sccache,
};
use gpuwheel_wheel::Date;

pub(crate) use configuration::{CONFIG_FILE, config_files, config_in, local_config, own_config_files};
pub(crate) use folders::{check_writable, current_dir, out_dir};
pub(crate) use locking::{Locking, read_lock};
pub(crate) use wheel::{config_for_wheel, excluded, is_built_here};

use crate::{
    cli::{BuildOptions, Flags, flags},
    output::Console,
};

pub(crate) struct Session<'a> {
    pub(crate) console: &'a Console,
    pub(crate) config: Config,
    pub(crate) cache: Cache,
    pub(crate) host: Host,
    pub(crate) project: Project,
    pub(crate) log: Rc<Log>,
    /// Holds the sources of a project that was fetched.
    pub(crate) fetched_into: Option<WorkDir>,
    pub(crate) history: ProjectHistory,
    pub(crate) sccache: Option<sccache::Server>,
    /// Wheels that take the place of published ones.
    pub(crate) siblings: Vec<Sibling>,
    /// Projects of this run that are still to be built.
    pub(crate) awaited: Vec<String>,
    pub(crate) locking: Option<Locking>,
    /// Set when the object cache's program cannot be had.
    goes_uncached: bool,
    /// Keeps `cache clean` away.
    cache_lock: OnceCell<File>,
    pub(crate) learned_libraries: BTreeSet<String>,
    executable: Utf8PathBuf,
    found: Found,
}

impl<'a> Session<'a> {
    /// With no `project`, the current folder is used if it is one.
    pub(crate) fn open(project: Option<&str>, options: &BuildOptions, console: &'a Console) -> Result<Self> {
        Self::with_flags(project, &flags(options), console)
    }

    pub(crate) fn with_flags(project: Option<&str>, flags: &Flags, console: &'a Console) -> Result<Self> {
        let mut session = Self::unlocked(project, flags, console)?;
        if session.config.publishing.locked {
            session.obey_lock()?;
        }
        Ok(session)
    }

    pub(crate) fn unlocked(project: Option<&str>, flags: &Flags, console: &'a Console) -> Result<Self> {
        let (cwd, variables) = (current_dir()?, Variables::of_process());
        let source =
            project.map(Source::parse).transpose()?.unwrap_or_else(|| Source::Directory(cwd.clone()));
        let local = if let Source::Directory(dir) = &source { Some(dir.as_path()) } else { None };
        let configure = |files: &[ConfigFile]| Config::resolve(flags, &variables, files, &cwd);
        let config = configure(&local.map_or(Ok(Vec::new()), |dir| config_files(dir, false))?)?;
        config.deadline.into_iter().for_each(|deadline| interrupt::stop_within(deadline, console.began));
        let mut session =
            Self::with(config, local.filter(|dir| project.is_some() || Project::is_at(dir)), console)?;
        if let (None, Some(name)) = (local, project) {
            let work = session.work_dir()?;
            let root = console.step(&format!("Fetch {name}"), || {
                session.provisioner().fetch(&source, Contents::Python, work.path())
            })?;
            session.project = Project::read(&root)?;
            apply_markers(&mut session.project, &session.host);
            session.config = configure(&config_files(&root, true)?)?;
            console.learn_secrets(&session.config);
            session.fetched_into = Some(work);
        }
        let learned = std::fs::read_to_string(session.learned_libraries_file()).unwrap_or_default();
        session.learned_libraries = learned.lines().map(str::to_owned).collect();
        match session.histories().load(&session.project.lasting_name) {
            Ok(history) => session.history = history,
            Err(error) => console.warn(&format!("the compile history is not used: {error:#}")),
        }
        Ok(session)
    }

    pub(crate) fn with(config: Config, project_dir: Option<&Utf8Path>, console: &'a Console) -> Result<Self> {
        console.learn_secrets(&config);
        if cfg!(windows) {
            // Only a folder that exists has an 8.3 name, and the cache must go by the same name each time.
            let _ = std::fs::create_dir_all(&config.cache_dir);
        }
        let cache = Cache::new(plain_path(&config.cache_dir));
        let (host, project) = thread::scope(|scope| {
            let reading = scope.spawn(move || project_dir.map(Project::read).transpose());
            let python = config.python.as_ref().map(|it| it.value.as_str());
            let toolkit = config.toolkit.as_ref().map(|it| it.value.as_path());
            let host = Host::probe(Variables::of_process(), &Query { cache: &cache, python, toolkit });
            (host, reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (mut project, mut host) = (project?.unwrap_or_default(), host?);
        apply_markers(&mut project, &host);
        let temporary = Utf8PathBuf::try_from(plain_temporary_dir()).unwrap_or_default();
        let dirs =
            [(Purpose::Cache, &*cache.root), (Purpose::Temporary, &*temporary), (Purpose::Out, &*config.out)];
        host.volumes =
            volumes::measure(dirs.into_iter().chain(project_dir.map(|dir| (Purpose::Project, dir))));
        Ok(Self {
            console,
            project,
            host,
            log: console.log_in(&cache.shelf(Shelf::Logs)),
            siblings: given_wheels::read(&config.pipeline.with_wheels)?,
            awaited: Vec::new(),
            config,
            cache,
            fetched_into: None,
            history: ProjectHistory::default(),
            sccache: None,
            locking: None,
            goes_uncached: false,
            cache_lock: OnceCell::new(),
            learned_libraries: BTreeSet::new(),
            executable: env::current_exe()?.try_into()?,
            found: Found::default(),
        })
    }

    /// Plans from now on are for `host`, and for its cache.
    pub(crate) fn describe(&mut self, host: Host) {
        let own = Some(self.cache.root.clone()).filter(|_| host.os == self.cache.os);
        let root = host.cache_dir.clone().or_else(|| Cache::default_root(&host.variables)).or(own);
        self.cache = Cache { root: root.unwrap_or_else(|| "gpuwheel".into()), os: host.os };
        apply_markers(&mut self.project, &host);
        self.host = host;
    }

    pub(crate) fn plan(&self) -> Result<Plan, Failure> {
        let plan = self.with_inputs(gpuwheel_plan::plan)?;
        Ok(Plan { object_cache: plan.object_cache.filter(|_| !self.goes_uncached), ..plan })
    }

    pub(crate) fn with_inputs<T>(&self, decide: impl FnOnce(&Inputs) -> T) -> T {
        decide(&Inputs {
            config: &self.config,
            host: &self.host,
            project: &self.project,
            cache: &self.cache,
            launcher_stamp: &gpuwheel_host::stamp([&self.executable]),
            learned_libraries: &self.learned_libraries,
            bypassed_by: self.history.bypassed_by.as_deref(),
            lock: self.lock(),
            siblings: &self.siblings,
        })
    }

    /// Fetches one need at a time, planning again after each, since what arrives decides the rest.
    pub(crate) fn provision(&mut self) -> Result<Plan> {
        loop {
            let plan = self.plan_here()?;
            self.check_cache()?;
            let is_damaged = |need: &&Need| !self.provisioner().is_intact(&need.dir);
            let Some(need) = plan.provision.first().or_else(|| plan.already_fetched.iter().find(is_damaged))
            else {
                self.provisioner().make_view(&plan.view, &self.executable)?;
                self.check_installed(&plan)?;
                return Ok(plan);
            };
            self.fetch(need)?;
        }
    }

    fn fetch(&mut self, need: &Need) -> Result<()> {
        if let Pin::Lacking(part) = &need.pin {
            return self.pin(part, need);
        }
        let stocked =
            self.console.step(&format!("Fetch {}", need.title), || self.provisioner().supply(need))?;
        self.host.provisioned.insert(need.dir.file_name().unwrap_or_default().to_owned(), stocked);
        Ok(())
    }

    pub(crate) fn histories(&self) -> Histories {
        Histories(self.cache.shelf(Shelf::History))
    }

    pub(crate) fn provisioner(&self) -> Provisioner<'_> {
        Provisioner {
            cache: &self.cache,
            log: &self.log,
            python: self.host.python.as_ref(),
            variables: &self.host.variables,
            offline: self.config.offline,
            conda_channel: self.config.conda_channel.as_deref(),
            build_pins: self.lock().and_then(|lock| lock.parts.get(Target::BUILD_REQUIREMENTS)),
            siblings: &self.siblings,
            on_wait: self.console,
            found: &self.found,
        }
    }

    /// The user's environment with the plan applied.
    pub(crate) fn variables(&self, plan: &Plan) -> Variables {
        let mut variables = self.host.variables.clone();
        plan.unset.iter().for_each(|name| variables.remove(name));
        plan.env.iter().for_each(|(name, value)| variables.set(name, value));
        variables
    }

    /// The user's environment with `--env` applied, for a tool that runs outside any plan.
    pub(crate) fn configured_variables(&self) -> Variables {
        let mut variables = self.host.variables.clone();
        self.config.env.iter().for_each(|(name, value)| variables.set(name, value));
        variables
    }

    /// `SOURCE_DATE_EPOCH`, as the backend is given it.
    pub(crate) fn stated_date(&self) -> Option<&str> {
        let stated = self.config.env.get(Date::VARIABLE).map(String::as_str);
        stated.or(self.host.variables.get(Date::VARIABLE)).filter(|it| !it.trim().is_empty())
    }

    /// What git answers in the project's folder, or why it does not.
    pub(crate) fn ask_git(&self, args: &[&str]) -> Result<String, String> {
        let program = self.host.variables.which("git").ok_or("git is not installed")?;
        ask(&program, &[&["-C", self.project.root.as_str()], args].concat(), &self.host.variables)
    }

    pub(crate) fn work_dir(&self) -> Result<WorkDir> {
        self.check_cache()?;
        WorkDir::new(&self.cache)
    }

    pub(crate) fn ledger(&self) -> Result<Ledger> {
        let dir = match &self.fetched_into {
            Some(work) => work.path().join("ledger"),
            None => self.cache.entry(Shelf::Projects, &fingerprint(&self.project.root)),
        };
        Ledger::open(&dir, &self.project.root, &[&self.cache.root, &self.config.out], || {
            self.console.waiting_for(self.project.root.as_str())
        })
    }

    /// Records that the project needs a library that its sources did not show.
    pub(crate) fn learn_library(&mut self, name: &str) -> Result<()> {
        self.learned_libraries.insert(name.to_owned());
        fs_err::create_dir_all(self.cache.shelf(Shelf::Projects))?;
        Ok(fs_err::write(self.learned_libraries_file(), text::join(&self.learned_libraries, "\n"))?)
    }

    fn learned_libraries_file(&self) -> Utf8PathBuf {
        self.cache.entry(Shelf::Projects, &format!("{}.libraries", fingerprint(&self.project.name)))
    }

    fn check_cache(&self) -> Result<()> {
        if self.cache_lock.get().is_none() {
            check_writable(&self.cache.root, "--cache-dir")?;
            let lock = gpuwheel_run::lock_shared(&self.cache.root.join(Cache::IN_USE), || {
                self.console.waiting_for("the cache")
            })?;
            self.cache_lock.get_or_init(|| lock);
            let mark = self.cache.root.join(Cache::MARK);
            if !mark.exists() {
                gpuwheel_run::write_new(
                    &mark,
                    b"This folder is gpuwheel's cache. `gpuwheel cache clean --all` empties it.\n",
                )?;
            }
        }
        Ok(())
    }
}

/// Planning explains a missing Python.
fn apply_markers(project: &mut Project, host: &Host) {
    if let Some(python) = &host.python {
        project.apply_markers(&python.markers(host.os));
    }
}
