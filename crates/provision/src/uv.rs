//! uv, which installs every Python package.

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Shelf, Stocked, Variables, ask};
use gpuwheel_model::{Cause, Failure, Os, Version, fingerprint};

use crate::Provisioner;

/// The first series with `--excludes` and `UV_SYSTEM_CERTS`.
const OLDEST_UV: Version = Version::new(0, 11);

impl Provisioner<'_> {
    /// The user's uv if it is new enough, else our own.
    fn uv(&self) -> Result<&Utf8Path> {
        if let Some(uv) = self.found.uv.get() {
            return Ok(uv);
        }
        let is_new = |uv: &Utf8PathBuf| {
            ask(uv, &["--version"], self.variables).ok().and_then(|it| Version::find_in(&it))
                >= Some(OLDEST_UV)
        };
        let uv = match self.variables.which("uv").filter(is_new) {
            Some(uv) => uv,
            None => self.fetch_uv()?,
        };
        Ok(self.found.uv.get_or_init(|| uv))
    }

    fn fetch_uv(&self) -> Result<Utf8PathBuf> {
        let dir = self.cache.entry(Shelf::Packages, "uv");
        self.once(&dir, || {
            let network = self.network();
            let Some(pip) = &network.pip else {
                let message = format!(
                    "{} has no pip, and no uv {OLDEST_UV} or later is on PATH",
                    self.python()?.executable
                );
                bail!(Failure::new(
                    Cause::MissingTool,
                    message,
                    "Install uv, or the python3-pip or python3-venv package."
                ));
            };
            let requirement = format!("uv>={OLDEST_UV},<1");
            let mut words: Vec<_> = pip.iter().map(String::as_str).collect();
            words.extend([
                "install",
                "--quiet",
                "--no-input",
                "--no-cache-dir",
                "--only-binary=:all:",
                "--target",
                dir.as_str(),
                &requirement,
            ]);
            words.extend(self.offline.then_some("--no-index"));
            let mut variables = network.variables.clone();
            if let Some(index) =
                ["UV_DEFAULT_INDEX", "UV_INDEX_URL"].iter().find_map(|name| network.variables.get(name))
            {
                variables.set("PIP_INDEX_URL", index);
            }
            self.run("fetch uv", &words, &variables)?;
            Ok(Stocked::Files)
        })?;
        Ok(Os::THIS.program(dir, "bin/uv"))
    }

    /// Runs `uv ARGS`. `extra` adds to its environment, where an empty value removes a variable.
    pub(crate) fn run_uv(&self, goal: &str, args: &[&str], extra: &[(&str, &str)]) -> Result<()> {
        self.run(goal, &self.uv_words(args)?, &self.tool_variables(extra))
    }

    pub(crate) fn tool_variables(&self, extra: &[(&str, &str)]) -> Variables {
        let mut variables = self.network().variables.clone();
        if variables.get("UV_CACHE_DIR").is_none() {
            // On the cache's own volume, uv installs by hard link.
            variables.set("UV_CACHE_DIR", self.cache.entry(Shelf::Downloads, "uv"));
        }
        if self.found.downloads_afresh.get() {
            variables.set("UV_NO_CACHE", "1");
        }
        for (name, value) in extra {
            if value.is_empty() { variables.remove(name) } else { variables.set(name, value) }
        }
        variables
    }

    pub(crate) fn uv_words<'w>(&'w self, args: &[&'w str]) -> Result<Vec<&'w str>> {
        let mut words = vec![self.uv()?.as_str(), "--no-progress", "--color=never", "--no-python-downloads"];
        words.extend(self.offline.then_some("--offline"));
        let (subcommand, rest) = args.split_at(if args.first() == Some(&"pip") { 2 } else { 1 });
        words.extend(subcommand);
        words.extend(self.reads_no_index().then_some("--no-index"));
        words.extend(rest);
        Ok(words)
    }

    /// Installs into `dir` as a site folder.
    pub(crate) fn install_into(
        &self,
        goal: &str,
        dir: &Utf8Path,
        options: &[&str],
        requirements: &[String],
        extra: &[(&str, &str)],
    ) -> Result<()> {
        let start =
            ["pip", "install", "--python", self.python()?.executable.as_str(), "--target", dir.as_str()];
        let requirements: Vec<_> = requirements.iter().map(String::as_str).collect();
        self.run_uv(goal, &[&start, options, &["--"], &requirements].concat(), extra)
    }

    /// Runs one of our Python scripts with the packages that it imports.
    pub(crate) fn run_script(
        &self,
        goal: &str,
        script: &str,
        packages: &[&str],
        args: &[&str],
        extra: &[(&str, &str)],
    ) -> Result<()> {
        let python = self.python()?;
        let dir = self
            .cache
            .entry(Shelf::Environments, &format!("script-{}", fingerprint(&(script, packages, &python.abi))));
        let path = dir.join("gpuwheel_script.py");
        self.once(&dir, || {
            self.install_into(
                goal,
                &dir,
                &[],
                &packages.iter().map(|it| (*it).to_owned()).collect::<Vec<_>>(),
                &[],
            )?;
            Ok(fs_err::write(&path, script)?)
        })?;
        // A script imports from its own folder first, and `-S` hides the user's packages.
        self.run(
            goal,
            &[&[python.executable.as_str(), "-S", path.as_str()], args].concat(),
            &self.tool_variables(extra),
        )
    }
}
