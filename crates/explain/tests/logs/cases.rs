//! Loads the test cases, which are short logs with known causes.
//!
//! In the `.txt` files, each log follows a heading of the form `=== CAUSE[=MISSING] | EVIDENCE | TITLE`.

use gpuwheel_explain::{Explanation, explain};

/// Typical messages for each cause.
const CAUSES: &str = include_str!("causes.txt");
/// Less common wordings of the same causes.
const WORDINGS: &str = include_str!("wordings.txt");
/// Messages that count only when the log has nothing stronger.
const WEAK_ERRORS: &str = include_str!("weak.txt");
/// Logs that must not be given any cause.
const UNKNOWN_CAUSES: &str = include_str!("unknown.txt");

pub(crate) struct Case {
    /// The expected cause as JSON spells it, or `unknown`.
    pub(crate) cause: &'static str,
    /// The expected name of the missing header, library or module.
    pub(crate) missing: Option<&'static str>,
    /// Text that the evidence must contain. If it is empty, there must be no evidence.
    pub(crate) evidence: &'static str,
    pub(crate) title: &'static str,
    pub(crate) log: &'static str,
}

pub(crate) fn all_cases() -> Vec<Case> {
    parse_files(&[CAUSES, WORDINGS, WEAK_ERRORS, UNKNOWN_CAUSES])
}

/// Returns the cases whose cause must be found even among many other lines.
pub(crate) fn strong_cases() -> Vec<Case> {
    parse_files(&[CAUSES, WORDINGS])
}

fn parse_files(files: &[&'static str]) -> Vec<Case> {
    files.iter().flat_map(|file| file.split("=== ").skip(1)).map(parse_case).collect()
}

fn parse_case(text: &'static str) -> Case {
    let (heading, log) = text.split_once('\n').unwrap();
    let fields: Vec<_> = heading.split('|').map(str::trim).collect();
    let [expectation, evidence, title] = fields[..] else {
        panic!("a heading needs three fields: {heading}")
    };

    match expectation.split_once('=') {
        Some((cause, missing)) => Case { cause, missing: Some(missing), evidence, title, log },
        None => Case { cause: expectation, missing: None, evidence, title, log },
    }
}

pub(crate) fn explain_log(log: impl AsRef<[u8]>) -> Explanation {
    explain(&mut log.as_ref()).unwrap()
}

/// Returns the cause as the headings spell it.
pub(crate) fn cause_name(explanation: &Explanation) -> String {
    serde_json::json!(explanation.cause).as_str().unwrap_or("unknown").to_owned()
}
