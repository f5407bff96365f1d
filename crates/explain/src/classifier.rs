//! Decides what each line says: which rule's error it is, and which signs of progress or failure it
//! gives. The results go to the [`ErrorSelector`].

use std::ops::Range;

use gpuwheel_model::Cause;

use crate::{
    evidence,
    index::{Candidate, IndexedPhrase, PHRASE_INDEX, PhraseRole},
    matcher::{CaseMatching, PhraseMatch},
    quoted_source::is_quoted_source,
    rules::{RULES, RuleIndex, Weight},
    selector::{ErrorSelector, FoundError},
    signs::Sign,
    window::{CONTEXT_LINES, Line, LogWindow},
};

/// A script that GitHub Actions prints is skipped for at most this many lines, in case its end
/// marker is missing from the log.
const MAX_SCRIPT_LINES: u64 = 300;
/// A compiler's crash or kill belongs to the file in Ninja's `FAILED:` line, if that line is at most
/// this far above it.
const MAX_COMPILE_OUTPUT_LINES: u64 = 30;
/// How far to either side of a match a rule's nearby phrases may start. It is about one clause.
const NEARBY_BYTES: usize = 60;
/// This bounds the work on a line that repeats the start of a phrase many times.
const MAX_SEARCHES_PER_LINE: usize = 100;

/// A phrase that matched on the current line.
struct LineMatch {
    role: PhraseRole,
    found: PhraseMatch,
    /// Whether the phrase is one that matches only at the start of a line.
    must_start_line: bool,
}

/// A copy of a line that a later error may need, even after the line has left the window.
#[derive(Clone)]
struct SavedLine {
    number: u64,
    text: Vec<u8>,
}

impl SavedLine {
    fn new(window: &LogWindow, line: &Line) -> Self {
        Self { number: line.number, text: window.text[line.span.clone()].to_vec() }
    }
}

/// Classifies a log's lines in order, and remembers what earlier lines mean for later ones.
#[derive(Default)]
pub(crate) struct LineClassifier {
    selector: ErrorSelector,
    /// The first match of each role on the current line. The buffer is reused for every line.
    matches: Vec<LineMatch>,
    /// For each rule, the latest line that has one of its preceding phrases.
    preceding_lines: Vec<Option<SavedLine>>,
    /// Ninja's latest `FAILED:` line.
    failed_compile_line: Option<SavedLine>,
    /// The lines that were printed just before Python's latest traceback.
    lines_before_traceback: Vec<String>,
    /// Whether the log has shown that it comes from a build.
    is_build_log: bool,
    /// Whether a build tool has reported a failure. Its configure checks may go on after that.
    has_build_tool_failed: bool,
    /// The number of the first line that has not been searched ahead for signs of a build.
    lookahead_end: u64,
    /// The number of the first line after the latest harmless message.
    harmless_message_end: u64,
    /// The number of the first line after the latest script that GitHub Actions printed.
    script_end: u64,
    /// While inside a warning of several lines, the indentation of its heading.
    warning_heading_indent: Option<usize>,
}

impl LineClassifier {
    /// Creates a classifier for a build that gpuwheel itself ran and saw fail.
    pub(crate) fn for_failed_gpuwheel_build() -> Self {
        Self { selector: ErrorSelector::for_failed_gpuwheel_build(), ..Self::default() }
    }

    pub(crate) fn into_selector(self) -> ErrorSelector {
        self.selector
    }

    /// Classifies the window's lines at `indexes`.
    pub(crate) fn classify_lines(&mut self, window: &LogWindow, indexes: Range<usize>) {
        let candidates = find_candidates_in(window, &window.lines[indexes.clone()]);
        let mut remaining_candidates = &candidates[..];
        for index in indexes {
            let line = &window.lines[index];
            if self.warning_heading_indent.is_some_and(|heading_indent| line.indent <= heading_indent) {
                self.warning_heading_indent = None;
            }

            let count =
                remaining_candidates.iter().take_while(|candidate| candidate.start < line.span.end).count();
            if count > 0 {
                self.classify_line(window, index, &remaining_candidates[..count]);
                remaining_candidates = &remaining_candidates[count..];
            }
        }
    }

