use gpuwheel_model::{ArchList, Target, text};

use super::*;
use crate::launcher::tests::host_config;

fn rewritten(name: &str, archs: &str, line: &str, rewrite: Rewrite, os: Os) -> (String, Compile) {
    let targets = archs.parse::<ArchList>().unwrap().targets;
    let supported = ["gfx906", "gfx908", "gfx90a", "gfx1030", "gfx1100", "gfx11-generic"]
        .map(|it| it.parse().unwrap())
        .into();
    let offload = match targets[0] {
        Target::Rocm(_) => {
            Offload::Hip { requests: targets.iter().filter_map(|it| it.rocm()).collect(), supported }
        }
        _ => Offload::Sycl { requests: targets.iter().filter_map(|it| it.xpu()).collect() },
    };
    let clang =
        ClangLaunch { root: "/sdk".into(), compilers: [].into(), root_variables: Vec::new(), offload };
    let config = host_config(os, rewrite);
    let Rewritten { args, compile } = super::rewrite(name, shlex::split(line).unwrap(), &config, &clang);
    let shown = args.iter().map(|word| if word.contains(' ') { format!("'{word}'") } else { word.clone() });
    (text::join(shown, " "), compile.unwrap_or_default())
}

fn narrowed(name: &str, archs: &str, line: &str) -> String {
    rewritten(name, archs, line, Rewrite::Narrow, Os::Linux).0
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
        let line =
            |list: &str| text::join(list.split_whitespace().map(|it| format!(" --offload-arch={it}")), "");
        let given = format!("-c a.hip{}", line(listed));
        assert_eq!(
            narrowed("hipcc", archs, &given),
            format!("-c a.hip{}", line(kept)),
            "{archs} of {listed}"
        );
    }
}

#[test]
fn a_hip_file_for_other_gpus_keeps_one_target() {
    let line = "-x hip -c a.cu --amdgpu-target=gfx942 --offload-arch=gfx90a,gfx908 -parallel-jobs=8";
    let (args, compile) = rewritten("clang++", "gfx1030", line, Rewrite::Narrow, Os::Linux);
    assert_eq!(args, "-x hip -c a.cu --offload-arch=gfx90a");
    assert_eq!(compile.changes[0], "dropped gfx908 gfx942");
    assert_eq!(
        rewritten("clang++", "gfx1030", line, Rewrite::ReplaceArchs, Os::Linux).0,
        "-x hip -c a.cu --offload-arch=gfx1030"
    );
    assert_eq!(rewritten("clang++", "gfx1030", line, Rewrite::Off, Os::Linux).0, line);
}

#[test]
fn what_is_not_understood_or_not_for_a_device_goes_through() {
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
fn sycl_makes_the_images_that_were_asked_for() {
    let torchs = "-fsycl -fsycl-link a.o -fsycl-targets=spir64_gen,spir64 -Xs '-device pvc,bmg,dg2'";
    for (archs, given, expected) in [
        ("pvc;bmg", "-fsycl -c a.cpp", "-fsycl -c a.cpp -fsycl-targets=spir64_gen"),
        (
            "pvc;spir64",
            "-fsycl a.o",
            "-fsycl a.o -fsycl-targets=spir64_gen,spir64 -Xsycl-target-backend=spir64_gen '-device pvc'",
        ),
        (
            "bmg",
            torchs,
            "-fsycl -fsycl-link a.o -fsycl-targets=spir64_gen,spir64 -Xsycl-target-backend=spir64_gen '-device bmg'",
        ),
        ("spir64", torchs, "-fsycl -fsycl-link a.o -fsycl-targets=spir64"),
        (
            "dg2",
            "-fsycl a.o -fsycl-targets=spir64_gen-unknown-unknown,nvptx64-nvidia-cuda -Xsycl-target-backend=spir64_gen '-device pvc -options -g' \
             -Xsycl-target-backend=nvptx64-nvidia-cuda --offload-arch=sm_80",
            "-fsycl a.o -Xsycl-target-backend=spir64_gen '-options -g' -fsycl-targets=spir64_gen -Xsycl-target-backend=spir64_gen '-device dg2'",
        ),
    ] {
        assert_eq!(narrowed("icpx", archs, given), expected);
    }
    assert_eq!(rewritten("icpx", "bmg", torchs, Rewrite::Narrow, Os::Linux).1.changes, ["dropped dg2 pvc"]);
}

#[test]
fn a_targets_options_reach_only_the_tools_that_take_them() {
    let tuned = "-fsycl a.o -Xs -ze-opt-large-register-file -Xsycl-target-frontend -O1";
    let for_ocloc = "-Xsycl-target-backend=spir64_gen -options \"-ze-opt-large-register-file\"";
    let words = |archs, line| shlex::split(&narrowed("icpx", archs, line)).unwrap().join(" ");
    assert_eq!(
        words("pvc", tuned),
        format!(
            "-fsycl a.o -Xsycl-target-frontend=spir64_gen -O1 {for_ocloc} \
             -fsycl-targets=spir64_gen -Xsycl-target-backend=spir64_gen -device pvc"
        )
    );
    let both = words("pvc;spir64", tuned);
    assert!(
        both.contains(for_ocloc) && both.contains("backend=spir64 -ze-opt-large-register-file"),
        "{both}"
    );
    let ahead = "-fsycl a.o -fsycl-targets=spir64_gen -Xs '-device pvc -revision_id 3'";
    assert_eq!(words("spir64", ahead), "-fsycl a.o -fsycl-targets=spir64");
    assert!(words("pvc;spir64", ahead).contains("backend=spir64_gen -revision_id 3"));
}

#[test]
fn on_windows_icx_is_read_as_cl() {
    let (args, compile) = rewritten("icx", "bmg", "-fsycl /c a.cpp /Foa.obj", Rewrite::Narrow, Os::Windows);
    assert_eq!(
        (args.as_str(), compile.output),
        ("-fsycl /c a.cpp /Foa.obj -fsycl-targets=spir64_gen", Some("a.obj".into()))
    );
    let (args, _) = rewritten(
        "icx",
        "spir64",
        "-fsycl a.obj -fsycl-targets=intel_gpu_pvc /link /dll",
        Rewrite::Narrow,
        Os::Windows,
    );
    assert_eq!(args, "-fsycl a.obj -fsycl-targets=spir64 /link /dll");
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
