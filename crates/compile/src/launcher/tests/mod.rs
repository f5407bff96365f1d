//! Tests of how commands for nvcc and the host compiler are rewritten, and the fixtures that other
//! tests share.

mod compile_fixes;
mod windows;

use std::collections::BTreeSet;

use gpuwheel_model::{
    ArchList, Os,
    cuda::{ArchRequest, Code, Sm, Suffix},
    launcher::{CudaLauncherConfig, Program, RewriteMode},
    text,
};

use super::{command_line::CommandLine, nvcc_targets::Target, *};
use crate::protocol::DevicePasses;

/// The `sm_` numbers that CUDA 13 can compile.
const CUDA_13_ARCHS: [u16; 11] = [75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121];

/// Returns a configuration that has only host compilers, and adds nothing to their commands.
pub(super) fn host_config(os: Os, rewrite: RewriteMode) -> LauncherConfig {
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
        compile_fixes: Vec::new(),
    }
}

/// Returns a configuration for a torch project with CUDA 13, for which the user has requested `archs`.
fn cuda_config(archs: &str, rewrite: RewriteMode) -> LauncherConfig {
    let requests =
        archs.parse::<ArchList>().unwrap().targets.into_iter().filter_map(|target| target.cuda()).collect();
    LauncherConfig {
        cuda: Some(CudaLauncherConfig {
            nvcc: "/cuda/bin/nvcc".into(),
            requests,
            requests_are_defaults: false,
            supported: CUDA_13_ARCHS.into(),
            needs_standard_preprocessor: true,
            added_libraries: Vec::new(),
        }),
        torch_standard: Some(20),
        compile_args: vec!["-isystem/view/include".into()],
        link_args: vec!["-L/view/lib64".into()],
        ..host_config(Os::Linux, rewrite)
    }
}

/// Splits a command line at each space.
pub(super) fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

fn rewrite_nvcc(config: &LauncherConfig, line: &str) -> RewrittenCommand {
    nvcc::rewrite(words(line), config, config.cuda.as_ref().unwrap(), "/view/bin".into(), &[])
}

/// Returns one `-gencode` option for each space-separated item of `codes`, such as `sm_80 compute_90`.
fn gencodes(codes: &str) -> String {
    let flag = |code: &str| format!("-gencode arch=compute_{},code={code}", code.split('_').nth(1).unwrap());
    text::join(codes.split(' ').map(flag), " ")
}

/// Returns the codes that a rewritten command compiles, separated by spaces.
fn target_codes(command: RewrittenCommand) -> String {
    let targets = nvcc_targets::parse_targets(&CommandLine::parse(command.args)).unwrap();
    text::join(targets.iter().map(|target| target.code), " ")
}