    fn classify_line(&mut self, window: &LogWindow, index: usize, candidates: &[Candidate]) {
        let line = &window.lines[index];
        self.find_matches(window, line, candidates);
        if self.matches.is_empty() {
            return;
        }

        self.record_context(window, line);
        if line.number < self.script_end || is_quoted_source(window, index) {
            return;
        }

        self.drop_matches_in_warnings(line);
        self.look_ahead_for_build_signs(window, index);
        self.report_error(window, index);
        self.report_signs(window, index);
    }

    /// Fills `self.matches` with the first match of each role on `line`.
    fn find_matches(&mut self, window: &LogWindow, line: &Line, candidates: &[Candidate]) {
        self.matches.clear();
        let wants_errors = !self.selector.has_unbeatable_error(line);
        let mut search_count = 0;

        for &Candidate { start, phrases } in candidates {
            let is_in_non_error_text =
                self.non_error_text_start().is_some_and(|text_start| text_start < start);
            for &IndexedPhrase { role, phrase } in phrases {
                let is_misplaced = phrase.must_start_line && start > line.span.start;
                let is_over_search_limit = phrase.needs_search && search_count == MAX_SEARCHES_PER_LINE;
                if is_misplaced || is_over_search_limit {
                    continue;
                }

                let could_matter = match role {
                    PhraseRole::Error(rule_index) => {
                        wants_errors && (!is_in_non_error_text || RULES[rule_index].counts_in_warning())
                    }
                    PhraseRole::Sign(Sign::Building) => !self.is_build_log,
                    _ => true,
                };
                if !could_matter || self.matches.iter().any(|earlier| earlier.role == role) {
                    continue;
                }

                search_count += usize::from(phrase.needs_search);
                let case = match role {
                    PhraseRole::Error(rule_index) => RULES[rule_index].case_matching(),
                    _ => CaseMatching::Smart,
                };
                if let Some(found) = phrase.match_at(&window.text, start, case) {
                    self.matches.push(LineMatch { role, found, must_start_line: phrase.must_start_line });
                }
            }
        }
    }

    /// Returns the position of the phrase, such as `warning:`, after which the current line is not an error.
    fn non_error_text_start(&self) -> Option<usize> {
        let role = PhraseRole::Sign(Sign::NonErrorText);
        let line_match = self.matches.iter().find(|line_match| line_match.role == role)?;
        Some(line_match.found.span.start)
    }

    /// Records what the line means for later lines. This applies even in a warning or in quoted source.
    fn record_context(&mut self, window: &LogWindow, line: &Line) {
        self.preceding_lines.resize(RULES.len(), None);
        for line_match in &self.matches {
            match line_match.role {
                PhraseRole::Preceding(rule_index) => {
                    self.preceding_lines[rule_index] = Some(SavedLine::new(window, line));
                }
                PhraseRole::Sign(Sign::FailedCompile) => {
                    self.failed_compile_line = Some(SavedLine::new(window, line));
                    self.has_build_tool_failed = true;
                }
                PhraseRole::Sign(Sign::FailedConfigureCheck) => self.has_build_tool_failed = true,
                PhraseRole::Sign(Sign::Building) => self.is_build_log = true,
                PhraseRole::Sign(Sign::WarningBlock) => self.warning_heading_indent = Some(line.indent),
                PhraseRole::Sign(Sign::ScriptBegins) => self.script_end = line.number + MAX_SCRIPT_LINES,
                PhraseRole::Sign(Sign::ScriptEnds) => self.script_end = 0,
                PhraseRole::Sign(Sign::Harmless) => {
                    let message = window.text[line_match.found.span.clone()].trim_ascii_end();
                    let line_count = 1 + memchr::memchr_iter(b'\n', message).count() as u64;
                    self.harmless_message_end = self.harmless_message_end.max(line.number + line_count);
                }
                _ => {}
            }
        }
    }

