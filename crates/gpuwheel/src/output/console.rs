//! Named steps, warnings and failures, on a terminal or as plain lines. Secrets are hidden on the way out.

use std::{
    cell::{OnceCell, RefCell},
    io::{self, IsTerminal, Write},
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::Result;
use camino::Utf8Path;
use gpuwheel_host::{Variables, project::Project};
use gpuwheel_model::{Failure, Secrets, duration};
use gpuwheel_plan::{Plan, config::Config};
use gpuwheel_provision::OnWait;
use gpuwheel_run::{
    Log,
    governor::{Status, Timeline},
    interrupt,
};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::{
    github::{self, Github},
    print, print_json, secrets,
    timings::Record,
};
use crate::cli::OutputOptions;

const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const CYAN: u8 = 36;

pub(crate) struct Console {
    pub(crate) began: Instant,
    json: bool,
    quiet: bool,
    pub(super) verbose: bool,
    is_terminal: bool,
    has_colour: bool,
    /// The running step's line, on a terminal.
    pub(super) bar: RefCell<Option<ProgressBar>>,
    log: OnceCell<Rc<Log>>,
    secrets: Secrets,
    pub(crate) github: Option<Github>,
    /// The matrix's cell that is being built.
    pub(crate) cell: RefCell<String>,
    /// Each run of a backend so far.
    pub(crate) records: RefCell<Vec<Record>>,
    /// What any result or failure should say of those runs.
    pub(crate) tally: RefCell<Value>,
}

impl Console {
    pub(crate) fn new(OutputOptions { json, quiet, verbose }: OutputOptions, variables: &Variables) -> Self {
        let is_terminal =
            io::stderr().is_terminal() && variables.get("TERM").map_or(cfg!(windows), |term| term != "dumb");
        // On Windows, asking is what makes the console understand colours.
        let has_colour = is_terminal
            && variables.get("NO_COLOR").is_none()
            && console::Term::stderr().features().colors_supported();
        let secrets = secrets::of_process(variables);
        Self {
            began: Instant::now(),
            json,
            quiet,
            verbose,
            is_terminal,
            has_colour,
            bar: RefCell::default(),
            log: OnceCell::new(),
            github: Github::detect(variables, secrets.clone()),
            secrets,
            cell: RefCell::default(),
            records: RefCell::default(),
            tally: RefCell::default(),
        }
    }

    /// Adds the secrets that a project's files hold to those of the command line and the environment.
    pub(crate) fn learn_secrets(&self, config: &Config) {
        secrets::learn_from(config, &self.secrets);
    }

    /// This run's one log, which the first caller places.
    pub(crate) fn log_in(&self, dir: &Utf8Path) -> Rc<Log> {
        self.log.get_or_init(|| Rc::new(Log::new(dir, self.secrets.clone()))).clone()
    }

    pub(crate) fn step<T>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let work = || work().and_then(|value| Ok(interrupt::check().map(|()| value)?));
        if self.quiet {
            return work();
        }
        let start = Instant::now();
        self.tell_github("group", name);
        if self.is_terminal {
            let style = ProgressStyle::with_template("{spinner:>8} {prefix} {elapsed}")?;
            let bar = ProgressBar::new_spinner()
                .with_style(style)
                .with_prefix(self.secrets.hide(name).into_owned());
            bar.enable_steady_tick(Duration::from_millis(200));
            self.bar.replace(Some(bar));
        } else {
            self.labelled("start", CYAN, name);
        }
        let outcome = work();
        self.bar.take().inspect(|bar| bar.finish_and_clear());
        self.tell_github("endgroup", "");
        let (label, colour) = if outcome.is_ok() { ("done", GREEN) } else { ("failed", RED) };
        self.labelled(label, colour, &format!("{name} ({})", duration::human(start.elapsed())));
        outcome
    }

    pub(crate) fn record(&self, project: &Project, plan: &Plan, status: &Status, timeline: Timeline) {
        let (project, root, scheduling) =
            (project.name.clone(), project.root.clone(), plan.scheduling.explanation.clone());
        self.records.borrow_mut().push(Record {
            project,
            cell: self.cell.borrow().clone(),
            root,
            scheduling,
            status: status.clone(),
            timeline,
        });
    }

    fn tell_github(&self, command: &str, message: &str) {
        self.github.iter().for_each(|_| {
            drop(writeln!(io::stderr(), "{}", github::command(command, &self.secrets.hide(message))))
        });
    }

    /// Columns, here and in a job's summary. The first row is the heading.
    pub(crate) fn table(&self, rows: &[Vec<String>]) {
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in rows {
            self.line(
                row.iter()
                    .enumerate()
                    .map(|(column, cell)| format!("{cell:0$}  ", width(column)))
                    .collect::<String>()
                    .trim_end(),
            );
        }
        self.github.iter().for_each(|it| it.table(rows));
    }

    pub(crate) fn line(&self, text: &str) {
        if !self.quiet {
            self.write_line(text);
        }
    }

    fn write_line(&self, text: &str) {
        let text = self.secrets.hide(text);
        let text = if self.github.is_some() { github::defused(&text).into() } else { text };
        let write = || drop(writeln!(io::stderr(), "{text}"));
        match &*self.bar.borrow() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    /// A line under a short label, as in `    arch 8.0, 9.0+PTX`.
    pub(crate) fn note(&self, label: &str, text: &str) {
        if !self.quiet {
            self.labelled(label, CYAN, text);
        }
    }

    /// A note that only `--verbose` shows.
    pub(crate) fn detail(&self, label: &str, text: &str) {
        if self.verbose {
            self.note(label, text);
        }
    }

    pub(crate) fn warn(&self, text: &str) {
        match self.github {
            Some(_) => self.tell_github("warning", text),
            None => self.labelled("warning", YELLOW, text),
        }
    }

    /// The task's result, for scripts or for people.
    pub(crate) fn result(&self, mut json: Value, text: &str) {
        self.secrets.hide_in_json(&mut json);
        self.result_with_secrets(json, &self.secrets.hide(text));
    }

    /// A result that is JSON with or without `--json`, on one line. GitHub also gets it as the output `name`.
    pub(crate) fn result_as_line(&self, name: &str, json: &str) -> Result<()> {
        let json = self.secrets.hide(json);
        if let Some(github) = &self.github {
            github.output(name, &json)?;
        }
        print(&format!("{json}\n"));
        Ok(())
    }

    /// Only for `env`, whose result a shell applies, and which would be wrong with anything hidden.
    pub(crate) fn result_with_secrets(&self, json: Value, text: &str) {
        if self.json { print_json(json) } else { print(text) }
    }

    pub(crate) fn problem(&self, failure: &Failure) {
        self.labelled("error", RED, &failure.message);
        self.labelled("remedy", CYAN, &failure.remedy);
        self.tell_github("error", &format!("{}\n{}", failure.message, failure.remedy));
    }

    pub(crate) fn fail(&self, failure: &Failure) {
        let log = self.log.get().map(|log| log.path()).filter(|path| path.exists());
        self.problem(failure);
        if let Some(github) = &self.github {
            if let Err(error) = github.output("cause", json!(failure.cause).as_str().unwrap_or_default()) {
                self.warn(&format!("{error:#}"));
            }
            github.table(&[
                vec!["Error".to_owned(), "Remedy".to_owned()],
                vec![failure.message.clone(), failure.remedy.clone()],
            ]);
        }
        log.inspect(|path| self.labelled("log", CYAN, path.as_str()));
        let mut result = self.tally.take();
        (result["error"], result["log"]) = (json!(failure), json!(log));
        self.result(result, "");
    }

    fn labelled(&self, label: &str, colour: u8, text: &str) {
        let row = super::describe::row(label, text);
        let (label, text) = row.trim_end().split_at(row.find(label).unwrap_or_default() + label.len());
        self.write_line(&if self.has_colour {
            format!("\x1b[1;{colour}m{label}\x1b[0m{text}")
        } else {
            format!("{label}{text}")
        });
    }
}

impl OnWait for Console {
    fn waiting_for(&self, what: &str) {
        self.note("waiting", &format!("another gpuwheel is working on {what}"));
    }

    fn damaged(&self, file: &Utf8Path) {
        self.note(
            "damaged",
            &format!("{file} is missing or has changed, so its part of the cache is made again"),
        );
    }
}
