//! `explain`: reads the log of a failed build, and names the cause.

use std::{
    fs::File,
    io::{self, IsTerminal},
};

use camino::Utf8Path;
use gpuwheel_explain::{Explanation, explain};
use gpuwheel_model::{Cause, Failure, Result};
use serde_json::json;

use crate::output::{Console, describe};

const USAGE: &str = "Name a log file, or pipe a build's output in: `pip install . 2>&1 | gpuwheel explain`.";

/// Reads standard input if `log` is `None` or `-`.
pub(super) fn run(log: Option<&Utf8Path>, console: &Console) -> Result<()> {
    if log.is_none() && io::stdin().is_terminal() {
        return Err(Failure::new(Cause::BadUsage, "there is no log to explain", USAGE));
    }
    let explanation = match log {
        Some(path) if path != "-" => File::open(path)
            .and_then(|mut file| explain(&mut file))
            .map_err(|error| cannot_read(path.as_str(), &error))?,
        _ => explain(&mut io::stdin().lock()).map_err(|error| cannot_read("standard input", &error))?,
    };

    let result =
        json!({ "cause": explanation.cause, "evidence": explanation.evidence, "remedy": explanation.remedy });
    console.result(result, &format_explanation(&explanation));
    Ok(())
}

fn cannot_read(log_name: &str, error: &io::Error) -> Failure {
    Failure::new(Cause::BadInput, format!("cannot read {log_name}: {error}"), USAGE)
}

fn format_explanation(explanation: &Explanation) -> String {
    // The cause is shown under the same name as in the JSON result.
    let cause = match json!(explanation.cause).as_str() {
        Some(cause) => cause.to_owned(),
        None if explanation.evidence.is_empty() => "unknown: the log shows no failure".to_owned(),
        None => "unknown".to_owned(),
    };
    describe::table(&vec![
        ("cause", cause),
        ("evidence", explanation.evidence.join("\n")),
        ("remedy", explanation.remedy.unwrap_or_default().to_owned()),
    ])
}
