mod windows;

use std::collections::BTreeSet;

use gpuwheel_model::{
    ArchList, Os,
    cuda::{ArchRequest, Code, Sm, Suffix},
    launcher::{CudaLaunch, Program, Rewrite},
    text,
};

use super::{command_line::CommandLine, targets::Target, *};

const CUDA_13: [u16; 11] = [75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121];

/// Host compilers alone, with nothing to add to a command.
pub(super) fn host_config(os: Os, rewrite: Rewrite) -> LauncherConfig {
    let program = |path: &str| Program { path: path.into(), args: Vec::new() };
    LauncherConfig {
        os,
        cc: program("/usr/bin/gcc-12"),
        cxx: program("/usr/bin/g++-12"),
        cuda: None,
        clang: None,
        rewrite,
        torch_standard: None,
        compile_args: Vec::new(),
        link_args: Vec::new(),
        compiler_caches: [].into(),
    }
}

fn config(archs: &str, rewrite: Rewrite) -> LauncherConfig {
    let requests =
        archs.parse::<ArchList>().unwrap().targets.into_iter().filter_map(|it| it.cuda()).collect();
    LauncherConfig {
        cuda: Some(CudaLaunch {
            nvcc: "/cuda/bin/nvcc".into(),
            requests,
            requests_are_defaults: false,
            supported: CUDA_13.into(),
            needs_standard_preprocessor: true,
        }),
        torch_standard: Some(20),
        compile_args: vec!["-isystem/view/include".into()],
        link_args: vec!["-L/view/lib64".into()],
        ..host_config(Os::Linux, rewrite)
    }
}

pub(super) fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

fn nvcc_with(config: &LauncherConfig, line: &str) -> Rewritten {
    nvcc::rewrite(words(line), config, config.cuda.as_ref().unwrap(), "/view/bin".into(), &[])
}

fn gencodes(codes: &str) -> String {
    let flag = |code: &str| format!("-gencode arch=compute_{},code={code}", code.split('_').nth(1).unwrap());
    text::join(codes.split(' ').map(flag), " ")
}

/// The targets that remain of `flags` for `--arch archs`.
fn narrowed(flags: &str, archs: &str) -> String {
    let rewritten = nvcc_with(&config(archs, Rewrite::Narrow), &format!("-c a.cu {flags}"));
    text::join(targets::read(&CommandLine::parse(rewritten.args)).unwrap().iter().map(|it| it.code), " ")
}

#[test]
fn keeps_the_projects_best_match_for_each_gpu() {
    let listed = gencodes("sm_75 sm_80 sm_87 sm_90 sm_90a sm_100f sm_120 compute_120");
    for (archs, expected) in [
        ("9.0", "sm_90a"),
        ("9.0;9.0a", "sm_90 sm_90a"),
        ("8.6", "sm_80"),
        ("8.9", "sm_80"),
        ("8.7", "sm_87"),
        ("8.0;8.6", "sm_80"),
        ("10.3;12.1", "sm_100f sm_121"),
        ("9.0+PTX", "sm_90a compute_90"),
        ("8.6+PTX", "sm_80 compute_80"),
        ("compute_80", "compute_80"),
    ] {
        assert_eq!(narrowed(&listed, archs), expected, "{archs}");
    }
}

#[test]
fn a_gpu_that_the_list_lacks_gets_its_own_target() {
    for (listed, archs, expected) in [
        ("compute_75 compute_80 sm_86", "9.0", "sm_90"),
        ("sm_80", "8.0;8.9;12.0+PTX", "sm_80 sm_89 sm_120 compute_120"),
        ("sm_70 sm_75 compute_37", "8.6", "sm_86"),
        ("sm_75 sm_90", "8.0", "sm_80"),
        ("sm_80 sm_90 compute_80", "8.7", "sm_87"),
        ("sm_80 sm_90a", "9.0;10.0", "sm_90a sm_100"),
        ("sm_80 sm_100f", "10.3", "sm_100f"),
    ] {
        assert_eq!(narrowed(&gencodes(listed), archs), expected, "{listed} for {archs}");
    }
}

#[test]
fn a_target_that_does_not_compile_gives_way_to_the_files_own() {
    let config = config("8.0;9.0;12.0", Rewrite::Narrow);
    let line = words("-c a.cu -arch=sm_80");
    let rewritten =
        nvcc::rewrite(line, &config, config.cuda.as_ref().unwrap(), "/v".into(), &[Sm::plain(120)]);
    assert_eq!(rewritten.compile.unwrap().added, [Sm::plain(90)]);
    let kept = targets::read(&CommandLine::parse(rewritten.args)).unwrap();
    assert_eq!(text::join(kept.iter().map(|it| it.code), " "), "sm_80 sm_90 compute_80");
}

#[test]
fn a_file_for_one_family_keeps_the_ptx_that_serves_later_gpus() {
    assert_eq!(narrowed("-arch=sm_90a", "9.0;12.0"), "sm_90a compute_90");
    assert_eq!(narrowed(&gencodes("sm_90a"), "9.0;12.0"), "sm_90a");
}