    /// Drops the matches that do not count because they are inside a warning or a harmless message.
    fn drop_matches_in_warnings(&mut self, line: &Line) {
        let non_error_text_start = self.non_error_text_start().unwrap_or(usize::MAX);
        let is_harmless_line = line.number < self.harmless_message_end;
        let is_warning_line = self.warning_heading_indent.is_some() || is_harmless_line;

        self.matches.retain(|line_match| {
            let is_in_non_error_text = line_match.found.span.start > non_error_text_start;
            match line_match.role {
                PhraseRole::Error(rule_index) if RULES[rule_index].counts_in_warning() => !is_harmless_line,
                PhraseRole::Sign(Sign::Progress | Sign::ConfigureCheck | Sign::Restart) => {
                    !is_in_non_error_text
                }
                _ => !is_in_non_error_text && !is_warning_line,
            }
        });
    }

    /// Searches the next few lines for signs of a build, if an error on this line requires one.
    ///
    /// A truncated log, or the log of a quiet tool, may have such signs only below the error.
    fn look_ahead_for_build_signs(&mut self, window: &LogWindow, index: usize) {
        if self.is_build_log || !self.error_matches().any(|(rule_index, _)| RULES[rule_index].requires_build)
        {
            return;
        }

        let lines_below = &window.lines[index + 1..window.lines.len().min(index + 1 + CONTEXT_LINES)];
        let searched_count = lines_below.partition_point(|line| line.number < self.lookahead_end);
        let unsearched_lines = &lines_below[searched_count..];
        if let Some(last_line) = unsearched_lines.last() {
            self.lookahead_end = last_line.number + 1;
            self.is_build_log = has_build_sign(window, unsearched_lines);
        }
    }

    /// Returns the error phrases that matched on the current line, each with its rule.
    fn error_matches(&self) -> impl Iterator<Item = (RuleIndex, &LineMatch)> {
        self.matches.iter().filter_map(|line_match| match line_match.role {
            PhraseRole::Error(rule_index) => Some((rule_index, line_match)),
            _ => None,
        })
    }

    /// Passes the line's error to the selector, if it has one that the selector wants.
    fn report_error(&mut self, window: &LogWindow, index: usize) {
        let line = &window.lines[index];
        let Some((rule_index, line_match)) = self.first_fitting_rule(window, line) else { return };
        let rule = &RULES[rule_index];

        // A firm catch-all rule matches a compiler's `error:` label, which no continuation line has.
        let has_error_label = self.error_matches().any(|(other_index, _)| {
            RULES[other_index].is_catch_all() && RULES[other_index].weight == Weight::Firm
        });
        let starts_new_message = line_match.must_start_line || has_error_label;
        if !self.selector.wants_error(rule, line, starts_new_message) {
            return;
        }

        let mut evidence = Vec::new();
        if let Some(earlier_line) = self.related_earlier_line(rule_index, line) {
            evidence.push(evidence::format_line(&earlier_line.text, 0));
        }
        evidence.extend(evidence::for_error(window, index, &line_match.found));

        let name =
            String::from_utf8_lossy(&window.text[line_match.found.name_span.clone()]).replace('\n', "");
        let missing = if rule.captures_missing_name() && !name.is_empty() { Some(name) } else { None };

        self.selector.add_error(FoundError {
            rule,
            step: line.step,
            line_number: line.number,
            evidence,
            missing,
        });
    }

    /// Returns the earliest rule that matched on the current line and whose other conditions hold.
    fn first_fitting_rule(&self, window: &LogWindow, line: &Line) -> Option<(RuleIndex, &LineMatch)> {
        let is_generic_failure = self
            .matches
            .iter()
            .any(|line_match| matches!(line_match.role, PhraseRole::Sign(sign) if sign.is_generic_failure()));

        let fitting_rules = self.error_matches().filter(|&(rule_index, line_match)| {
            let rule = &RULES[rule_index];
            // A line such as `error: subprocess-exited-with-error` only passes on an earlier error.
            let adds_nothing = is_generic_failure && rule.is_catch_all() && rule.weight > Weight::Faint;
            !adds_nothing && self.meets_conditions(rule_index, window, line, &line_match.found)
        });
        fitting_rules.min_by_key(|&(rule_index, _)| rule_index)
    }

