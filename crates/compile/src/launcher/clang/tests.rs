//! Tests of how commands for hipcc and icpx are rewritten.

use gpuwheel_model::{ArchList, Target, text};

use super::*;
use crate::launcher::tests::host_config;

/// A rewritten command, with its arguments joined into one line.
struct RewrittenLine {
    line: String,
    job: CompileJob,
}

/// Returns a ROCm or oneAPI toolkit for which the user has requested `archs`.
fn toolkit_for(archs: &str) -> ClangLauncherConfig {
    const SUPPORTED_PROCESSORS: [&str; 6] =
        ["gfx906", "gfx908", "gfx90a", "gfx1030", "gfx1100", "gfx11-generic"];

    let targets = archs.parse::<ArchList>().unwrap().targets;
    let offload = match targets[0] {
        Target::Rocm(_) => Offload::Hip {
            requests: targets.iter().filter_map(|target| target.rocm()).collect(),
            supported: SUPPORTED_PROCESSORS.iter().map(|name| name.parse().unwrap()).collect(),
        },
        _ => Offload::Sycl { requests: targets.iter().filter_map(|target| target.xpu()).collect() },
    };
    ClangLauncherConfig { root: "/sdk".into(), compilers: [].into(), root_variables: Vec::new(), offload }
}

/// Rewrites `line`. In both the line and the result, a word with spaces is in single quotes.
fn rewrite_line(compiler_name: &str, archs: &str, line: &str, mode: RewriteMode, os: Os) -> RewrittenLine {
    let args = shlex::split(line).unwrap();
    let rewritten = rewrite(compiler_name, args, &host_config(os, mode), &toolkit_for(archs));

    let quote = |word: String| if word.contains(' ') { format!("'{word}'") } else { word };
    RewrittenLine {
        line: text::join(rewritten.args.into_iter().map(quote), " "),
        job: rewritten.job.unwrap_or_default(),
    }
}

/// Rewrites `line` in the default mode on Linux.
fn narrowed(compiler_name: &str, archs: &str, line: &str) -> String {
    rewrite_line(compiler_name, archs, line, RewriteMode::Narrow, Os::Linux).line
}

/// Returns a HIP compile with one `--offload-arch` for each space-separated item of `targets`.
fn hip_command(targets: &str) -> String {
    let mut command = "-c a.hip".to_owned();
    for target in targets.split_whitespace() {
        command += &format!(" --offload-arch={target}");
    }
    command
}

#[test]
fn hip_keeps_the_projects_best_match_for_each_gpu() {
    for (archs, listed, kept) in [
        ("gfx90a", "gfx906,gfx908 gfx90a gfx942", "gfx90a"),
        ("gfx90a", "gfx90a:xnack+ gfx90a:xnack- gfx908", "gfx90a:xnack- gfx90a:xnack+"),
        ("gfx90a:xnack-", "gfx90a:xnack+ gfx90a:xnack-", "gfx90a:xnack-"),
        ("gfx1100;gfx1030", "gfx11-generic gfx1100 gfx1030 gfx908", "gfx1030 gfx1100"),
        ("gfx1101", "gfx11-generic gfx1100", "gfx11-generic"),
        ("gfx908;gfx1030", "native", "gfx908 gfx1030"),
        ("gfx908", "gfx942", "gfx908"),
        ("gfx908", "", "gfx908"),
    ] {
        assert_eq!(narrowed("hipcc", archs, &hip_command(listed)), hip_command(kept), "{archs} of {listed}");
    }
}

#[test]
fn a_hip_file_for_other_gpus_keeps_one_target() {
    let line = "-x hip -c a.cu --amdgpu-target=gfx942 --offload-arch=gfx90a,gfx908 -parallel-jobs=8";
    let rewrite_in_mode = |mode| rewrite_line("clang++", "gfx1030", line, mode, Os::Linux);

    let narrowed = rewrite_in_mode(RewriteMode::Narrow);
    assert_eq!(narrowed.line, "-x hip -c a.cu --offload-arch=gfx90a");
    assert_eq!(narrowed.job.changes[0], "dropped gfx908 gfx942");
    assert_eq!(rewrite_in_mode(RewriteMode::ReplaceArchs).line, "-x hip -c a.cu --offload-arch=gfx1030");
    assert_eq!(rewrite_in_mode(RewriteMode::Off).line, line);
}

#[test]
fn unknown_and_host_only_commands_pass_through_unchanged() {
    for (name, archs, line) in [
        ("clang++", "gfx908", "-c a.cpp"),
        ("hipcc", "gfx908", "--version"),
        ("hipcc", "gfx908", "--genco a.hip --offload-arch=gfx90a -o gfx90a.co"),
        ("hipcc", "gfx908", "-c a.hip --offload-arch=fiji --offload-arch=gfx90a"),
        ("icpx", "pvc", "-c a.cpp"),
        ("icpx", "spir64", "-fsycl -c a.cpp"),
        ("icpx", "spir64", "-fsycl -shared a.o -fsycl-targets=spir64 -Xs -ze-opt-large-register-file"),
    ] {
        assert_eq!(narrowed(name, archs, line), line);
    }
}