#[test]
fn with_no_gpu_named_a_list_keeps_all_that_the_toolkit_supports() {
    let mut config = config("7.5;8.0;9.0", Rewrite::Narrow);
    config.cuda.as_mut().unwrap().requests_are_defaults = true;
    let kept = |flags: &str| {
        let args = nvcc_with(&config, &format!("-c a.cu {flags}")).args;
        text::join(targets::read(&CommandLine::parse(args)).unwrap().iter().map(|it| it.code), " ")
    };
    assert_eq!(kept(&gencodes("sm_70 sm_80 sm_89 compute_120")), "sm_80 sm_89 compute_120");
    assert_eq!(kept(&gencodes("sm_70")), "sm_75 sm_80 sm_90");
    assert_eq!(kept("-O3"), "sm_75 sm_80 sm_90");
}

#[test]
fn a_requested_suffix_reaches_the_compiler() {
    assert_eq!(narrowed(&gencodes("sm_100 compute_100"), "10.0f"), "sm_100f");
    assert_eq!(narrowed(&gencodes("sm_90"), "9.0a"), "sm_90a");
}

#[test]
fn reads_every_spelling_of_a_target() {
    for flags in [
        "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_75,code=sm_75",
        "--generate-code=arch=compute_80,code=[compute_80,sm_80]",
        r#"--generate-code arch=compute_80,code=\"sm_80,compute_80\""#,
        "-arch=sm_80",
        "--gpu-architecture compute_80 --gpu-code=sm_80,sm_90",
    ] {
        assert_eq!(narrowed(flags, "8.0"), "sm_80", "{flags}");
    }
}

#[test]
fn a_project_without_a_list_gets_the_request() {
    for flags in ["-O3", "-arch=native", "-arch all-major", &gencodes("sm_35 sm_70")] {
        assert_eq!(narrowed(flags, "8.0;9.0+PTX"), "sm_80 sm_90 compute_90", "{flags}");
    }
}

#[test]
fn a_file_for_newer_gpus_is_never_compiled_for_an_older_one() {
    assert_eq!(narrowed(&gencodes("sm_90a sm_100"), "8.0"), "sm_90a sm_100");
    assert_eq!(narrowed(&gencodes("sm_90 sm_100"), "8.0;9.0"), "sm_90");
    // Not even if the toolkit is too old for the file, which nvcc then says.
    assert_eq!(narrowed(&gencodes("sm_130"), "8.0"), "sm_130");
}

#[test]
fn the_two_options_replace_the_list_or_leave_it() {
    let line = "-I/x/torch/include -std=c++17 -t4 -c a.cu -arch=sm_80";
    let replaced = nvcc_with(&config("12.0", Rewrite::ReplaceArchs), line);
    assert_eq!(replaced.args.last().unwrap(), "-gencode=arch=compute_120,code=sm_120");
    let left = nvcc_with(&config("12.0", Rewrite::Off), line);
    assert_eq!(left.args.join(" "), format!("-ccbin /usr/bin/g++-12 {line}"));
    assert!(left.compile.unwrap().changes.is_empty());
}

#[test]
fn what_it_does_not_understand_goes_through() {
    let config = config("9.0", Rewrite::Narrow);
    for line in [
        "-c a.cu -gencode arch=compute_80,code=future_80",
        "-ptx a.cu -arch=sm_80",
        "-E a.cu",
        "-M a.cu",
        "-c a.cu -code=sm_80",
    ] {
        assert_eq!(nvcc_with(&config, line).args[2..].join(" "), line);
    }
    assert_eq!(nvcc_with(&config, "--version").args, ["--version"]);
    assert!(nvcc_with(&config, "-c a.cu -Xptxas -arch=sm_80").args.join(" ").contains("-Xptxas -arch=sm_80"));
}

#[test]
fn threads_are_left_to_the_governor_unless_nothing_may_be_rewritten() {
    let line = format!("--threads 8 -t4 -c a.cu {}", gencodes("sm_80 sm_90 sm_100"));
    let outcome = |archs, rewrite| {
        let Rewritten { args, compile } = nvcc_with(&config(archs, rewrite), &line);
        let passes = compile.unwrap().device.unwrap();
        (
            args.iter().filter(|it| it.starts_with("-t") || it.contains("threads")).count(),
            passes.count,
            passes.fixed_threads,
        )
    };
    assert_eq!(outcome("8.0;9.0;10.0", Rewrite::Narrow), (0, 3, None));
    assert_eq!(outcome("9.0+PTX", Rewrite::Narrow), (0, 1, None));
    assert_eq!(outcome("9.0", Rewrite::Off), (2, 3, Some(4)));
}

#[test]
fn nvcc_gets_the_chosen_host_compiler_unless_the_project_names_one() {
    let ccbin = |line| {
        CommandLine::parse(nvcc_with(&config("9.0", Rewrite::Narrow), line).args)
            .last_value(&["-ccbin"])
            .unwrap()
            .to_owned()
    };
    for line in ["-c a.cu", "-ccbin /view/bin/gcc -c a.cu", "--compiler-bindir=g++ -c a.cu"] {
        assert_eq!(ccbin(line), "/usr/bin/g++-12");
    }
    assert_eq!(ccbin("-ccbin=/opt/gcc/g++ -c a.cu"), "/opt/gcc/g++");
}

