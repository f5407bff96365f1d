//! How launchers tell a running build what they do: lines appended to one file.
//!
//! The same folder holds one lock file per job. A launcher takes one before it
//! compiles, so the limit holds for build systems that ignore `MAX_JOBS` too.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fs::{File, OpenOptions, TryLockError},
    io::{self, Write},
    thread,
    time::Duration,
};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::Tail;

const DIR_VARIABLE: &str = "GPUWHEEL_LAUNCHER_JOURNAL";
const JOBS_VARIABLE: &str = "GPUWHEEL_LAUNCHER_JOBS";
const EVENTS_FILE: &str = "events.jsonl";

/// One run of a compiler that writes a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compile {
    /// None for a link.
    pub source: Option<Utf8PathBuf>,
    pub output: Option<Utf8PathBuf>,
    /// What the launcher changed, in words for the summary.
    pub changes: Vec<String>,
    /// Whether the project's targets for this file serve none of the requested GPUs.
    pub serves_none: bool,
}

impl Compile {
    /// Build systems try the compiler out before they build; those runs are not the project's.
    fn is_probe(&self) -> bool {
        const PLACES: [&str; 6] =
            ["CompilerId", "CMakeScratch", "CMakeTmp", "CompilerABI", "meson-private", "cmTC_"];
        self.source
            .iter()
            .chain(&self.output)
            .any(|path| PLACES.iter().any(|place| path.as_str().contains(place)))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Event {
    Started(u32, Compile),
    Finished(u32, bool),
}

/// A launcher's side.
pub(crate) struct Reporter {
    events: File,
    _slot: File,
}

impl Reporter {
    /// Waits for a free job and announces the compile. With no build running there is nobody to tell.
    pub(crate) fn start(compile: Compile) -> Option<Self> {
        let dir = Utf8PathBuf::from(env::var(DIR_VARIABLE).ok()?);
        let events = OpenOptions::new().append(true).open(dir.join(EVENTS_FILE)).ok()?;
        let slot = take_slot(&dir, env::var(JOBS_VARIABLE).ok()?.parse().ok()?).ok()?;
        let mut reporter = Self { events, _slot: slot };
        reporter.send(&Event::Started(std::process::id(), compile));
        Some(reporter)
    }

    pub(crate) fn finish(mut self, succeeded: bool) {
        self.send(&Event::Finished(std::process::id(), succeeded));
    }

    /// One write, so that lines never mix. A lost line must not fail the compile.
    fn send(&mut self, event: &Event) {
        if let Ok(line) = serde_json::to_string(event) {
            let _ = self.events.write_all((line + "\n").as_bytes());
        }
    }
}

fn take_slot(dir: &Utf8Path, jobs: usize) -> io::Result<File> {
    loop {
        for number in 0..jobs.max(1) {
            let slot =
                OpenOptions::new().create(true).append(true).open(dir.join(format!("job-{number}.lock")))?;
            match slot.try_lock() {
                Ok(()) => return Ok(slot),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        thread::sleep(Duration::from_millis(20));
    }
}

/// The build's side: what the launchers have reported so far.
pub struct Journal {
    dir: Utf8PathBuf,
    tail: Tail,
    running: BTreeMap<u32, Compile>,
    pub finished: usize,
    /// Each change, and how many files it was made to.
    pub changes: BTreeMap<String, usize>,
    pub serving_none: BTreeSet<Utf8PathBuf>,
}

impl Journal {
    pub fn start(dir: &Utf8Path) -> Result<Self> {
        let path = dir.join(EVENTS_FILE);
        fs_err::write(&path, "")?;
        let tail = Tail::new(&path, 0)?;
        Ok(Self {
            dir: dir.to_owned(),
            tail,
            running: BTreeMap::new(),
            finished: 0,
            changes: BTreeMap::new(),
            serving_none: BTreeSet::new(),
        })
    }

    /// The variables that make launchers report here, `jobs` at a time.
    pub fn variables(&self, jobs: usize) -> [(&'static str, String); 2] {
        [(DIR_VARIABLE, self.dir.to_string()), (JOBS_VARIABLE, jobs.to_string())]
    }

    pub fn update(&mut self) -> Result<()> {
        self.tail.drain(|line| match serde_json::from_str(line) {
            Ok(Event::Started(pid, compile)) if !compile.is_probe() => {
                drop(self.running.insert(pid, compile))
            }
            Ok(Event::Finished(pid, succeeded)) => {
                if let (Some(Compile { source: Some(source), changes, serves_none, .. }), true) =
                    (self.running.remove(&pid), succeeded)
                {
                    changes.into_iter().for_each(|change| *self.changes.entry(change).or_default() += 1);
                    self.serving_none.extend(serves_none.then_some(source));
                    self.finished += 1;
                }
            }
            _ => {}
        })
    }

    pub fn running(&self) -> Vec<&Utf8Path> {
        self.running.values().filter_map(|compile| compile.source.as_deref()).collect()
    }
}

/// Every file that the launchers of the last build in `dir` set out to write.
pub(crate) fn outputs(dir: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let mut outputs = Vec::new();
    let path = dir.join(EVENTS_FILE);
    if path.exists() {
        Tail::new(&path, 0)?.finish(|line| {
            if let Ok(Event::Started(_, compile)) = serde_json::from_str(line) {
                outputs.extend(compile.output);
            }
        })?;
    }
    Ok(outputs)
}
