//! The `tight` and `ample` benchmarks of the governor, which decides how many compiles run at once.
//!
//! The project has a few files that need much memory among many that need little. The baseline is Ninja
//! with a fixed job count and no gpuwheel. The project is built twice under each name: the first build
//! has no history of what its files cost, and the second has.

use std::{
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_devkit::{processes::Observer, workload};
use gpuwheel_model::size::{self, MIB};
use xshell::cmd;

use super::{
    measure::{maximum, minimum, time_command},
    row::BenchmarkRow,
};
use crate::{
    gpuwheel_command::{Gpuwheel, unique_name},
    procfs::cpu_time,
};

const FILE_COUNT: usize = 36;
/// The numbers of the heavy files. Nothing in a file's name tells the governor that it is heavy.
const HEAVY_FILE_NUMBERS: [usize; 4] = [3, 14, 20, 29];
const HEAVY_FILE_MIB: u64 = 1000;
const LIGHT_FILE_MIB: u64 = 130;
/// Two heavy files do not fit in this budget, so the only safe fixed job count is 1.
const TIGHT_BUDGET_MIB: u64 = 1800;
const TIGHT_ROUNDS: usize = 2;
const AMPLE_ROUNDS: usize = 3;
const SAMPLING_INTERVAL: Duration = Duration::from_millis(50);

pub(super) fn build_with_tight_memory(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let options = ["--memory", &format!("{TIGHT_BUDGET_MIB}MiB")];
    let mut one_job_times = Vec::new();
    let mut without_history = Vec::new();
    let mut with_history = Vec::new();
    for _ in 0..TIGHT_ROUNDS {
        let project_name = unique_name();
        one_job_times.push(time_fixed_jobs(gpuwheel, scratch, 1)?);
        without_history
            .push(RunningBuild::start(gpuwheel, scratch, &project_name, &options)?.sample_until_done()?);
        with_history
            .push(RunningBuild::start(gpuwheel, scratch, &project_name, &options)?.sample_until_done()?);
    }

    let times_of = |builds: &[SampledBuild]| builds.iter().map(|build| build.seconds).collect::<Vec<_>>();
    let all_builds = || without_history.iter().chain(&with_history);
    let peak_bytes = all_builds().map(|build| build.peak_bytes).max().unwrap_or(0);
    let cpu_percentages: Vec<f64> = all_builds().map(|build| build.governor_cpu_percent).collect();

    Ok(vec![
        BenchmarkRow::time_ratio("time with history", 0.6, &times_of(&with_history), &one_job_times),
        BenchmarkRow::time_ratio("time without history", 0.75, &times_of(&without_history), &one_job_times),
        BenchmarkRow {
            label: "memory against the budget",
            value: peak_bytes as f64 / (TIGHT_BUDGET_MIB * MIB) as f64,
            limit: 1.0,
            unit: "×",
            readings: size::human(peak_bytes),
        },
        BenchmarkRow {
            label: "the governor's CPU",
            value: maximum(&cpu_percentages),
            limit: 1.0,
            unit: "%",
            readings: format!("{cpu_percentages:.2?}"),
        },
    ])
}

/// The baseline is the better of two job counts: one job for each CPU, and two jobs more than that.
pub(super) fn build_with_ample_memory(gpuwheel: &Gpuwheel, scratch: &Utf8Path) -> Result<Vec<BenchmarkRow>> {
    let cpus = thread::available_parallelism()?.get();
    // The baseline fills no object cache, so gpuwheel does not either.
    let options = ["--no-cache"];

    let mut without_history = Vec::new();
    let mut with_history = Vec::new();
    let mut one_job_per_cpu = Vec::new();
    let mut two_extra_jobs = Vec::new();
    for _ in 0..AMPLE_ROUNDS {
        let project_name = unique_name();
        without_history.push(RunningBuild::start(gpuwheel, scratch, &project_name, &options)?.wait()?);
        with_history.push(RunningBuild::start(gpuwheel, scratch, &project_name, &options)?.wait()?);
        one_job_per_cpu.push(time_fixed_jobs(gpuwheel, scratch, cpus)?);
        two_extra_jobs.push(time_fixed_jobs(gpuwheel, scratch, cpus + 2)?);
    }

    let baseline =
        if minimum(&one_job_per_cpu) <= minimum(&two_extra_jobs) { one_job_per_cpu } else { two_extra_jobs };
    Ok(vec![
        BenchmarkRow::time_ratio("time with history", 1.02, &with_history, &baseline),
        BenchmarkRow::time_ratio("time without history", 1.02, &without_history, &baseline),
    ])
}

/// Writes the project to a new folder in `scratch`. gpuwheel keeps its history under `project_name`.
fn write_project(scratch: &Utf8Path, project_name: &str) -> Result<Utf8PathBuf> {
    let mut files = Vec::new();
    for number in 0..FILE_COUNT {
        let mib = if HEAVY_FILE_NUMBERS.contains(&number) { HEAVY_FILE_MIB } else { LIGHT_FILE_MIB };
        files.push((format!("kernel{number:02}"), mib));
    }

    let project = scratch.join(unique_name());
    workload::write_project(&project, project_name, &files)?;
    Ok(project)
}

/// Times the project's backend on its own, in the environment that `gpuwheel env` gives a developer.
fn time_fixed_jobs(gpuwheel: &Gpuwheel, scratch: &Utf8Path, jobs: usize) -> Result<f64> {
    let project = write_project(scratch, "fixed")?;
    let env = gpuwheel.build_env(&[project.as_str(), "--arch", "9.0"])?;

    let shell = gpuwheel.shell;
    let _in_project = shell.push_dir(&project);
    let call_backend = "import backend; backend.build_wheel('.')";
    time_command(cmd!(shell, "python3 -c {call_backend}").envs(env).env("MAX_JOBS", jobs.to_string()))
}

/// A `gpuwheel build-wheel` that has been started.
struct RunningBuild {
    process: Child,
    started_at: Instant,
}

/// The measurements of a build that was watched from outside.
struct SampledBuild {
    seconds: f64,
    /// The highest total resident memory of gpuwheel and all its descendants.
    peak_bytes: u64,
    /// gpuwheel's own CPU time, as a percentage of its children's.
    governor_cpu_percent: f64,
}

impl RunningBuild {
    /// Starts to build a new copy of the project. Its tools are fetched first, and no object is cached.
    fn start(gpuwheel: &Gpuwheel, scratch: &Utf8Path, project_name: &str, options: &[&str]) -> Result<Self> {
        let project = write_project(scratch, project_name)?;
        gpuwheel.run(&["setup", project.as_str(), "--arch", "9.0"])?;

        let out_dir = project.join("dist");
        let args = [&["build-wheel", project.as_str(), "--arch", "9.0", "--out", out_dir.as_str()], options]
            .concat();
        let mut command = Command::from(gpuwheel.command_with_cold_cache(&args));
        let started_at = Instant::now();
        let process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, started_at })
    }

    /// Waits for the build to succeed, and returns its time in seconds.
    fn wait(self) -> Result<f64> {
        let output = self.process.wait_with_output()?;
        let seconds = self.started_at.elapsed().as_secs_f64();
        ensure!(output.status.success(), "the build failed: {}", String::from_utf8_lossy(&output.stdout));
        Ok(seconds)
    }

    /// Waits for the build while sampling its memory. Sampling takes some CPU time away from the build.
    fn sample_until_done(self) -> Result<SampledBuild> {
        let pid = self.process.id();
        let mut observer = Observer::of(pid)?;
        let mut peak_bytes = 0;
        loop {
            let processes = observer.look();
            if processes.is_empty() {
                break;
            }
            let total_bytes: u64 = processes.iter().map(|process| process.resident_bytes).sum();
            peak_bytes = peak_bytes.max(total_bytes);
            thread::sleep(SAMPLING_INTERVAL);
        }

        // The process has ended, so its CPU times are final. They stay in /proc until it is waited for.
        let cpu = cpu_time(pid)?;
        let governor_cpu_percent = cpu.own_seconds / cpu.children_seconds * 100.0;
        Ok(SampledBuild { seconds: self.wait()?, peak_bytes, governor_cpu_percent })
    }
}
