//! Builds one of the survey's packages with gpuwheel, which is told nothing but the GPU.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use camino::Utf8Path;
use serde_json::Value;

use super::{
    GPU,
    list::Package,
    outcome::{BuildResult, Outcome},
};
use crate::gpuwheel_command::Gpuwheel;

pub(super) fn build(
    gpuwheel: &Gpuwheel,
    package: &Package,
    time_limit: Duration,
    output_dir: &Utf8Path,
) -> Result<Outcome> {
    let requirement = package.requirement();
    let deadline = format!("{}s", time_limit.as_secs());
    let mut args = vec!["build-wheel", &requirement, "--arch", GPU, "--deadline", &deadline];
    args.extend(["--out", output_dir.as_str()]);
    args.extend(package.python.iter().flat_map(|python| ["--python", python]));

    // The build must find its fixes and compile its objects itself, as on a machine that has never seen the package.
    gpuwheel.forget_history()?;
    let start = Instant::now();
    let output = gpuwheel.command_with_cold_cache(&args).ignore_status().output()?;
    let seconds = start.elapsed().as_secs();
    fs_err::write(output_dir.join("report.json"), &output.stdout)?;
    fs_err::write(output_dir.join("messages.txt"), &output.stderr)?;

    let report: Value = serde_json::from_slice(&output.stdout)?;
    ensure!(report["error"]["cause"] != "interrupted", "the survey was interrupted");
    Ok(Outcome { seconds, ..outcome_of(&report) })
}

fn outcome_of(report: &Value) -> Outcome {
    let cause = report["error"]["cause"].as_str();
    let result = match cause {
        None => BuildResult::Wheel,
        Some("deadline") if has_compiled_every_kind(&report["compile_kinds"]) => BuildResult::Compiles,
        Some("deadline") => BuildResult::Unfinished,
        Some(_) => BuildResult::Failed,
    };
    let fixes = report["fixes"].as_array().into_iter().flatten();
    Outcome {
        result,
        seconds: 0,
        fixes: fixes.filter_map(|fix| fix["change"].as_str()).map(str::to_owned).collect(),
        cause: cause.filter(|_| result == BuildResult::Failed).map(str::to_owned),
        has_unloaded_module: report["wheels"][0]["unloaded"]
            .as_array()
            .is_some_and(|names| !names.is_empty()),
    }
}

/// A build that has not yet reached its GPU code proves nothing, however its other files went.
fn has_compiled_every_kind(kinds: &Value) -> bool {
    let Some(kinds) = kinds.as_array() else { return false };
    kinds.iter().any(|kind| kind["has_device_code"] == true) && kinds.iter().all(|kind| kind["compiled"] != 0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stopped_build_counts_only_if_every_kind_of_command_succeeded_and_one_was_for_the_gpu() {
        let kind =
            |has_device_code, compiled| json!({"has_device_code": has_device_code, "compiled": compiled});
        for (kinds, expected) in [
            (json!([kind(true, 1), kind(false, 4)]), BuildResult::Compiles),
            (json!([kind(true, 0), kind(false, 4)]), BuildResult::Unfinished),
            (json!([kind(false, 4)]), BuildResult::Unfinished),
            (json!(null), BuildResult::Unfinished),
        ] {
            let report = json!({"error": {"cause": "deadline"}, "compile_kinds": kinds});
            assert_eq!(outcome_of(&report).result, expected, "{kinds}");
        }
    }
}