    /// Checks what a rule requires besides a match of one of its phrases.
    fn meets_conditions(
        &self,
        rule_index: RuleIndex,
        window: &LogWindow,
        line: &Line,
        found: &PhraseMatch,
    ) -> bool {
        let rule = &RULES[rule_index];
        if rule.requires_build && !self.is_build_log && !self.selector.is_failed_gpuwheel_build() {
            return false;
        }

        if !rule.preceding_phrases.is_empty() {
            let Some(preceding_line) = &self.preceding_lines[rule_index] else { return false };
            if rule.max_preceding_lines.is_some_and(|limit| line.number - preceding_line.number > limit) {
                return false;
            }
        }

        if !rule.nearby_phrases.is_empty() {
            let start = found.span.start.saturating_sub(NEARBY_BYTES);
            let end = window.text.len().min(found.span.end + NEARBY_BYTES);
            if !rule.nearby_phrases.iter().any(|phrase| phrase.starts_within(&window.text, start..end)) {
                return false;
            }
        }

        !rule.excluding_phrases.iter().any(|phrase| phrase.starts_within(&window.text, line.span.clone()))
    }

    /// Returns an earlier line to show above the error on `line`.
    ///
    /// That is the line with the rule's preceding phrase. Without one, it is Ninja's `FAILED:` line if
    /// the compiler crashed or ran out of memory, because those messages name no file.
    fn related_earlier_line(&self, rule_index: RuleIndex, line: &Line) -> Option<&SavedLine> {
        let has_compiler_died =
            matches!(RULES[rule_index].cause, Some(Cause::OutOfMemory | Cause::CompilerCrash));
        let related_line = match (&self.preceding_lines[rule_index], &self.failed_compile_line) {
            (Some(preceding_line), _) => preceding_line,
            (None, Some(failed_line))
                if has_compiler_died && line.number - failed_line.number <= MAX_COMPILE_OUTPUT_LINES =>
            {
                failed_line
            }
            _ => return None,
        };
        if related_line.number < line.number { Some(related_line) } else { None }
    }

    /// Passes the line's signs of progress, success and failure to the selector.
    fn report_signs(&mut self, window: &LogWindow, index: usize) {
        let line = &window.lines[index];
        for line_match in &self.matches {
            let PhraseRole::Sign(sign) = line_match.role else { continue };
            let package_name = &window.text[line_match.found.name_span.clone()];
            match sign {
                Sign::Progress => self.selector.record_progress(line.step),
                Sign::ConfigureCheck if !self.has_build_tool_failed => {
                    self.selector.record_progress(line.step)
                }
                Sign::ExceptionHandled => self.selector.record_handled_exception(line.step),
                Sign::Success | Sign::Restart => {
                    if sign == Sign::Restart {
                        self.selector.record_restart(line.step);
                    } else {
                        self.selector.record_success(line.step, window.line_text(index));
                    }
                    self.preceding_lines.fill(None);
                    self.lines_before_traceback.clear();
                    self.is_build_log = false;
                    self.has_build_tool_failed = false;
                }
                Sign::Failure | Sign::FailedCompile => {
                    self.selector.record_failure(package_name);
                    if index > 0 && window.line_text(index).starts_with(b"Traceback") {
                        self.lines_before_traceback = evidence::lines_ending_at(window, index - 1);
                    }
                }
                Sign::FailureSummary | Sign::JobFailureSummary => {
                    self.selector.record_failure(package_name);
                    if sign == Sign::JobFailureSummary {
                        self.selector.record_job_failure();
                    }
                    self.selector.record_failure_summary(line, || {
                        evidence::for_failure_summary(window, index, &self.lines_before_traceback)
                    });
                }
                _ => {}
            }
        }
    }
}

/// Returns the positions in consecutive `lines` of the window at which a phrase may start.
fn find_candidates_in(window: &LogWindow, lines: &[Line]) -> Vec<Candidate> {
    let (Some(first), Some(last)) = (lines.first(), lines.last()) else { return Vec::new() };
    PHRASE_INDEX.find_candidates(&window.text, first.span.start..last.span.end)
}

/// Returns whether any of the consecutive `lines` shows that the log comes from a build.
fn has_build_sign(window: &LogWindow, lines: &[Line]) -> bool {
    for candidate in find_candidates_in(window, lines) {
        for IndexedPhrase { role, phrase } in candidate.phrases {
            if *role == PhraseRole::Sign(Sign::Building)
                && phrase.match_at(&window.text, candidate.start, CaseMatching::Smart).is_some()
            {
                return true;
            }
        }
    }
    false
}