/// Returns the codes that are compiled when the project passes `flags` and the user requests `archs`.
fn narrowed(flags: &str, archs: &str) -> String {
    target_codes(rewrite_nvcc(&cuda_config(archs, RewriteMode::Narrow), &format!("-c a.cu {flags}")))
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
fn an_omitted_gpu_falls_back_to_the_files_own_targets() {
    let config = cuda_config("8.0;9.0;12.0", RewriteMode::Narrow);
    let line = words("-c a.cu -arch=sm_80");
    let rewritten =
        nvcc::rewrite(line, &config, config.cuda.as_ref().unwrap(), "/v".into(), &[Sm::plain(120)]);
    assert_eq!(rewritten.job.as_ref().unwrap().added_gpus, [Sm::plain(90)]);
    assert_eq!(target_codes(rewritten), "sm_80 sm_90 compute_80");
}

#[test]
fn a_file_for_one_family_keeps_the_ptx_that_serves_later_gpus() {
    assert_eq!(narrowed("-arch=sm_90a", "9.0;12.0"), "sm_90a compute_90");
    assert_eq!(narrowed(&gencodes("sm_90a"), "9.0;12.0"), "sm_90a");
}

#[test]
fn without_a_requested_gpu_all_supported_targets_are_kept() {
    let mut config = cuda_config("7.5;8.0;9.0", RewriteMode::Narrow);
    config.cuda.as_mut().unwrap().requests_are_defaults = true;
    let kept = |flags: &str| target_codes(rewrite_nvcc(&config, &format!("-c a.cu {flags}")));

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
fn a_project_without_usable_targets_gets_the_requested_ones() {
    for flags in ["-O3", "-arch=native", "-arch all-major", &gencodes("sm_35 sm_70")] {
        assert_eq!(narrowed(flags, "8.0;9.0+PTX"), "sm_80 sm_90 compute_90", "{flags}");
    }
}

#[test]
fn a_file_for_newer_gpus_is_never_compiled_for_an_older_one() {
    assert_eq!(narrowed(&gencodes("sm_90a sm_100"), "8.0"), "sm_90a sm_100");
    assert_eq!(narrowed(&gencodes("sm_90 sm_100"), "8.0;9.0"), "sm_90");
    // That holds even if the toolkit is too old for the file. nvcc will then report the error.
    assert_eq!(narrowed(&gencodes("sm_130"), "8.0"), "sm_130");
}

#[test]
fn replace_mode_ignores_the_projects_targets_and_off_mode_keeps_them() {
    let line = "-I/x/torch/include -std=c++17 -t4 -c a.cu -arch=sm_80";
    let replaced = rewrite_nvcc(&cuda_config("12.0", RewriteMode::ReplaceArchs), line);
    assert_eq!(replaced.args.last().unwrap(), "-gencode=arch=compute_120,code=sm_120");

    let untouched = rewrite_nvcc(&cuda_config("12.0", RewriteMode::Off), line);
    assert_eq!(untouched.args.join(" "), format!("-ccbin /usr/bin/g++-12 {line}"));
    assert!(untouched.job.unwrap().changes.is_empty());
}

#[test]
fn unknown_targets_and_single_target_commands_pass_through_unchanged() {
    let config = cuda_config("9.0", RewriteMode::Narrow);
    for line in [
        "-c a.cu -gencode arch=compute_80,code=future_80",
        "-ptx a.cu -arch=sm_80",
        "-E a.cu",
        "-M a.cu",
        "-c a.cu -code=sm_80",
    ] {
        assert_eq!(rewrite_nvcc(&config, line).args[2..].join(" "), line);
    }
    assert_eq!(rewrite_nvcc(&config, "--version").args, ["--version"]);
    assert!(
        rewrite_nvcc(&config, "-c a.cu -Xptxas -arch=sm_80").args.join(" ").contains("-Xptxas -arch=sm_80")
    );
}

#[test]
fn threads_are_left_to_the_governor_unless_nothing_may_be_rewritten() {
    let line = format!("--threads 8 -t4 -c a.cu {}", gencodes("sm_80 sm_90 sm_100"));
    for (archs, mode, expected_option_count, expected_passes) in [
        ("8.0;9.0;10.0", RewriteMode::Narrow, 0, DevicePasses { count: 3, fixed_threads: None }),
        ("9.0+PTX", RewriteMode::Narrow, 0, DevicePasses { count: 1, fixed_threads: None }),
        ("9.0", RewriteMode::Off, 2, DevicePasses { count: 3, fixed_threads: Some(4) }),
    ] {
        let RewrittenCommand { args, job } = rewrite_nvcc(&cuda_config(archs, mode), &line);
        let thread_options = args.iter().filter(|arg| arg.starts_with("-t") || arg.contains("threads"));
        assert_eq!(thread_options.count(), expected_option_count, "{archs}");
        assert_eq!(job.unwrap().device, Some(expected_passes), "{archs}");
    }
}

#[test]
fn nvcc_gets_the_chosen_host_compiler_unless_the_project_names_one() {
    let host_compiler = |line| {
        let args = rewrite_nvcc(&cuda_config("9.0", RewriteMode::Narrow), line).args;
        CommandLine::parse(args).last_value(&["-ccbin"]).unwrap().to_owned()
    };

    for line in ["-c a.cu", "-ccbin /view/bin/gcc -c a.cu", "--compiler-bindir=g++ -c a.cu"] {
        assert_eq!(host_compiler(line), "/usr/bin/g++-12");
    }
    assert_eq!(host_compiler("-ccbin=/opt/gcc/g++ -c a.cu"), "/opt/gcc/g++");
}

#[test]
fn an_options_file_is_narrowed_too() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("-DA=\"x y\"\r\n{}\r\n", gencodes("sm_80 sm_90"))).unwrap();

    let line = format!("-c a.cu --options-file {}", file.path().display());
    let args = rewrite_nvcc(&cuda_config("9.0", RewriteMode::Narrow), &line).args;
    assert_eq!(args[4..], ["-DA=x y", "-gencode=arch=compute_90,code=sm_90"]);
}

#[test]
fn raises_an_old_standard_only_where_torch_is_included() {
    let config = cuda_config("9.0", RewriteMode::Narrow);
    let first_host_arg = |line| host::rewrite(words(line), &config).args[0].clone();
    assert_eq!(first_host_arg("-std=gnu++1z -I/x/torch/include -c a.cpp"), "-std=gnu++20");
    for line in [
        "-std=c++23 -I/x/torch/include -c a.cpp",
        "-std=c11 -I/x/torch/include -c a.c",
        "-std=c++14 -c vendored.cpp",
    ] {
        assert_eq!(first_host_arg(line), words(line)[0]);
    }
    let args = rewrite_nvcc(&config, "--std c++17 -Xcompiler -O3,-std=c++14 -I/x/torch/include -c a.cu").args;
    assert_eq!(args[2..5], ["-std=c++20", "-Xcompiler", "-O3,-std=c++20"]);
}

