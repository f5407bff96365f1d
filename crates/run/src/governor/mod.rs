//! The governor: launchers ask it before they compile. It measures the build, and
//! carries out what the policy decides, on a thread of its own.

mod census;
mod dispatch;
mod door;
mod gather;
mod names;
mod neighbours;
mod timeline;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
};

use anyhow::Result;
use camino::Utf8PathBuf;
use gpuwheel_model::{Cause, Failure, cuda::Sm};
use gpuwheel_schedule::{Costs, Id, Limits, Reason};
pub use timeline::{Ending, Sample, Timeline, Try};

use crate::protocol::{Compile, GOVERNOR_VARIABLE, Report};
pub use crate::protocol::{ObjectStore, Sccache};
use dispatch::Dispatcher;
use door::Door;

pub struct Setup {
    /// Its deadline counts from [`Governor::start`].
    pub limits: Limits,
    /// The most threads that any one compile may get.
    pub max_threads: usize,
    /// The number of jobs that is safe without a governor.
    pub safe_jobs: usize,
    pub history: crate::history::ProjectHistory,
    pub project_root: Utf8PathBuf,
    /// Where the build's outputs are listed, for the ledger.
    pub journal: crate::ledger::Journal,
    /// Gets each source with device code, and its object. That is open, since the build may soon delete it.
    pub device_objects: mpsc::Sender<(Utf8PathBuf, File)>,
    pub objects: Option<ObjectStore>,
    pub sccache: Option<Sccache>,
    /// What the machine or container could still give.
    pub available_bytes: Box<dyn FnMut() -> u64 + Send>,
}

/// The build so far.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Sources compiled or taken from the cache, and how many of them were the latter.
    pub finished: usize,
    pub cached: usize,
    /// Compiles and links that needed more than one try.
    pub retried: usize,
    pub running: Vec<String>,
    /// How many compiles are on offer, and how long they will take if history says.
    pub offered: usize,
    pub seconds_left: Option<f64>,
    /// The most sources that the build system had on offer at once.
    pub most_offered: usize,
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    /// Each change by the launcher, and how many files it was made to.
    pub changes: BTreeMap<String, usize>,
    /// The sources that do not compile for some requested GPUs, with those GPUs.
    pub failing_targets: BTreeMap<Utf8PathBuf, Vec<Sm>>,
    /// The first source that was compiled for this machine's own CPU.
    pub for_this_cpu: Option<Utf8PathBuf>,
    /// Whether a compiler ran outside the launcher, or the program that did so in an earlier build.
    pub saw_outsiders: bool,
    /// For the user, until they are taken.
    pub notices: Vec<Notice>,
    pub halt: Option<Halt>,
}

#[derive(Clone, Debug)]
pub enum Notice {
    Retry(String),
    Warning(String),
    /// Why a source was not taken from the object cache, or not stored there.
    NotCached(String),
}

/// Why the build must end now.
#[derive(Clone, Debug)]
pub enum Halt {
    CannotFit {
        name: String,
        peak_bytes: u64,
        other_bytes: u64,
        reason: Reason,
    },
    /// The hard limit was passed, and stopping compiles is not allowed or would not help.
    OverBudget {
        bytes: u64,
    },
    /// This program runs outside the launcher, and so as widely as the build system is allowed to.
    Bypassed {
        program: String,
    },
}

/// What is left when a build has ended, well or not.
pub struct Account {
    pub status: Status,
    pub measured: Costs,
    pub timeline: Timeline,
    /// Unless it had to be given up.
    pub objects: Option<ObjectStore>,
}

enum Event {
    Offered(Id, Arc<std::net::TcpStream>, Compile),
    Said(Id, Report),
    Left(Id),
    Watch(u32),
    BuildSystemGaveUp,
    Quit,
}

#[derive(Clone, Default)]
struct SharedStatus(Arc<Mutex<Status>>);

impl SharedStatus {
    fn lock(&self) -> MutexGuard<'_, Status> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Governor {
    door: Door,
    events: mpsc::Sender<Event>,
    status: SharedStatus,
    thread: thread::JoinHandle<Account>,
    watched: BTreeSet<u32>,
}

impl Governor {
    pub fn start(setup: Setup) -> Result<Self> {
        let (events, inbox) = mpsc::channel();
        let door = Door::open(events.clone())?;
        let status = SharedStatus::default();
        let dispatcher = Dispatcher::new(setup, status.clone());
        let thread =
            thread::Builder::new().name("governor".to_owned()).spawn(move || dispatcher.run(&inbox))?;
        Ok(Self { door, events, status, thread, watched: BTreeSet::new() })
    }

    /// The variable that leads launchers here.
    pub fn variable(&self) -> (&'static str, String) {
        (GOVERNOR_VARIABLE, self.door.address())
    }

    /// Counts the tree that `leader` began as part of the build.
    pub fn watch(&mut self, leader: u32) {
        if self.watched.insert(leader) {
            let _ = self.events.send(Event::Watch(leader));
        }
    }

    /// After a failure Ninja and Make await all that they have offered, which may be hours of work.
    pub fn cancel_waiting(&self) {
        let _ = self.events.send(Event::BuildSystemGaveUp);
    }

    /// Takes the notices with it. It fails if the governor's thread has died, for which compiles would wait for ever.
    pub fn status(&self) -> Result<Status, Failure> {
        if self.thread.is_finished() {
            return Err(died());
        }
        let mut status = self.status.lock();
        Ok(Status { notices: std::mem::take(&mut status.notices), ..status.clone() })
    }

    pub fn finish(self) -> Result<Account> {
        let _ = self.events.send(Event::Quit);
        Ok(self.thread.join().map_err(|_| died())?)
    }
}

fn died() -> Failure {
    Failure::new(
        Cause::InternalError,
        "gpuwheel's governor, which starts each compile, has crashed; the project is not at fault",
        "Report the message above as a bug in gpuwheel. Finished objects are cached, so you can run the build again.",
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_governor_that_has_died_fails_the_build() {
        let limits = Limits {
            cpus: 1,
            max_jobs: 1,
            offered: 1,
            hard_bytes: None,
            reserve_bytes: 0,
            job_bytes: 1,
            job_bytes_is_stated: false,
            static_threads: None,
            deadline: None,
        };
        let governor = Governor::start(Setup {
            limits,
            max_threads: 1,
            safe_jobs: 1,
            history: Default::default(),
            project_root: Utf8PathBuf::new(),
            journal: Default::default(),
            device_objects: mpsc::channel().0,
            objects: None,
            sccache: None,
            available_bytes: Box::new(|| {
                assert_ne!(thread::current().name(), Some("governor"), "this test crashes the governor");
                1 << 30
            }),
        })
        .unwrap();
        let ask = |_| {
            thread::sleep(Duration::from_millis(10));
            governor.status().err()
        };
        assert_eq!((0..6000).find_map(ask).unwrap().cause, Cause::InternalError);
        assert!(governor.finish().is_err());
    }
}
