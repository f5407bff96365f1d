//! Turns the output of a command that failed, or that quietly left its GPU code out, into a cause and a remedy.

use gpuwheel_explain::{Explanation, LogScanner};
use gpuwheel_model::{Cause, Clues, Exit, Failure, Result, text};
use gpuwheel_process::LogTail;

use crate::prepared::PreparedBuild;

pub(crate) const SEE_THE_LOG: &str = "Correct the error above; the log has all the output.";

/// The failure of the command that wrote `output`. `what_failed` begins its message.
pub(crate) fn failure_from(output: LogTail, what_failed: &str) -> Failure {
    let mut scanner = LogScanner::for_failed_gpuwheel_build();
    if let Err(failure) = output.finish(|line| scanner.read_line(line)) {
        return failure;
    }
    let Explanation { cause, evidence, remedy, missing, cures } = scanner.finish();
    let message = format!("{what_failed}:\n{}", evidence.join("\n"));
    let failure = Failure::new(cause.unwrap_or(Cause::BuildFailed), message, remedy.unwrap_or(SEE_THE_LOG));
    let clues = Clues { missing_name: missing, cures: cures.to_vec(), is_from_backend: false };
    Failure { clues: Box::new(clues), ..failure.with_exit(Exit::BuildFailed) }
}

/// Adds to the refusal of a wheel without device code what the build said about GPUs, and which options may help.
pub(crate) fn explain_missing_device_code(
    prepared: &PreparedBuild,
    mut failure: Failure,
    output: &mut LogTail,
) -> Result<Failure> {
    const MOST_QUOTED_LINES: usize = 4;
    const LONGEST_QUOTE: usize = 200;

    let mut quotes = Vec::new();
    let mut suggestions = Vec::new();
    output.read_new_lines(|line| {
        let line = line[..line.floor_char_boundary(LONGEST_QUOTE)].trim().to_owned();
        if quotes.len() == MOST_QUOTED_LINES || quotes.contains(&line) {
            return;
        }
        if let Some(module) = missing_module_in(&line) {
            suggestions.push(format!("--build-requires {module}"));
            failure.clues.missing_name.get_or_insert_with(|| module.to_owned());
            quotes.push(line);
        } else if says_gpu_code_is_left_out(&line) {
            quotes.push(line);
        }
    })?;
    for switch in &prepared.project.possible_switches {
        if !prepared.plan.env.contains_key(switch) {
            suggestions.push(format!("--env {switch}=1"));
        }
    }

    if !quotes.is_empty() {
        failure.message += &format!("; the build said:\n  {}", quotes.join("\n  "));
    }
    if !suggestions.is_empty() {
        failure.remedy = format!("Try `{}`. {}", text::join(suggestions, " "), failure.remedy);
    }
    Ok(failure)
}

/// The `a` of "No module named 'a.b'".
fn missing_module_in(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once("No module named '")?;
    rest.split(['\'', '.']).next()
}

fn says_gpu_code_is_left_out(line: &str) -> bool {
    const SUBJECTS: [&str; 6] = ["cuda", "nvcc", "gpu ", "hip ", "rocm", "sycl"];
    const COMPLAINTS: [&str; 8] =
        ["not found", "not available", "could not", "unable", "disabl", "skip", "without", "cpu only"];
    let is_echoed_command = line.starts_with("$ ");
    // The view's path has `cuda` in it.
    let line = text::join(line.split(' ').filter(|word| !word.contains(['/', '\\'])), " ").to_lowercase();
    !is_echoed_command
        && SUBJECTS.iter().any(|word| line.contains(word))
        && COMPLAINTS.iter().any(|words| line.contains(words))
}