#[test]
fn the_host_compiler_gets_headers_when_it_compiles_and_libraries_when_it_links() {
    let rewrite_host = |line| host::rewrite(words(line), &cuda_config("9.0", RewriteMode::Narrow));
    assert_eq!(rewrite_host("-c a.c -o a.o").args.last().unwrap(), "-isystem/view/include");
    assert_eq!(rewrite_host("-shared a.o -o a.so").args[4..], ["-L/view/lib64"]);
    assert_eq!(rewrite_host("-v").args, ["-v"]);
    assert_eq!(rewrite_host("-c src/a.c").job.unwrap().output.unwrap().with_extension(""), "a");
}

/// The one architecture in the random tests that CUDA 13 cannot compile.
const UNSUPPORTED_ARCH: u16 = 70;

/// Returns a random architecture with a suffix that exists for it.
fn random_sm(random: &mut fastrand::Rng) -> Sm {
    let number = random.choice([UNSUPPORTED_ARCH, 75, 80, 86, 87, 89, 90, 100, 103, 120]).unwrap();
    let suffixes: &[Suffix] = match number {
        ..90 => &[Suffix::Plain],
        90..100 => &[Suffix::Plain, Suffix::Specific],
        100.. => &[Suffix::Plain, Suffix::Specific, Suffix::Family],
    };
    Sm { number, suffix: suffixes[random.usize(..suffixes.len())] }
}

/// Returns up to five different targets in sorted order, of which about a quarter are PTX.
fn random_targets(random: &mut fastrand::Rng) -> Vec<Target> {
    let mut targets = BTreeSet::new();
    for _ in 0..random.usize(..6) {
        let is_ptx = random.u8(..4) == 0;
        let sm = random_sm(random);
        targets.insert(Target::from_code(if is_ptx { Code::Ptx(sm) } else { Code::Cubin(sm) }));
    }
    targets.into_iter().collect()
}

/// Returns requests for 8.6 and for up to three other GPUs that the toolkit supports.
fn random_requests(random: &mut fastrand::Rng) -> Vec<ArchRequest> {
    let mut requests = Vec::new();
    for _ in 0..random.usize(1..4) {
        let request = ArchRequest { sm: random_sm(random), cubin: true, ptx: random.bool() };
        if request.sm.number != UNSUPPORTED_ARCH {
            requests.push(request);
        }
    }
    requests.push(ArchRequest::cubin(Sm::plain(86)));
    ArchRequest::merge(requests)
}

fn oldest_virtual_arch(targets: &[Target]) -> Option<u16> {
    targets.iter().map(|target| target.virtual_arch.number).min()
}

/// Whether one of `targets` can be compiled and runs on the requested GPU.
fn serves(targets: &[Target], request: &ArchRequest) -> bool {
    targets
        .iter()
        .any(|target| target.virtual_arch.number != UNSUPPORTED_ARCH && request.is_served_by(target.code))
}

#[test]
fn narrowing_never_loses_a_gpu_that_the_project_served() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let listed = random_targets(&mut random);
        let requests = random_requests(&mut random);
        let cuda = CudaLauncherConfig {
            requests: requests.clone(),
            ..cuda_config("9.0", RewriteMode::Narrow).cuda.unwrap()
        };

        let added_gpus = target_selection::gpus_to_add(&listed, &cuda);
        let kept = target_selection::select_targets(&listed, &cuda, &added_gpus);

        let context = format!("{listed:?} for {requests:?} gave {kept:?}");
        assert!(!kept.is_empty() && kept.len() <= listed.len().max(2 * requests.len()), "{context}");
        assert!(kept.iter().all(|target| CUDA_13_ARCHS.contains(&target.code.sm().number)), "{context}");
        assert!(oldest_virtual_arch(&kept) >= oldest_virtual_arch(&listed), "{context}");
        for request in &requests {
            assert!(serves(&kept, request) || !serves(&listed, request), "{context}");
        }
    }
}

#[test]
fn random_nvcc_commands_keep_unrelated_options_in_order() {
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
        let args =
            rewrite_nvcc(&cuda_config("9.0", RewriteMode::Narrow), &format!("-DFIRST {line} x -DLAST")).args;
        let position = |word| args.iter().position(|arg| arg == word).unwrap();
        assert!(position("-DFIRST") < position("-DLAST"), "{line}");
    }
}

#[test]
fn link_time_optimisation_is_asked_for_in_the_form_that_nvcc_accepts() {
    let config = cuda_config("8.6", RewriteMode::Narrow);
    for (command, expected) in [
        ("-dc -dlto a.cu", "-dc a.cu -gencode=arch=compute_86,code=lto_86"),
        ("-c -dlto -arch=sm_70 a.cu", "-c a.cu -rdc=true -gencode=arch=compute_86,code=lto_86"),
        ("-shared -dlto -arch=sm_70 a.cu", "-shared -dlto a.cu -arch=sm_86"),
        ("-dlink -dlto a.o", "-dlink -dlto a.o -gencode=arch=compute_86,code=sm_86"),
    ] {
        assert_eq!(rewrite_nvcc(&config, command).args[2..].join(" "), expected);
    }
}
