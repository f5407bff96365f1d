//! Rewrites a command for nvcc.

use std::collections::BTreeSet;

use camino::Utf8Path;
use gpuwheel_model::{
    launcher::{C_NAMES, CXX_NAMES, CudaLaunch, LauncherConfig, Rewrite},
    text,
};

use super::{
    Rewritten,
    command_line::{Argument, CommandLine},
    narrow::{self, Narrowed},
    standard,
    targets::{self, Target},
    threads,
};
use crate::protocol::{Compile, Passes};

const HOST_COMPILER: [&str; 2] = ["-ccbin", "--compiler-bindir"];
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

pub(super) fn rewrite(
    args: Vec<String>,
    config: &LauncherConfig,
    cuda: &CudaLaunch,
    bin: &Utf8Path,
) -> Rewritten {
    let mut line = CommandLine(CommandLine::parse(args).0.into_iter().flat_map(open_options_file).collect());
    if !line.has_inputs() && !line.has_any(&["-optf", "--options-file"]) {
        return Rewritten { args: line.into_words(), compile: None };
    }
    let mut compile = line.compile();
    let mut notes = Compile::default();
    set_host_compiler(&mut line, config, bin);
    notes.changes.extend(standard::raise(&mut line, config));
    let may_rewrite = config.rewrite != Rewrite::Off;
    if may_rewrite
        && !line.has_any(&ONE_TARGET_MODES)
        && let Some(listed) = targets::read(&line)
        // CMake's old FindCUDA takes the targets off when it only lists dependencies.
        && !(listed.is_empty() && line.has_any(&["-M", "-MM", "--generate-dependencies"]))
    {
        let Narrowed { targets, serves_none } = match config.rewrite {
            Rewrite::ReplaceArchs => narrow::exactly(&cuda.requests),
            _ => narrow::narrow(&listed, &cuda.requests, &cuda.supported),
        };
        notes.serves_none = serves_none;
        if let Some(change) = describe(&listed, &targets) {
            notes.changes.push(change);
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
        (compile.changes, compile.serves_none) = (notes.changes, notes.serves_none);
    }
    Rewritten { args: line.into_words(), compile }
}

/// Puts an options file's content in its place, if it holds something to rewrite.
fn open_options_file(argument: Argument) -> Vec<Argument> {
    let content =
        argument.value_of(&["-optf", "--options-file"]).and_then(|path| std::fs::read_to_string(path).ok());
    let matters = |content: &String| {
        ["compute_", "sm_", "-arch", "-std", "--threads"].iter().any(|mark| content.contains(mark))
    };
    match content
        .filter(matters)
        .and_then(|content| shlex::split(&text::without_bom(&content).replace('\r', "")))
    {
        Some(words) => CommandLine::parse(words).0,
        None => vec![argument],
    }
}

/// A compiler that the project names by its full path is deliberate, and stays.
fn set_host_compiler(line: &mut CommandLine, config: &LauncherConfig, bin: &Utf8Path) {
    let is_ours = |given: &str| {
        Utf8Path::new(given).starts_with(bin) || C_NAMES.contains(&given) || CXX_NAMES.contains(&given)
    };
    if line.last_value(&HOST_COMPILER).is_none_or(is_ours) {
        line.remove(&HOST_COMPILER);
        line.0.insert(0, Argument(vec!["-ccbin".to_owned(), config.cxx.path.to_string()]));
    }
}

fn describe(listed: &[Target], kept: &[Target]) -> Option<String> {
    let missing = |from: &[Target], other: &[Target]| {
        let codes: BTreeSet<_> = from.iter().filter(|it| !other.contains(it)).map(|it| it.code).collect();
        Some(text::join(codes, " ")).filter(|codes| !codes.is_empty())
    };
    let parts = [
        missing(listed, kept).map(|codes| format!("dropped {codes}")),
        missing(kept, listed).map(|codes| format!("added {codes}")),
    ];
    Some(text::join(parts.into_iter().flatten(), "; ")).filter(|change| !change.is_empty())
}
