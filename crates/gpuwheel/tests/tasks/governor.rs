//! Real compilers that need too much, are killed, crash, or run out of time.

use std::{cell::RefCell, thread, time::Duration};

use gpuwheel_devkit::{
    processes::{Observer, Seen},
    workload,
};
use gpuwheel_model::size::MIB;

use crate::support::{NVCC, Outcome, Sandbox, eventually, is_alive, signal};

const BUILD: &str = "build-wheel --arch 9.0";

/// Runs a build, and shows `visit` its processes again and again.
fn observed(sandbox: &Sandbox, args: &str, mut visit: impl FnMut(&[Seen])) -> Outcome {
    let build = sandbox.command(args).start().unwrap();
    let mut observer = Observer::of(build.pids()[0]).unwrap();
    while build.try_wait().unwrap().is_none() {
        visit(&observer.look());
        thread::sleep(Duration::from_millis(20));
    }
    Outcome::of(build.wait().unwrap())
}

/// A `cicc` that is well under way, and far from done.
fn busy_cicc(processes: &[Seen]) -> Option<u32> {
    processes.iter().find(|it| it.name == "cicc" && it.resident_bytes > 150 * MIB).map(|it| it.pid)
}

fn kill(pid: u32, name: &str) {
    duct::cmd!("sh", "-c", format!("kill -s {name} {pid}")).stderr_null().unchecked().run().unwrap();
}

/// Kills the first clang that is well under way, and expects the build to try that file again.
pub(crate) fn survives_clang_being_killed(sandbox: &Sandbox, args: &str, file: &str) {
    // The rehearsal's compiler is not to be the victim.
    let is_building = || sandbox.dir.join("complaints").exists();
    let mut victim = None;
    let built = observed(sandbox, args, |all| {
        let busy = all
            .iter()
            .find(|it| it.name.starts_with("clang") && it.resident_bytes > 120 * MIB && is_building());
        victim = victim.or_else(|| busy.map(|it| it.pid).inspect(|pid| kill(*pid, "KILL")));
    });
    assert_eq!((built.code, &built.json["compiles"]["retried"]), (0, &1.into()), "{}", built.stderr);
    assert!(built.stderr.contains(&format!("{file} was killed")), "{}", built.stderr);
    assert_eq!(sandbox.read("complaints"), "");
}

#[test]
fn heavy_files_stay_within_the_budget_and_are_known_in_the_next_checkout() {
    let sandbox = Sandbox::new();
    let files = [("heavy_a", 500), ("heavy_b", 500), ("light_a", 0), ("light_b", 0)];
    let build = |checkout: &str| {
        sandbox.workload(checkout, &files);
        sandbox.provision(checkout);
        let mut peak = 0;
        let args = format!("{BUILD} {checkout} --memory 850MiB --no-cache --timings={checkout}.html");
        let built = observed(&sandbox, &args, |all| {
            peak = all.iter().map(|it| it.resident_bytes).sum::<u64>().max(peak)
        });
        assert!(built.code == 0 && (450 * MIB..=850 * MIB).contains(&peak), "{peak}\n{}", built.stderr);
        assert_eq!(built.targets(), "sm_90");
        built.json["compiles"]["retried"].clone()
    };
    build("first");
    assert_eq!(build("second"), 0);
    let page = sandbox.read("second.html");
    let heaviest = page.split("<tr><td>").nth(1).unwrap();
    assert!(heaviest.starts_with("heavy_") && !page.contains("http") && !page.contains("<script"), "{page}");
}

#[test]
fn a_builds_claim_on_memory_is_where_others_look_whatever_its_temporary_folder() {
    let sandbox = Sandbox::scripted("ls -l /proc/$OWNER/fd > seen");
    sandbox
        .sh("mkdir own && TMPDIR=$PWD/own sh -c 'OWNER=$$ exec \"$GPUWHEEL\" build-wheel --accelerator cpu'");
    let seen = sandbox.read("seen");
    let claims: Vec<_> = seen.lines().filter(|it| it.ends_with(".claim")).collect();
    assert!(claims.iter().any(|it| it.contains("-> /tmp/gpuwheel-build-")), "{seen}");
}

