//! Chooses, among a log's errors, the one that made the build fail.
//!
//! An error is *pending* until the log shows what came of it. If the build went on, the error is
//! forgotten. If a failure followed, the error is *confirmed*. Among errors of the same weight, the
//! first one wins.

use std::collections::BTreeMap;

use crate::{
    explanation::Explanation,
    prefix::{DockerStep, NO_DOCKER_STEP},
    rules::{Rule, Weight},
    window::Line,
};

/// In a wrapped error message, the words that identify the cause may be this many lines below its start.
const MAX_WRAPPED_LINES: u64 = 2;
/// If a program prints more lines than this after a faint or vague error, that error did not stop it.
const WEAK_ERROR_LIFETIME_LINES: u64 = 25;
/// An error at most this many lines before the end of the log counts as a failure by itself.
const FINAL_ERROR_LINES: u64 = 2;

/// An error message that a rule has matched.
pub(crate) struct FoundError {
    pub(crate) rule: &'static Rule,
    pub(crate) step: DockerStep,
    pub(crate) line_number: u64,
    /// The log lines to show for this error.
    pub(crate) evidence: Vec<String>,
    /// The header, library or Python module that the error reports as missing.
    pub(crate) missing: Option<String>,
}

impl FoundError {
    /// Returns whether `line` may be a wrapped part of this message that identifies its cause.
    fn may_continue_on(&self, line: &Line) -> bool {
        self.rule.is_catch_all() && line.number - self.line_number <= MAX_WRAPPED_LINES
    }

    /// Returns whether this is a weak error that the program has evidently survived by `line_number`.
    fn has_expired_at(&self, line_number: u64) -> bool {
        self.rule.weight <= Weight::Vague && line_number - self.line_number > WEAK_ERROR_LIFETIME_LINES
    }

    /// Prepends the evidence of an `earlier` catch-all error, if that is the heading of this message
    /// or its start before a wrap.
    fn prepend_message_start(&mut self, earlier: FoundError) {
        let distance = self.line_number - earlier.line_number;
        let is_same_message = distance <= MAX_WRAPPED_LINES || distance < earlier.evidence.len() as u64;
        if !earlier.rule.is_catch_all() || !is_same_message {
            return;
        }

        let mut start_lines = earlier.evidence;
        start_lines.truncate(distance as usize);
        self.evidence.retain(|line| !start_lines.contains(line));
        self.evidence.splice(..0, start_lines);
    }

    fn into_explanation(self, is_gpuwheel_build: bool) -> Explanation {
        let remedy = match &self.rule.gpuwheel_remedy {
            Some(remedy) if is_gpuwheel_build => Some(remedy.as_str()),
            _ => self.rule.remedy.as_deref(),
        };
        let cause = self.rule.gpuwheel_cause.filter(|_| is_gpuwheel_build).or(self.rule.cause);
        Explanation { cause, evidence: self.evidence, remedy, missing: self.missing, cures: &self.rule.cures }
    }
}

/// Receives a log's errors and signs in order, and keeps only those that can still matter.
#[derive(Default)]
pub(crate) struct ErrorSelector {
    is_failed_gpuwheel_build: bool,
    /// At most one pending error for each Docker step.
    pending_errors: BTreeMap<DockerStep, FoundError>,
    failure: FailureState,
}

/// What the log has shown since the last success that cancelled all failures.
#[derive(Default)]
struct FailureState {
    has_failed: bool,
    /// Whether a whole step of a CI job or of a container image has failed.
    has_job_failed: bool,
    /// The normalised name of the first package that failed.
    failed_package: Option<String>,
    /// Whether something else succeeded after the failure. A later failure then matters more.
    was_tolerated: bool,
    confirmed_error: Option<FoundError>,
    /// The first error of weight [`Weight::Hint`].
    hint: Option<FoundError>,
    /// The lines up to the first failure summary. They are shown if no error is found.
    summary_evidence: Vec<String>,
}

