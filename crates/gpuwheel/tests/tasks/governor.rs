//! The governor with real compilers that need too much memory, are killed, crash, or run out of time.

use std::{thread, time::Duration};

use gpuwheel_devkit::{
    processes::{Observer, Seen},
    workload,
};
use gpuwheel_model::size::MIB;
use insta::assert_snapshot;

use crate::support::{
    BUILD_FOR_CPU, COMPILE_KERNEL, Compiles, Outcome, Sandbox, assert_contains, assert_lacks, is_alive,
    send_signal, wait_until,
};

const BUILD: &str = "build-wheel --arch 9.0";

/// Runs a build, and calls `on_sample` with its living processes about fifty times a second.
fn run_while_sampling(sandbox: &Sandbox, args: &str, mut on_sample: impl FnMut(&[Seen])) -> Outcome {
    let build = sandbox.start(args);
    let mut observer = Observer::of(build.pids()[0]).unwrap();
    while build.try_wait().unwrap().is_none() {
        on_sample(&observer.look());
        thread::sleep(Duration::from_millis(20));
    }
    Outcome::from_output(build.wait().unwrap())
}

/// Finds a `cicc`, nvcc's device compiler, that is well under way and far from done.
fn find_busy_cicc(processes: &[Seen]) -> Option<u32> {
    let cicc =
        processes.iter().find(|process| process.name == "cicc" && process.resident_bytes > 150 * MIB)?;
    Some(cicc.pid)
}

fn find_busy_clang(processes: &[Seen]) -> Option<u32> {
    let clang = processes
        .iter()
        .find(|process| process.name.starts_with("clang") && process.resident_bytes > 120 * MIB)?;
    Some(clang.pid)
}

fn count_named(processes: &[Seen], name: &str) -> usize {
    processes.iter().filter(|process| process.name == name).count()
}

/// Sends a signal to a compiler of the test's build, which may have ended since it was sampled.
fn signal_compiler(pid: u32, signal: &str) {
    duct::cmd!("sh", "-c", format!("kill -s {signal} {pid}")).stderr_null().unchecked().run().unwrap();
}

fn niceness_of(pid: u32) -> Option<i32> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.split(' ').nth(18)?.parse().ok()
}

/// Kills the first compiler that `find_victim` finds, and asserts that the build retries it without the
/// project noticing. The build script must send the compiler's stderr to the file `compiler-stderr`.
fn build_and_kill_one_compiler(
    sandbox: &Sandbox,
    args: &str,
    signal: &str,
    find_victim: fn(&[Seen]) -> Option<u32>,
) -> Outcome {
    let mut has_killed = false;
    let built = run_while_sampling(sandbox, args, |processes| {
        // Before that file exists, any compiler belongs to gpuwheel's compiler check.
        if has_killed || !sandbox.exists("compiler-stderr") {
            return;
        }
        if let Some(pid) = find_victim(processes) {
            signal_compiler(pid, signal);
            has_killed = true;
        }
    });

    built.assert_success();
    assert_eq!(built.json["compiles"]["retried"], 1, "{}", built.stderr);
    assert_eq!(sandbox.read("compiler-stderr"), "");
    built
}