#[test]
fn sycl_commands_produce_the_requested_images() {
    let torch_link = "-fsycl -fsycl-link a.o -fsycl-targets=spir64_gen,spir64 -Xs '-device pvc,bmg,dg2'";
    for (archs, given, expected) in [
        ("pvc;bmg", "-fsycl -c a.cpp", "-fsycl -c a.cpp -fsycl-targets=spir64_gen"),
        (
            "pvc;spir64",
            "-fsycl a.o",
            "-fsycl a.o -fsycl-targets=spir64_gen,spir64 -Xsycl-target-backend=spir64_gen '-device pvc'",
        ),
        (
            "bmg",
            torch_link,
            "-fsycl -fsycl-link a.o -fsycl-targets=spir64_gen,spir64 -Xsycl-target-backend=spir64_gen '-device bmg'",
        ),
        ("spir64", torch_link, "-fsycl -fsycl-link a.o -fsycl-targets=spir64"),
        (
            "dg2",
            "-fsycl a.o -fsycl-targets=spir64_gen-unknown-unknown,nvptx64-nvidia-cuda -Xsycl-target-backend=spir64_gen '-device pvc -options -g' \
             -Xsycl-target-backend=nvptx64-nvidia-cuda --offload-arch=sm_80",
            "-fsycl a.o -Xsycl-target-backend=spir64_gen '-options -g' -fsycl-targets=spir64_gen -Xsycl-target-backend=spir64_gen '-device dg2'",
        ),
    ] {
        assert_eq!(narrowed("icpx", archs, given), expected);
    }

    let rewritten = rewrite_line("icpx", "bmg", torch_link, RewriteMode::Narrow, Os::Linux);
    assert_eq!(rewritten.job.changes, ["dropped dg2 pvc"]);
}

#[test]
fn sycl_tool_options_reach_only_the_targets_that_accept_them() {
    let jit_command = "-fsycl a.o -Xs -ze-opt-large-register-file -Xsycl-target-frontend -O1";
    let for_ocloc = "-Xsycl-target-backend=spir64_gen -options \"-ze-opt-large-register-file\"";
    let narrowed_unquoted = |archs, line| shlex::split(&narrowed("icpx", archs, line)).unwrap().join(" ");
    assert_eq!(
        narrowed_unquoted("pvc", jit_command),
        format!(
            "-fsycl a.o -Xsycl-target-frontend=spir64_gen -O1 {for_ocloc} \
             -fsycl-targets=spir64_gen -Xsycl-target-backend=spir64_gen -device pvc"
        )
    );

    let both = narrowed_unquoted("pvc;spir64", jit_command);
    assert!(
        both.contains(for_ocloc) && both.contains("backend=spir64 -ze-opt-large-register-file"),
        "{both}"
    );

    let aot_command = "-fsycl a.o -fsycl-targets=spir64_gen -Xs '-device pvc -revision_id 3'";
    assert_eq!(narrowed_unquoted("spir64", aot_command), "-fsycl a.o -fsycl-targets=spir64");
    assert!(narrowed_unquoted("pvc;spir64", aot_command).contains("backend=spir64_gen -revision_id 3"));
}

#[test]
fn on_windows_icx_takes_msvc_options() {
    let compile = rewrite_line("icx", "bmg", "-fsycl /c a.cpp /Foa.obj", RewriteMode::Narrow, Os::Windows);
    assert_eq!(compile.line, "-fsycl /c a.cpp /Foa.obj -fsycl-targets=spir64_gen");
    assert_eq!(compile.job.output, Some("a.obj".into()));

    let link_line = "-fsycl a.obj -fsycl-targets=intel_gpu_pvc /link /dll";
    let link = rewrite_line("icx", "spir64", link_line, RewriteMode::Narrow, Os::Windows);
    assert_eq!(link.line, "-fsycl a.obj -fsycl-targets=spir64 /link /dll");
}

#[test]
fn a_second_rewrite_changes_nothing() {
    let words = [
        "-c",
        "a.cpp",
        "b.o",
        "-fsycl",
        "-Xs",
        "'-device pvc'",
        "-fsycl-targets=spir64_gen",
        "-fsycl-targets=spir64,é",
        "-x",
        "hip",
        "--offload-arch=gfx90a",
        "--offload-arch=gfx908,native",
        "--offload-arch=",
        "-parallel-jobs=4",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3000 {
        let line =
            text::join((0..random.usize(1..7)).map(|_| random.choice(words).unwrap()), " ") + " -g a.o";
        let (name, archs) =
            random.choice([("hipcc", "gfx908;gfx1030"), ("icpx", "spir64"), ("icpx", "pvc;spir64")]).unwrap();
        let once = narrowed(name, archs, &line);
        assert_eq!(narrowed(name, archs, &once), once, "{line}");
    }
}