impl ErrorSelector {
    /// Creates a selector for a build that gpuwheel itself ran and saw fail.
    pub(crate) fn for_failed_gpuwheel_build() -> Self {
        Self { is_failed_gpuwheel_build: true, ..Self::default() }
    }

    pub(crate) fn is_failed_gpuwheel_build(&self) -> bool {
        self.is_failed_gpuwheel_build
    }

    /// Returns whether the pending error is so strong that no error on `line` could replace it.
    pub(crate) fn has_unbeatable_error(&self, line: &Line) -> bool {
        let Some(pending) = self.pending_errors.get(&line.step) else { return false };
        pending.rule.weight == Weight::Firm && !pending.may_continue_on(line)
    }

    /// Returns whether an error of `rule` on `line` should be passed to [`Self::add_error`].
    ///
    /// `starts_new_message` says that the line cannot be the continuation of a wrapped message.
    pub(crate) fn wants_error(&self, rule: &Rule, line: &Line, starts_new_message: bool) -> bool {
        if rule.weight == Weight::Hint {
            return self.failure.hint.is_none();
        }
        let Some(pending) = self.pending_errors.get(&line.step) else { return true };

        let outweighs_pending = rule.weight > pending.rule.weight;
        let completes_pending =
            pending.may_continue_on(line) && !starts_new_message && rule.weight >= Weight::Likely;
        let replaces_expired = rule.weight == pending.rule.weight && pending.has_expired_at(line.number);
        outweighs_pending || completes_pending || replaces_expired
    }

    /// Makes `error` the pending error of its Docker step, or the hint.
    pub(crate) fn add_error(&mut self, mut error: FoundError) {
        if error.rule.weight == Weight::Hint {
            self.failure.hint = Some(error);
            return;
        }

        if let Some(replaced) = self.pending_errors.remove(&error.step) {
            error.prepend_message_start(replaced);
        }
        self.pending_errors.insert(error.step, error);
    }

    /// Records that the build went on, which shows that the pending error did not stop it.
    pub(crate) fn record_progress(&mut self, step: DockerStep) {
        self.pending_errors.remove(&step);
    }

    /// Records that Python caught the pending exception.
    ///
    /// An exception with a known cause still counts, because the next one often only rewords it.
    pub(crate) fn record_handled_exception(&mut self, step: DockerStep) {
        let Some(pending) = self.pending_errors.get(&step) else { return };
        if pending.rule.cause.is_none() && pending.rule.weight < Weight::Firm {
            self.pending_errors.remove(&step);
        }
    }

    /// Records that something failed. `package_name` is empty if the line names no package.
    pub(crate) fn record_failure(&mut self, package_name: &[u8]) {
        self.failure.has_failed = true;
        if !package_name.is_empty() && self.failure.failed_package.is_none() {
            self.failure.failed_package = Some(normalise_package_names(package_name));
        }
    }

    /// Records that a whole step of a CI job or of a container image failed.
    pub(crate) fn record_job_failure(&mut self) {
        self.failure.has_job_failed = true;
    }

    /// Records a line that sums up a failure, which confirms the pending error.
    ///
    /// `collect_evidence` is called only for the first such line.
    pub(crate) fn record_failure_summary(
        &mut self,
        line: &Line,
        collect_evidence: impl FnOnce() -> Vec<String>,
    ) {
        if let Some(pending) = self.pending_errors.remove(&line.step) {
            self.failure.confirm(pending, line.number);
        }
        if self.failure.summary_evidence.is_empty() {
            self.failure.summary_evidence = collect_evidence();
        }
    }

    /// Records a line that reports a success. One package's success does not cancel another's failure.
    pub(crate) fn record_success(&mut self, step: DockerStep, line_text: &[u8]) {
        self.pending_errors.remove(&step);
        if self.failure.belongs_to_another_step(step) {
            return;
        }

        let cancels_failure = match &self.failure.failed_package {
            Some(package) => mentions_package(line_text, package),
            None => !self.failure.has_job_failed,
        };
        if cancels_failure {
            self.failure = FailureState::default();
        } else {
            self.failure.was_tolerated = true;
        }
    }

