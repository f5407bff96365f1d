//! What a container sees of this machine. Each folder keeps its path, so that arguments,
//! messages and JSON mean the same on both sides.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Shelf, Variables, project::Project};
use gpuwheel_model::{Cause, Failure, fingerprint, paths::real_path};
use gpuwheel_plan::{
    config::{Config, Timings},
    lock::LockFile,
};
use gpuwheel_provision::source::Source;

use crate::{
    cli::{BuildOptions, flags},
    session::{check_writable, config_files},
};

/// Ours, mounted there, would hide the image's own programs.
const SYSTEM_DIRS: [&str; 9] = [
    "/bin",
    "/etc",
    "/lib",
    "/lib64",
    "/opt/builder",
    "/usr/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/local/bin",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Read,
    Write,
}

#[derive(Default)]
pub(super) struct Places {
    /// The image's own, since environments and compiled tools fit only the system that made them.
    pub(super) cache: Utf8PathBuf,
    pub(super) memory_bytes: Option<u64>,
    /// As the user spelt them, but absolute.
    wanted: BTreeMap<Utf8PathBuf, Access>,
}

impl Places {
    /// Also finds bad options and projects, before an image is pulled.
    pub(super) fn gather(
        projects: &[String],
        options: &BuildOptions,
        image: &str,
        cwd: &Utf8Path,
        variables: &Variables,
    ) -> Result<Self> {
        let mut places = Self::default();
        for project in projects {
            let source = Source::parse(project)?;
            let files =
                if let Source::Directory(dir) = &source { config_files(dir, false)? } else { Vec::new() };
            let config = Config::resolve(&flags(options), variables, &files, cwd)?;
            let spelt = cwd.join(project.trim_start_matches("file://"));
            match &source {
                Source::Directory(dir) if !Project::is_at(dir) => Project::read(dir).map(drop)?,
                Source::Directory(dir) => {
                    places.add(dir, Access::Write)?;
                    let spelt_dir = if spelt.is_file() { spelt.parent().unwrap_or(&spelt) } else { &spelt };
                    places.add_if_there(spelt_dir, Access::Write)?;
                    // Versions come from git, and sources from beside the project. A home under git is no project.
                    let repository = dir.ancestors().find(|it| it.join(".git").exists());
                    let is_own =
                        |root: &&Utf8Path| variables.home().is_none_or(|home| !home.starts_with(root));
                    repository
                        .filter(is_own)
                        .into_iter()
                        .try_for_each(|root| places.add(root, Access::Write))?;
                }
                Source::Archive(file, _) => {
                    places.add(file, Access::Read)?;
                    places.add_if_there(&spelt, Access::Read)?;
                }
                _ => {}
            }
            if !matches!(source, Source::Directory(_)) {
                places.add_if_there(&cwd.join(LockFile::NAME), Access::Read)?;
            }
            places.add_options(&config, image)?;
        }
        Ok(places)
    }

    fn add_options(&mut self, config: &Config, image: &str) -> Result<()> {
        if self.cache.as_str().is_empty() {
            self.cache = Cache::new(config.cache_dir.clone()).entry(Shelf::Containers, &fingerprint(&image));
        }
        self.memory_bytes = self.memory_bytes.max(config.memory.as_ref().map(|it| it.value));
        let timings = if let Some(Timings::At(page)) = &config.timings { page.parent() } else { None };
        let cache = self.cache.clone();
        for (dir, option) in [
            (Some(cache.as_path()), "--cache-dir"),
            (Some(config.out.as_path()), "--out"),
            (config.publishing.records.as_deref(), "--records"),
            (timings, "--timings"),
        ] {
            let Some(dir) = dir else { continue };
            check_writable(dir, option)?;
            self.add(dir, Access::Write)?;
        }
        let mirrors = [config.torch_index.as_ref().map(|it| &it.value), config.conda_channel.as_ref()];
        let mirrors =
            mirrors.into_iter().flatten().map(|url| Utf8Path::new(url.trim_start_matches("file://")));
        let wheels = config.pipeline.with_wheels.iter().filter_map(|pattern| pattern.parent());
        let mut inputs =
            mirrors.chain(config.publishing.lock_file.as_deref()).chain(wheels).filter(|it| it.is_absolute());
        inputs.try_for_each(|path| self.add_if_there(path, Access::Read))
    }

    fn add_if_there(&mut self, path: &Utf8Path, access: Access) -> Result<()> {
        if path.exists() { self.add(path, access) } else { Ok(()) }
    }

    pub(super) fn add(&mut self, path: &Utf8Path, access: Access) -> Result<()> {
        let mut plain = Utf8PathBuf::new();
        for part in path.components() {
            if part == Utf8Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
        }
        if let Some(hidden) = SYSTEM_DIRS.iter().find(|dir| Utf8Path::new(dir).starts_with(&plain)) {
            let message = format!("mounting {plain} would hide the image's {hidden}");
            bail!(Failure::new(
                Cause::BadUsage,
                message,
                "Keep the project and its output in folders of their own."
            ));
        }
        volume(&plain, &plain, access)?;
        let held = self.wanted.entry(plain).or_insert(access);
        *held = access.max(*held);
        Ok(())
    }

    /// Makes the folders that are missing, because Docker would make them as root.
    pub(super) fn volumes(&self, cwd: &Utf8Path, scratch: &Utf8Path) -> Result<Vec<String>> {
        let mut mounts = BTreeMap::new();
        for (spelt, access) in &self.wanted {
            if !spelt.exists() {
                fs_err::create_dir_all(spelt)?;
            }
            let real = real_path(spelt)?;
            for target in [spelt.clone(), real.clone()] {
                let (_, held) = mounts.entry(target).or_insert((real.clone(), *access));
                *held = (*access).max(*held);
            }
        }
        // Relative arguments need the working folder to exist, but not what else it holds.
        if !mounts.keys().any(|target| target.starts_with(cwd) || cwd.starts_with(target)) {
            fs_err::create_dir(scratch.join("empty"))?;
            mounts.insert(cwd.to_owned(), (scratch.join("empty"), Access::Write));
        }
        let is_covered = |target: &Utf8Path, access| {
            target
                .ancestors()
                .skip(1)
                .any(|above| mounts.get(above).is_some_and(|(_, outer)| *outer >= access))
        };
        let needed = mounts.iter().filter(|(target, (_, access))| !is_covered(target, *access));
        Ok(needed
            .map(|(target, (source, access))| volume(source, target, *access))
            .collect::<Result<_, _>>()?)
    }
}

/// The value of `--volume`.
pub(super) fn volume(source: &Utf8Path, target: &Utf8Path, access: Access) -> Result<String, Failure> {
    match [source, target].into_iter().find(|path| path.as_str().contains(':')) {
        Some(path) => Err(Failure::new(
            Cause::BadUsage,
            format!("container engines cannot mount {path}, which has a colon in its path"),
            "Move it to a folder without one.",
        )),
        None => Ok(format!("{source}:{target}{}", if access == Access::Read { ":ro" } else { "" })),
    }
}
