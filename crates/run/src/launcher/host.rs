//! Rewrites a command for the host C or C++ compiler.

use gpuwheel_model::launcher::LauncherConfig;

use super::{
    Rewritten,
    command_line::{Argument, CommandLine},
    standard,
};

pub(super) fn rewrite(args: Vec<String>, config: &LauncherConfig) -> Rewritten {
    let mut line = CommandLine::parse(args);
    let mut compile = line.compile();
    let change = standard::raise(&mut line, config);
    // These come last, so that the project's own folders are searched first.
    if line.source().is_some() {
        line.0.extend(config.compile_args.iter().map(Argument::word));
    }
    if let Some(compile) = &mut compile {
        compile.changes.extend(change);
        if !line.has_any(&["-c", "-S"]) {
            line.0.extend(config.link_args.iter().map(Argument::word));
        }
    }
    Rewritten { args: line.into_words(), compile }
}