#[test]
fn an_options_file_is_narrowed_too() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("-DA=\"x y\"\r\n{}\r\n", gencodes("sm_80 sm_90"))).unwrap();
    let args = nvcc_with(
        &config("9.0", Rewrite::Narrow),
        &format!("-c a.cu --options-file {}", file.path().display()),
    )
    .args;
    assert_eq!(args[4..], ["-DA=x y", "-gencode=arch=compute_90,code=sm_90"]);
}

#[test]
fn raises_an_old_standard_only_where_torch_is_included() {
    let config = config("9.0", Rewrite::Narrow);
    let host = |line| host::rewrite(words(line), &config).args[0].clone();
    assert_eq!(host("-std=gnu++1z -I/x/torch/include -c a.cpp"), "-std=gnu++20");
    for line in [
        "-std=c++23 -I/x/torch/include -c a.cpp",
        "-std=c11 -I/x/torch/include -c a.c",
        "-std=c++14 -c vendored.cpp",
    ] {
        assert_eq!(host(line), words(line)[0]);
    }
    let args = nvcc_with(&config, "--std c++17 -Xcompiler -O3,-std=c++14 -I/x/torch/include -c a.cu").args;
    assert_eq!(args[2..5], ["-std=c++20", "-Xcompiler", "-O3,-std=c++20"]);
}

#[test]
fn the_host_compiler_gets_headers_when_it_compiles_and_libraries_when_it_links() {
    let host = |line| host::rewrite(words(line), &config("9.0", Rewrite::Narrow));
    assert_eq!(host("-c a.c -o a.o").args.last().unwrap(), "-isystem/view/include");
    assert_eq!(host("-shared a.o -o a.so").args[4..], ["-L/view/lib64"]);
    assert_eq!(host("-v").args, ["-v"]);
    assert_eq!(host("-c src/a.c").compile.unwrap().output.unwrap().with_extension(""), "a");
}

#[test]
fn narrowing_never_loses_a_gpu_that_the_project_served() {
    let mut random = fastrand::Rng::with_seed(7);
    let sm = |random: &mut fastrand::Rng| {
        let number = random.choice([70, 75, 80, 86, 87, 89, 90, 100, 103, 120]).unwrap();
        let suffixes = [Suffix::Plain, Suffix::Specific, Suffix::Family];
        Sm {
            number,
            suffix: suffixes[random.usize(..=usize::from(number >= 90) + usize::from(number >= 100))],
        }
    };
    for _ in 0..5000 {
        let code = |random: &mut fastrand::Rng| {
            if random.u8(..4) == 0 { Code::Ptx(sm(random)) } else { Code::Cubin(sm(random)) }
        };
        let listed: BTreeSet<_> =
            (0..random.usize(..6)).map(|_| Target::exactly(code(&mut random))).collect();
        let listed: Vec<_> = listed.into_iter().collect();
        let requests = (0..random.usize(1..4)).map(|_| ArchRequest {
            sm: sm(&mut random),
            cubin: true,
            ptx: random.bool(),
        });
        let requests = ArchRequest::merge(
            requests.filter(|it| it.sm.number != 70).chain([ArchRequest::cubin(Sm::plain(86))]).collect(),
        );

        let cuda = CudaLaunch { requests: requests.clone(), ..config("9.0", Rewrite::Narrow).cuda.unwrap() };
        let kept = narrow::narrow(&listed, &cuda, &narrow::additions(&listed, &cuda));
        let context = format!("{listed:?} for {requests:?} gave {kept:?}");
        assert!(!kept.is_empty() && kept.len() <= listed.len().max(2 * requests.len()), "{context}");
        assert!(kept.iter().all(|it| CUDA_13.contains(&it.code.sm().number)), "{context}");
        let oldest = |targets: &[Target]| targets.iter().map(|it| it.source.number).min();
        assert!(oldest(&kept) >= oldest(&listed), "{context}");
        for request in &requests {
            let serves = |targets: &[Target]| {
                targets.iter().any(|it| it.source.number != 70 && request.is_served_by(it.code))
            };
            assert!(serves(&kept) || !serves(&listed), "{context}");
        }
    }
}

#[test]
fn scrambled_commands_keep_every_word_that_is_not_ours_to_change() {
    let pieces = [
        "-gencode",
        "arch=compute_80,code=sm_80",
        "-arch=sm_90",
        "-t",
        "4",
        "-o",
        "-c",
        "a.cu",
        "-std=c++",
        "=",
        "",
        "é",
        "-ccbin",
    ];
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..5000 {
        let line = text::join((0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()), " ");
        let args = nvcc_with(&config("9.0", Rewrite::Narrow), &format!("-DFIRST {line} x -DLAST")).args;
        let position = |word| args.iter().position(|it| it == word).unwrap();
        assert!(position("-DFIRST") < position("-DLAST"), "{line}");
    }
}
