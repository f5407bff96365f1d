//! The `explain` benchmark: `gpuwheel explain` on logs of 100 MB whose only error is at the end.

use anyhow::{Result, ensure};
use camino::Utf8Path;
use gpuwheel_model::text;
use xshell::cmd;

use super::{
    measure::{maximum, minimum, peak_megabytes, time_command},
    row::BenchmarkRow,
};
use crate::gpuwheel_command::Gpuwheel;

const LOG_BYTES: usize = 100_000_000;
const ROUNDS: usize = 5;
/// The end of a log whose last compile ran out of memory.
const FAILURE_LINES: &str = "\nFAILED: last.o\nKilled\nninja: build stopped: subcommand failed.\n";
/// What GitHub, Docker and a coloured terminal put before each line: a time, a step and an escape code.
const CI_LINE_PREFIX: &str = "2026-03-01T10:20:30.1234567Z #14 81.02 \x1b[0m";
/// The words that a person might search a log for.
const GREP_PATTERN: &str = "error|fatal|killed|cannot|not found|no such|undefined|unsupported";
/// The log on which `explain` is also compared with `grep`.
const PLAIN_LOG: &str = "plain";

/// One kind of log to measure.
struct SampleLog {
    name: &'static str,
    /// Harmless output, which is repeated until the log has its full size.
    filler: Vec<u8>,
    ending: Vec<u8>,
}

impl SampleLog {
    fn new(name: &'static str, filler: impl Into<Vec<u8>>) -> Self {
        Self { name, filler: filler.into(), ending: FAILURE_LINES.into() }
    }

    fn write(&self, path: &Utf8Path) -> Result<()> {
        let mut content = self.filler.repeat(LOG_BYTES.div_ceil(self.filler.len()));
        content.extend(&self.ending);
        fs_err::write(path, content)?;
        Ok(())
    }
}

/// A measurement on one of the sample logs.
struct Reading {
    log_name: &'static str,
    value: f64,
}

pub(super) fn explain_large_logs(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let path = scratch.join("build.log");
    let args = ["explain", path.as_str()];

    let mut best_times = Vec::new();
    let mut peaks = Vec::new();
    let mut plain_log_times = Vec::new();
    let mut grep_times = Vec::new();
    for log in sample_logs() {
        log.write(&path)?;
        ensure!(gpuwheel.run(&args)?["cause"] == "out-of-memory", "the {} log got another cause", log.name);

        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let seconds = time_command(gpuwheel.command(&args))?;
            times.push(seconds);
            if log.name == PLAIN_LOG {
                plain_log_times.push(seconds);
                let grep = cmd!(gpuwheel.shell, "grep -c -i -E {GREP_PATTERN} {path}").env("LC_ALL", "C");
                grep_times.push(time_command(grep)?);
            }
        }
        best_times.push(Reading { log_name: log.name, value: minimum(&times) });
        peaks.push(Reading { log_name: log.name, value: peak_megabytes(gpuwheel, &args)? });
    }

    Ok(vec![
        figure_of_worst("explain, on 100 MB", 2.0, " s", &best_times),
        figure_of_worst("explain's memory", 60.0, " MB", &peaks),
        BenchmarkRow::time_ratio(
            "explain, against `grep` for eight words",
            8.0,
            &plain_log_times,
            &grep_times,
        ),
    ])
}

fn figure_of_worst(
    label: &'static str,
    limit: f64,
    unit: &'static str,
    readings: &[Reading],
) -> BenchmarkRow {
    let values: Vec<f64> = readings.iter().map(|reading| reading.value).collect();
    let descriptions = readings.iter().map(|reading| format!("{} {:.2}", reading.log_name, reading.value));
    BenchmarkRow { label, value: maximum(&values), limit, unit, readings: text::join(descriptions, ", ") }
}

fn sample_logs() -> [SampleLog; 5] {
    let plain = compiler_output("");
    let mut random = fastrand::Rng::with_seed(1);
    let random_bytes: Vec<u8> = (0..1_000_000).map(|_| random.u8(..)).collect();
    [
        SampleLog::new(PLAIN_LOG, plain.as_str()),
        SampleLog::new("from CI", compiler_output(CI_LINE_PREFIX)),
        SampleLog { name: "UTF-16", filler: encode_utf16(&plain), ending: encode_utf16(FAILURE_LINES) },
        SampleLog::new("one line", plain.replace('\n', " ")),
        SampleLog::new("random bytes", random_bytes),
    ]
}

/// Imitates the build of a torch extension: long commands, and nvcc's remarks and warnings.
fn compiler_output(line_prefix: &str) -> String {
    let includes = ["", "/torch/csrc/api/include", "/TH", "/THC"]
        .map(|folder| format!("-I/venv/lib/python3.12/site-packages/torch/include{folder}"))
        .join(" ");

    let mut output = String::new();
    for number in 0..1000 {
        let lines = [
            format!(
                "[{number}/1000] nvcc {includes} -c csrc/k{number}.cu -O3 -gencode arch=compute_90,code=sm_90"
            ),
            format!("ptxas info    : Compiling entry function '_Z6kernelILi{number}EEvPf' for 'sm_90'"),
            format!("ptxas info    : Used {} registers, 696 bytes cmem[0]", number % 256),
            format!("csrc/common.h({number}): warning #177-D: variable \"error\" was never referenced"),
            "    int error = 0;".to_owned(),
            "        ^".to_owned(),
        ];
        for line in lines {
            output += &format!("{line_prefix}{line}\n");
        }
    }
    output
}

fn encode_utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