    /// Records that a build starts again or has succeeded as a whole, which cancels any package's failure.
    pub(crate) fn record_restart(&mut self, step: DockerStep) {
        self.pending_errors.remove(&step);
        if !self.failure.belongs_to_another_step(step) {
            self.failure = FailureState::default();
        }
    }

    /// Explains the log, which has ended. `log_tail` is shown if the log gives no better evidence.
    pub(crate) fn into_explanation(self, last_line_number: u64, log_tail: Vec<String>) -> Explanation {
        let Self { is_failed_gpuwheel_build, pending_errors, mut failure } = self;
        let mut pending_errors: Vec<_> = pending_errors.into_values().collect();
        pending_errors.sort_by_key(|error| error.line_number);

        // If the log ends with a known error, that error stopped the program.
        let ends_with_known_error = pending_errors.iter().any(|error| {
            error.rule.cause.is_some() && last_line_number - error.line_number <= FINAL_ERROR_LINES
        });
        if is_failed_gpuwheel_build || ends_with_known_error {
            failure.has_failed = true;
        }
        for error in pending_errors {
            failure.confirm(error, last_line_number);
        }

        if let Some(error) = failure.take_error_to_report() {
            return error.into_explanation(is_failed_gpuwheel_build);
        }
        if !failure.has_failed {
            return Explanation::default();
        }
        let evidence = if failure.summary_evidence.is_empty() { log_tail } else { failure.summary_evidence };
        Explanation { evidence, ..Explanation::default() }
    }
}

impl FailureState {
    /// Confirms a pending error at `line_number`, unless it is too weak or a better one is confirmed already.
    fn confirm(&mut self, error: FoundError, line_number: u64) {
        let weight = error.rule.weight;
        if weight == Weight::Faint && (!self.has_failed || error.has_expired_at(line_number)) {
            return;
        }

        // A vague error does not replace a tolerated failure: an import that fails after such a
        // failure is most often its consequence.
        let replaces_tolerated = self.was_tolerated && weight >= Weight::Likely;
        let is_heaviest =
            self.confirmed_error.as_ref().is_none_or(|confirmed| weight > confirmed.rule.weight);
        if is_heaviest || replaces_tolerated {
            self.confirmed_error = Some(error);
            self.was_tolerated = false;
        }
    }

    /// Returns whether `step` is a Docker step other than the one that failed. Its success cancels nothing.
    fn belongs_to_another_step(&self, step: DockerStep) -> bool {
        step != NO_DOCKER_STEP && self.confirmed_error.as_ref().is_some_and(|error| error.step != step)
    }

    /// Takes the confirmed error, or else the hint, if it is worth showing.
    fn take_error_to_report(&mut self) -> Option<FoundError> {
        let hint = self.hint.take().filter(|hint| self.has_failed || hint.rule.counts_without_failure);
        let error = self.confirmed_error.take().or(hint)?;

        // A faint catch-all, such as `linker command failed`, only passes on another program's failure.
        let is_uninformative = error.rule.weight <= Weight::Faint && error.rule.is_catch_all();
        if is_uninformative { None } else { Some(error) }
    }
}

/// Returns whether a line names `package`, which must be normalised.
///
/// `Successfully installed demo-1.0` and `Built demo==1.0` name `demo`, but `Built demo-extras` does not.
fn mentions_package(line_text: &[u8], package: &str) -> bool {
    for word in normalise_package_names(line_text).split([' ', '\'']) {
        let Some(after_name) = word.strip_prefix(package) else { continue };
        let is_longer_name =
            after_name.trim_start_matches('-').starts_with(|next: char| next.is_ascii_alphabetic());
        if !is_longer_name {
            return true;
        }
    }
    false
}

/// Spells the package names in `text` in one way: in lowercase, and with `-` as the only separator.
fn normalise_package_names(text: &[u8]) -> String {
    String::from_utf8_lossy(text).to_lowercase().replace(['_', '.'], "-")
}
