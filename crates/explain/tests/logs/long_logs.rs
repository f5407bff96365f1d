//! Tests that put each short log among the harmless lines of a long one.
//!
//! `long_log_templates.txt` holds the long logs. In them, `@error` is replaced with the short log,
//! and `@compiles` with the output of many compiles that succeed.

use crate::cases::{cause_name, explain_log, strong_cases};

struct LogTemplate {
    title: &'static str,
    text: &'static str,
}

fn templates() -> Vec<LogTemplate> {
    let mut templates = Vec::new();
    for section in include_str!("long_log_templates.txt").split("=== ").skip(1) {
        let (title, text) = section.split_once('\n').unwrap();
        templates.push(LogTemplate { title, text });
    }
    templates
}

impl LogTemplate {
    /// Replaces the placeholders. The text before a placeholder is repeated on every line that replaces it.
    fn fill(&self, error: &str) -> String {
        let compiles: String = (1..40).map(successful_compile_output).collect();
        let mut log = String::new();
        for template_line in self.text.lines() {
            let (prefix, replacement) = match template_line.split_once('@') {
                Some((prefix, "error")) => (prefix, error),
                Some((prefix, "compiles")) => (prefix, compiles.as_str()),
                _ => ("", template_line),
            };
            for line in replacement.lines() {
                log.push_str(&format!("{prefix}{line}\n"));
            }
        }
        log
    }
}

/// Returns output that is full of words such as "error", although the compile succeeds.
fn successful_compile_output(number: u32) -> String {
    format!(
        "[{number}/85] /opt/cuda/bin/nvcc -Werror=return-type -I/env/torch/include -c k{number}.cu\n\
         error.h({number}): warning #177-D: variable \"missing\" was declared but never referenced\n\
         \x20   const char *missing = \"error: nvcc not found\";\n\
         \x20               ^\n\
         ptxas info    : 0 bytes stack frame, 0 bytes spill stores\n"
    )
}

#[test]
fn a_cause_is_found_among_harmless_lines() {
    let mut mismatches = Vec::new();
    for template in templates() {
        for case in strong_cases() {
            let explanation = explain_log(template.fill(case.log));
            if cause_name(&explanation) != case.cause {
                mismatches
                    .push(format!("{}, {}, in {}: {explanation:?}", case.cause, case.title, template.title));
            }
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn a_harmless_line_is_never_blamed_for_an_error_of_unknown_cause() {
    let errors =
        ["", "a.cu(3): error: too few arguments", "KeyError: 'version'", "error: <urlopen error timed out>"];
    for template in templates() {
        for error in errors {
            let explanation = explain_log(template.fill(error));
            let description = format!("{error}, in {}: {explanation:?}", template.title);
            assert_eq!(cause_name(&explanation), "unknown", "{description}");
            assert!(explanation.evidence.concat().contains(error), "{description}");
        }
    }
}
