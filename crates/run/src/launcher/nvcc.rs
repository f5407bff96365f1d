//! Rewrites a command for nvcc.

use std::collections::BTreeSet;

use camino::Utf8Path;
use gpuwheel_model::{
    Os,
    cuda::Sm,
    launcher::{CudaLaunch, LauncherConfig, Rewrite, compiler_names},
};

use super::{
    Rewritten,
    command_line::{Argument, CommandLine, HOST_COMPILER, OPTIONS_FILE},
    describe_change, msvc, narrow,
    response_file::{self, Dialect},
    standard,
    targets::{self, Target},
    threads,
};
use crate::protocol::{Compile, Passes};

/// These write one target's code to a file that the project names after that target.
const ONE_TARGET_MODES: [&str; 10] = [
    "-ptx",
    "--ptx",
    "-cubin",
    "--cubin",
    "-optix-ir",
    "--optix-ir",
    "-ltoir",
    "--ltoir",
    "-E",
    "--preprocess",
];

/// The GPUs in `left_out` are not added to the file's own targets.
pub(super) fn rewrite(
    args: Vec<String>,
    config: &LauncherConfig,
    cuda: &CudaLaunch,
    bin: &Utf8Path,
    left_out: &[Sm],
) -> Rewritten {
    let opened = CommandLine::parse(args).0.into_iter().flat_map(|it| open_options_file(it, config.os));
    let mut line = CommandLine(opened.collect());
    if !line.has_inputs() && !line.has_any(&OPTIONS_FILE) {
        return Rewritten { args: line.into_words(), compile: None };
    }
    let mut compile = line.compile();
    let mut notes = Compile::default();
    set_host_compiler(&mut line, config, bin);
    notes.changes.extend(standard::raise(&mut line, config));
    let may_rewrite = config.rewrite != Rewrite::Off;
    if config.os == Os::Windows {
        notes.changes.extend(msvc::embed_debug_information(&mut line, config));
        let is_chosen = line.0.iter().flat_map(|it| &it.0).any(|word| word.contains("Zc:preprocessor"));
        if may_rewrite && cuda.needs_standard_preprocessor && !is_chosen && line.source().is_some() {
            line.0.push(Argument::word("-Xcompiler=/Zc:preprocessor"));
            notes.changes.push("added /Zc:preprocessor, which this CUDA's Thrust and CUB need".to_owned());
        }
    }
    if may_rewrite
        && !line.has_any(&ONE_TARGET_MODES)
        && let Some(listed) = targets::read(&line)
        // CMake's old FindCUDA takes the targets off when it only lists dependencies.
        && !(listed.is_empty() && line.has_any(&["-M", "-MM", "--generate-dependencies"]))
    {
        let targets = if config.rewrite == Rewrite::ReplaceArchs {
            narrow::exactly(&cuda.requests)
        } else {
            notes.added = narrow::additions(&listed, cuda);
            notes.added.retain(|sm| !left_out.contains(sm));
            narrow::narrow(&listed, cuda, &notes.added)
        };
        let codes = |targets: &[Target]| Vec::from_iter(targets.iter().map(|it| it.code));
        notes.changes.extend(describe_change(&codes(&listed), &codes(&targets)));
        if BTreeSet::from_iter(&listed) != BTreeSet::from_iter(&targets) {
            targets::replace(&mut line, &targets);
        }
    }
    if let Some(compile) = &mut compile {
        let targets = targets::read(&line).unwrap_or_default();
        let count = targets.iter().map(|target| target.code.sm()).collect::<BTreeSet<_>>().len().max(1);
        let mut without_threads = CommandLine(line.0.clone());
        let given = threads::take(&mut without_threads);
        if may_rewrite {
            line = without_threads;
            notes.changes.extend(given.map(|given| format!("replaced --threads {given} with what fits")));
        }
        let fixed_threads =
            (!may_rewrite).then(|| given.map_or(1, |given| if given == 0 { count } else { given }));
        compile.device = Some(Passes { count, fixed_threads });
        compile.changes = notes.changes;
        compile.added = notes.added;
        compile.left_out = left_out.to_vec();
    }
    Rewritten { args: line.into_words(), compile }
}

/// Puts an options file's content in its place, if it holds something to rewrite.
fn open_options_file(argument: Argument, os: Os) -> Vec<Argument> {
    let words =
        argument.value_of(&OPTIONS_FILE).and_then(|path| response_file::read(path, Dialect::of_nvcc(os)));
    // On Windows a file may hold the whole command.
    let matters = |word: &String| {
        ["compute_", "sm_", "-arch", "-std", "--threads", "-ccbin"].iter().any(|mark| word.contains(mark))
            || word.ends_with(".cu")
    };
    words
        .filter(|words| words.iter().any(matters))
        .map_or_else(|| vec![argument], |words| CommandLine::parse(words).0)
}

/// A compiler that the project names by its full path is deliberate, and stays. On Windows only
/// the one whose environment is loaded can work.
fn set_host_compiler(line: &mut CommandLine, config: &LauncherConfig, bin: &Utf8Path) {
    let is_ours = |given: &str| {
        config.os == Os::Windows
            || Utf8Path::new(given).starts_with(bin)
            || compiler_names(config.os).iter().any(|(c, cxx)| [*c, *cxx].contains(&given))
    };
    if line.last_value(&HOST_COMPILER).is_none_or(is_ours) {
        line.remove(&HOST_COMPILER);
        line.0.insert(0, Argument(vec!["-ccbin".to_owned(), config.cxx.path.to_string()]));
    }
    // nvcc would otherwise run vcvars again for every file, and get the newest toolset.
    if config.os == Os::Windows
        && !line.has_any(&["--use-local-env", "-use-local-env", "--force-cl-env-setup"])
    {
        line.0.insert(1, Argument::word("--use-local-env"));
    }
}
