//! What all the work of one run shares.

use std::{cell::OnceCell, rc::Rc, time::Instant};

use camino::Utf8Path;
use gpuwheel_host::{Cache, CacheBucket, Env};
use gpuwheel_model::{Failure, Result, Secrets};
use gpuwheel_process::{Cancel, Log};
use gpuwheel_provision::WaitReporter;

use crate::reporter::Reporter;

/// There is one for a run, and it holds nothing about any one project.
pub struct Context {
    pub reporter: Rc<dyn Reporter>,
    pub cancel: Cancel,
    /// The values that the log and the records must hide. The reporter should hide the same ones.
    pub secrets: Secrets,
    /// The user's environment variables.
    pub env: Env,
    /// When the run began. `--deadline` counts from here.
    pub started: Instant,
    log: OnceCell<Log>,
}

impl Context {
    pub fn new(reporter: Rc<dyn Reporter>, secrets: Secrets, env: Env) -> Self {
        Self {
            reporter,
            cancel: Cancel::default(),
            secrets,
            env,
            started: Instant::now(),
            log: OnceCell::new(),
        }
    }

    /// The run's log file, if anything has been written to it.
    pub fn log_path(&self) -> Option<&Utf8Path> {
        self.log.get().map(Log::path).filter(|path| path.exists())
    }

    /// A run has one log, which goes into the cache of the first project that is opened.
    pub(crate) fn open_log(&self, cache: &Cache) -> &Log {
        self.log.get_or_init(|| Log::new(&cache.bucket_dir(CacheBucket::Logs), self.secrets.clone()))
    }

    /// Does `work` as a named step, which users see begin and end.
    pub(crate) fn step<T>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.step_with_error(name, work)
    }

    /// Like [`Self::step`], for work that has an error type of its own.
    pub(crate) fn step_with_error<T, E: From<Failure>>(
        &self,
        name: &str,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let start = Instant::now();
        self.reporter.step_started(name);
        let outcome = work().and_then(|value| {
            self.cancel.check()?;
            Ok(value)
        });
        self.reporter.step_finished(name, outcome.is_ok(), start.elapsed());
        outcome
    }

    pub(crate) fn note(&self, label: &str, text: &str) {
        self.reporter.note(label, text);
    }

    pub(crate) fn warn(&self, text: &str) {
        self.reporter.warn(text);
    }

    pub(crate) fn warn_of_each(&self, warnings: &[String]) {
        for warning in warnings {
            self.warn(warning);
        }
    }

    /// Fails with the first of `problems`, if there is one, and reports the others.
    pub(crate) fn fail_on_any(&self, problems: Vec<Failure>) -> Result<()> {
        let Some((first, others)) = problems.split_first() else { return Ok(()) };
        for problem in others {
            self.reporter.problem(problem);
        }
        Err(Failure { problems: problems.clone(), ..first.clone() })
    }
}

impl WaitReporter for Context {
    fn waiting_for(&self, what: &str) {
        self.note("waiting", &format!("another gpuwheel is working on {what}"));
    }

    fn found_damaged_file(&self, file: &Utf8Path) {
        self.note(
            "damaged",
            &format!("{file} is missing or has changed, so its part of the cache is made again"),
        );
    }
}