#[test]
fn a_build_survives_cicc_being_killed() {
    for name in ["KILL", "TERM"] {
        let sandbox = Sandbox::scripted(&format!("{NVCC} 2> complaints"));
        sandbox.write("kernel.cu", &workload::kernel("kernel", 450));
        let mut victim = None;
        let built = observed(&sandbox, BUILD, |all| {
            victim = victim.or_else(|| busy_cicc(all).inspect(|pid| kill(*pid, name)));
        });
        assert_eq!((built.code, &built.json["compiles"]["retried"]), (0, &1.into()), "{}", built.stderr);
        assert!(built.targets() == "sm_90" && built.stderr.contains("kernel.cu was killed"));
        assert_eq!(sandbox.read("complaints"), "");
    }
}

#[test]
fn a_file_that_cannot_fit_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.workload(".", &[("giant", 2000), ("light", 0)]);
    let told = sandbox.fails(&format!("{BUILD} --memory 450MiB"), 4, "out-of-memory");
    assert!(
        told.contains("giant.cu cannot fit: alone it reached 3") && told.contains("Raise --memory to"),
        "{told}"
    );
    assert!(!sandbox.dir.join("build/giant.o").exists() && !sandbox.dir.join("dist").exists());
}

#[test]
fn a_file_that_runs_out_of_memory_every_time_gets_three_tries() {
    let sandbox = Sandbox::scripted(&format!("ulimit -v 500000\n{NVCC}"));
    sandbox.write("kernel.cu", &workload::kernel("kernel", 2000));
    let told = sandbox.fails(BUILD, 4, "out-of-memory");
    assert!(told.contains("kernel.cu ran out of memory in each of 3 tries"), "{told}");
}

#[test]
fn a_crash_is_reported_as_one_and_not_retried() {
    let sandbox = Sandbox::scripted(NVCC);
    sandbox.write("kernel.cu", &workload::kernel("kernel", 2000));
    let failed =
        observed(&sandbox, BUILD, |all| busy_cicc(all).into_iter().for_each(|pid| kill(pid, "SEGV")));
    assert_eq!(
        (failed.code, failed.json["error"]["cause"].as_str()),
        (1, Some("compiler-crash")),
        "{}",
        failed.stderr
    );
    assert_eq!(failed.json["compiles"]["retried"], 0);
}

#[test]
fn no_launcher_or_compiler_outlives_a_killed_gpuwheel() {
    // In a session of their own, nothing but the lost connection tells the launchers.
    let sandbox = Sandbox::scripted("for n in 1 2 3; do setsid nvcc -c kernel.cu -o $n.o & done; wait");
    sandbox.write("kernel.cu", &workload::kernel("kernel", 2000));
    let build = sandbox.command(&format!("{BUILD} --jobs 1")).start().unwrap();
    let (observer, all) = (RefCell::new(Observer::of(build.pids()[0]).unwrap()), RefCell::new(Vec::new()));
    eventually(|| {
        all.replace(observer.borrow_mut().look());
        busy_cicc(&all.borrow()).is_some()
    });
    signal(&build, "KILL");
    assert_eq!(all.borrow().iter().filter(|it| it.name == "nvcc").count(), 3);
    eventually(|| !all.borrow().iter().any(|it| is_alive(&it.pid.to_string())));
    assert_eq!(sandbox.sh("echo *.o"), "*.o");
}

#[test]
fn a_deadline_stops_the_build_and_the_same_command_resumes_it() {
    let script = format!("nvcc -c first.cu\ntouch reached\ntest -e may-finish || sleep 600\n{NVCC}");
    let sandbox = Sandbox::scripted(&script);
    sandbox.write("first.cu", &workload::kernel("first", 0));
    sandbox.provision(".");
    // However slow the machine, some deadline is long enough for the first file.
    let stopped = (3..9)
        .map(|power| sandbox.run(&format!("{BUILD} --deadline {}s", 1 << power)))
        .inspect(|it| {
            assert_eq!((it.code, it.json["error"]["cause"].as_str()), (75, Some("deadline")), "{}", it.stderr)
        })
        .find(|_| sandbox.dir.join("reached").exists());
    assert!(stopped.unwrap().stderr.contains("with 1 compile done") && !sandbox.dir.join("dist").exists());
    sandbox.sh("rm first.o; touch may-finish");
    assert_eq!(sandbox.ok(&format!("{BUILD} --deadline 1h")).counts(), (2, 1));
}