/// `build_and_kill_one_compiler` for the toolkits that are built on clang.
pub(crate) fn build_and_kill_one_clang(sandbox: &Sandbox, args: &str) -> Outcome {
    build_and_kill_one_compiler(sandbox, args, "KILL", find_busy_clang)
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn heavy_files_stay_within_the_memory_budget_and_are_remembered_in_another_checkout() {
    let sandbox = Sandbox::new();
    let build_checkout = |checkout: &str| {
        sandbox.write_ninja_project(
            checkout,
            &[("heavy_a", 500), ("heavy_b", 500), ("light_a", 0), ("light_b", 0)],
        );
        // Fetch the tools first, so that their downloads do not count towards the peak.
        sandbox.succeeds(&format!("setup {checkout} --arch 9.0"));

        let mut peak_bytes = 0;
        let args = format!("{BUILD} {checkout} --memory 850MiB --no-cache --timings={checkout}.html");
        let built = run_while_sampling(&sandbox, &args, |processes| {
            let total_bytes: u64 = processes.iter().map(|process| process.resident_bytes).sum();
            peak_bytes = peak_bytes.max(total_bytes);
        });

        built.assert_success();
        assert!((450 * MIB..=850 * MIB).contains(&peak_bytes), "{peak_bytes}\n{}", built.stderr);
        assert_eq!(built.cuda_targets(), "sm_90");
        built
    };

    build_checkout("first");
    assert_eq!(build_checkout("second").json["compiles"]["retried"], 0);

    // The timings page lists the heaviest file first, and loads nothing from elsewhere.
    let page = sandbox.read("second.html");
    let first_row = page.split("<tr><td>").nth(1).unwrap();
    assert!(first_row.starts_with("heavy_"), "{page}");
    assert_lacks(&page, "http");
    assert_lacks(&page, "<script");
}

#[test]
fn memory_reservation_is_in_tmp_for_other_builds_whatever_tmpdir_says() {
    let sandbox = Sandbox::from_build_script("ls -l /proc/$GPUWHEELS_PID/fd > open-files");
    sandbox.shell(&format!(
        r#"mkdir private
           TMPDIR=$PWD/private sh -c 'GPUWHEELS_PID=$$ exec "$GPUWHEEL" {BUILD_FOR_CPU}'"#
    ));

    let open_files = sandbox.read("open-files");
    let is_shared_reservation =
        |line: &str| line.contains("-> /tmp/gpuwheel-build-") && line.ends_with(".claim");
    assert!(open_files.lines().any(is_shared_reservation), "{open_files}");
}

/// Builds a slow kernel while `signal` ends its first `cicc`, and returns gpuwheel's message about that.
fn message_after_cicc_gets(signal: &str) -> String {
    let sandbox = Sandbox::from_build_script(&format!("{COMPILE_KERNEL} 2> compiler-stderr"));
    sandbox.write("kernel.cu", &workload::kernel("kernel", 450));

    let built = build_and_kill_one_compiler(&sandbox, BUILD, signal, find_busy_cicc);

    assert_eq!(built.cuda_targets(), "sm_90");
    built.messages_with("was killed")
}

#[test]
fn build_retries_a_file_whose_cicc_was_killed() {
    assert_snapshot!(message_after_cicc_gets("KILL"), @"requeued kernel.cu was killed at [SIZE]");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn build_retries_a_file_whose_cicc_was_terminated() {
    assert_snapshot!(message_after_cicc_gets("TERM"), @"requeued kernel.cu was killed at [SIZE]");
}

#[test]
fn file_that_cannot_fit_in_memory_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write_ninja_project(".", &[("giant", 2000), ("light", 0)]);

    let failed = sandbox.fails(&format!("{BUILD} --memory 450MiB"), 4, "out-of-memory");

    assert_snapshot!(failed.error(), @r"
    error giant.cu cannot fit: alone it reached [SIZE] and was not done, the rest of the build holds [SIZE], and --memory allows [SIZE]
    remedy Raise --memory to [SIZE] or more. Otherwise try another toolkit with --accelerator, or split or leave out that file.
    ");
    // The compiler was stopped at 300 to 399 MiB, before the whole build reached its limit.
    assert_contains(&failed.stderr, "alone it reached 3");
    assert!(!sandbox.exists("build/giant.o"));
    assert!(!sandbox.exists("dist"));
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn file_that_always_runs_out_of_memory_is_tried_three_times() {
    let sandbox = Sandbox::from_build_script(&format!("ulimit -v 500000\n{COMPILE_KERNEL}"));
    sandbox.write("kernel.cu", &workload::kernel("kernel", 2000));

    assert_snapshot!(sandbox.fails(BUILD, 4, "out-of-memory").error(), @r"
    error kernel.cu ran out of memory in each of 3 tries, the last alone and at [SIZE]
    remedy Look for a limit that gpuwheel cannot see, such as `ulimit -v` or a job scheduler's. Otherwise try another toolkit with --accelerator, or split or leave out that file.
    ");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn compiler_crash_is_reported_and_not_retried() {
    let sandbox = Sandbox::from_build_script(COMPILE_KERNEL);
    sandbox.write("kernel.cu", &workload::kernel("kernel", 2000));

    let failed = run_while_sampling(&sandbox, BUILD, |processes| {
        if let Some(pid) = find_busy_cicc(processes) {
            signal_compiler(pid, "SEGV");
        }
    });

    failed.assert_failure(1, "compiler-crash");
    assert_eq!(failed.json["compiles"]["retried"], 0);
}

#[test]
fn no_launcher_or_compiler_outlives_a_killed_gpuwheel() {
    // Each launcher is in a session of its own, so only its lost connection tells it that gpuwheel is gone.
    let sandbox =
        Sandbox::from_build_script("for n in 1 2 3; do setsid nvcc -c kernel.cu -o $n.o & done; wait");
    sandbox.write("kernel.cu", &workload::kernel("kernel", 2000));
    let build = sandbox.start(&format!("{BUILD} --jobs 1"));
    let mut observer = Observer::of(build.pids()[0]).unwrap();
    let mut processes = Vec::new();
    wait_until(|| {
        processes = observer.look();
        find_busy_cicc(&processes).is_some()
    });

    send_signal(&build, "KILL");

    assert_eq!(count_named(&processes, "nvcc"), 3);
    wait_until(|| !processes.iter().any(|process| is_alive(process.pid)));
    assert_eq!(sandbox.shell("find . -name '*.o'"), "", "a compile ran to its end");
}

#[test]
fn deadline_stops_the_build_and_the_same_command_resumes_it() {
    let sandbox = Sandbox::from_build_script(
        "gcc -c first.c
         touch first-is-compiled
         test -e may-finish || sleep 600
         gcc -c second.c",
    );
    sandbox.write("first.c", "int first;");
    sandbox.write("second.c", "int second;");
    sandbox.succeeds("setup --accelerator cpu");

    // Double the deadline until it is long enough for the first file, however slow the machine is.
    let mut deadline_seconds = 3;
    let stopped = loop {
        let stopped =
            sandbox.fails(&format!("{BUILD_FOR_CPU} --deadline {deadline_seconds}s"), 75, "deadline");
        if sandbox.exists("first-is-compiled") {
            break stopped;
        }
        deadline_seconds *= 2;
        assert!(deadline_seconds < 400, "the first file was never compiled");
    };
    assert_snapshot!(stopped.error(), @r"
    error stopped at the deadline with 1 compile done, 0 of them from the cache
    remedy Run the same command to resume.
    ");
    assert!(!sandbox.exists("dist"));

    sandbox.shell("rm first.o; touch may-finish");
    let resumed = sandbox.succeeds(&format!("{BUILD_FOR_CPU} --deadline 1h"));
    assert_eq!(resumed.compiles(), Compiles { total: 2, cached: 1 });
}

#[test]
fn compile_error_cancels_the_files_that_are_still_waiting() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..12).map(|number| format!("file{number}")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), 0)).collect();
    sandbox.write_ninja_project(".", &files);
    for name in &names {
        sandbox.write(&format!("{name}.cu"), "int value = misspelt;\n");
    }

    let failed = sandbox.fails(&format!("{BUILD} --jobs 1"), 1, "build-failed");

    // This is nvcc's message, for whichever file came first.
    assert_contains(&failed.stderr, "\"misspelt\" is undefined");
    let log = failed.log();
    assert!(log.matches("not compiled, because").count() >= 6, "{log}");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn project_that_bypasses_the_launcher_gets_the_static_job_count_from_then_on() {
    let compile_without_launcher = COMPILE_KERNEL.replace("nvcc", "$CUDA_HOME/bin/nvcc-real -arch=sm_90");
    let sandbox =
        Sandbox::from_build_script(&format!("echo $MAX_JOBS >> job-counts\n{compile_without_launcher}"));
    sandbox.write("kernel.cu", &workload::kernel("kernel", 350));
    let args = format!("{BUILD} --memory 3GiB");

    // The rest of the message names whichever of nvcc's programs gpuwheel happened to see first.
    let restarted = sandbox.succeeds(&args);
    assert_contains(&restarted.stderr, "outside the launcher, so it gets the safe static job count");
    sandbox.succeeds(&args);

    // The first build is restarted with the static count, and the second starts with it.
    let job_counts: Vec<usize> =
        sandbox.read("job-counts").lines().map(|line| line.parse().unwrap()).collect();
    assert!(job_counts[0] >= 25, "{job_counts:?}");
    assert_eq!(job_counts[1..], [1, 1]);
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn serial_project_gets_a_note_and_compiles_its_targets_in_parallel_at_low_priority() {
    let script = format!("for n in 1 2; do g++ -c one.cpp -o $n.o; done\n{COMPILE_KERNEL}");
    let sandbox = Sandbox::from_build_script(&script).with_env("NVCC_APPEND_FLAGS", "--threads 1");
    sandbox.write("one.cpp", "int one = 1;");
    sandbox.write("kernel.cu", &workload::kernel("kernel", 300));

    let mut most_ciccs_at_once = 0;
    let mut cicc_niceness = None;
    let args = "build-wheel --arch '8.0;9.0' --no-cache --job-memory 400MiB";
    let built = run_while_sampling(&sandbox, args, |processes| {
        most_ciccs_at_once = most_ciccs_at_once.max(count_named(processes, "cicc"));
        if let Some(niceness) = find_busy_cicc(processes).and_then(niceness_of) {
            cicc_niceness = Some(niceness);
        }
    });

    built.assert_success();
    assert_snapshot!(
        built.messages_with("one file at a time"),
        @"serial the project compiled one file at a time, so only nvcc's --threads could use more CPUs"
    );
    assert_eq!(most_ciccs_at_once, thread::available_parallelism().unwrap().get().min(2));
    assert!(cicc_niceness.unwrap() >= 10);
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn compile_history_moves_to_another_cache_and_a_damaged_one_causes_a_warning() {
    let sandbox = Sandbox::from_build_script("g++ -c one.cpp");
    sandbox.write("one.cpp", "int one = 1;");
    sandbox.succeeds(BUILD_FOR_CPU);
    sandbox.succeeds("cache export-history exported.json");
    let exported = sandbox.read("exported.json");
    assert_contains(&exported, "one.cpp");

    let in_other_cache = "--cache-dir .other";
    sandbox.write("saved-on-windows.json", &format!("\u{feff}{}", exported.replace('\n', "\r\n")));
    sandbox.succeeds(&format!("cache import-history saved-on-windows.json {in_other_cache}"));
    sandbox.succeeds(&format!("cache export-history exported-again.json {in_other_cache}"));
    assert_eq!(sandbox.read("exported-again.json"), exported);

    sandbox.write("newer.json", r#"{"schema": 2}"#);
    let too_new =
        sandbox.fails(&format!("cache import-history newer.json {in_other_cache}"), 2, "bad-config");
    assert_snapshot!(too_new.error(), @r"
    error newer.json has schema 2, which this version does not read
    remedy Upgrade gpuwheel.
    ");
    sandbox.fails(&format!("cache import-history one.cpp {in_other_cache}"), 2, "bad-input");

    // The first build warns about a damaged history, and replaces it.
    sandbox.shell("for file in .other/history/*.json; do echo '{' > $file; done");
    let build = format!("{BUILD_FOR_CPU} --no-cache {in_other_cache}");
    assert_snapshot!(
        sandbox.succeeds(&build).messages_with("history is not used"),
        @"warning the compile history is not used: [TMP]/.other/history/demo-[HASH].json is not a compile history: EOF while parsing an object at line 2 column 0"
    );
    assert_lacks(&sandbox.succeeds(&build).stderr, "history is not used");
}