#[test]
fn an_error_does_not_wait_for_all_that_ninja_has_offered() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..12).map(|number| format!("file{number}")).collect();
    sandbox.workload(".", &names.iter().map(|name| (name.as_str(), 0)).collect::<Vec<_>>());
    names.iter().for_each(|name| sandbox.write(&format!("{name}.cu"), "int value = misspelt;\n"));
    let failed = sandbox.run(&format!("{BUILD} --jobs 1"));
    assert!(failed.code == 1 && failed.stderr.contains("\"misspelt\" is undefined"), "{}", failed.stderr);
    let log = fs_err::read_to_string(failed.json["log"].as_str().unwrap()).unwrap();
    assert!(log.matches("not compiled, because").count() >= 6, "{log}");
}

#[test]
fn a_project_that_goes_around_the_launcher_gets_the_static_count_from_then_on() {
    let script =
        format!("echo $MAX_JOBS >> counts\n{}", NVCC.replace("nvcc", "$CUDA_HOME/bin/nvcc-real -arch=sm_90"));
    let sandbox = Sandbox::scripted(&script);
    sandbox.write("kernel.cu", &workload::kernel("kernel", 350));
    let args = format!("{BUILD} --memory 3GiB");
    assert!(sandbox.ok(&args).stderr.contains("outside the launcher, so it gets the safe static job count"));
    sandbox.ok(&args);
    let counts: Vec<usize> = sandbox.read("counts").lines().map(|line| line.parse().unwrap()).collect();
    assert!(counts[0] >= 25 && counts[1..] == [1, 1], "{counts:?}");
}

#[test]
fn a_serial_project_is_named_and_its_targets_share_the_cpus_at_low_priority() {
    let sandbox = Sandbox::scripted(&format!("for n in 1 2; do g++ -c one.cpp -o $n.o; done\n{NVCC}"))
        .with("NVCC_APPEND_FLAGS", "--threads 1");
    sandbox.write("one.cpp", "int one = 1;");
    sandbox.write("kernel.cu", &workload::kernel("kernel", 300));
    let (mut most, mut niceness) = (0, None);
    let built = observed(&sandbox, "build-wheel --arch '8.0;9.0' --no-cache --job-memory 400MiB", |all| {
        most = all.iter().filter(|it| it.name == "cicc").count().max(most);
        let stat = busy_cicc(all).and_then(|pid| std::fs::read_to_string(format!("/proc/{pid}/stat")).ok());
        niceness = stat.and_then(|stat| stat.split(' ').nth(18)?.parse::<i32>().ok()).or(niceness);
    });
    assert!(built.stderr.contains("compiled one file at a time"), "{}", built.stderr);
    assert_eq!(most, thread::available_parallelism().unwrap().get().min(2));
    assert!(niceness.unwrap() >= 10);
}

#[test]
fn history_goes_to_another_cache_and_a_damaged_one_costs_a_warning() {
    let sandbox = Sandbox::scripted("g++ -c one.cpp");
    sandbox.write("one.cpp", "int one = 1;");
    sandbox.ok("build-wheel --accelerator cpu");
    sandbox.ok("cache export-history exported.json");
    sandbox.write("saved.json", &format!("\u{feff}{}", sandbox.read("exported.json").replace('\n', "\r\n")));
    let cold = "--cache-dir .cold";
    sandbox.ok(&format!("cache import-history saved.json {cold}"));
    sandbox.ok(&format!("cache export-history again.json {cold}"));
    assert!(
        sandbox.read("again.json") == sandbox.read("exported.json")
            && sandbox.read("again.json").contains("one.cpp")
    );

    sandbox.write("newer.json", r#"{"schema": 2}"#);
    assert!(
        sandbox
            .fails(&format!("cache import-history newer.json {cold}"), 2, "bad-config")
            .contains("Upgrade")
    );
    sandbox.fails(&format!("cache import-history one.cpp {cold}"), 2, "bad-input");
    sandbox.sh("for file in .cold/history/*.json; do echo '{' > $file; done");
    let build = format!("build-wheel --accelerator cpu --no-cache {cold}");
    assert!(sandbox.ok(&build).stderr.contains("history is not used"));
    assert!(!sandbox.ok(&build).stderr.contains("history is not used"));
}
