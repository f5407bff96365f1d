//! Raises a hard-coded C++ standard to the one that torch's headers need.

use gpuwheel_model::launcher::{LauncherConfig, Rewrite};

use super::command_line::{Argument, CommandLine};

/// Returns what was changed, if anything.
pub(super) fn raise(line: &mut CommandLine, config: &LauncherConfig) -> Option<String> {
    let needed =
        config.torch_standard.filter(|_| config.rewrite != Rewrite::Off && line.may_include_torch())?;
    let mut change = None;
    let mut raised = |given: &str| {
        let (dialect, edition) = given.split_once("++")?;
        let raised = format!("{dialect}++{needed}");
        (year(edition)? < 2000 + u16::from(needed)).then(|| {
            change = Some(format!("raised -std={given} to {raised}, which torch needs"));
            raised
        })
    };
    for argument in &mut line.0 {
        if let Some(standard) = argument.value_of(&["-std", "--std"]).and_then(&mut raised) {
            *argument = Argument::word(format!("-std={standard}"));
        } else if let Some(options) = argument.value_of(&["-Xcompiler", "--compiler-options"])
            && let Some((_, rest)) = options.split_once("-std=")
            && let Some(given) = rest.split([',', ' ', '"', '\'']).next()
            && let Some(standard) = raised(given)
        {
            let replaced = argument
                .0
                .iter()
                .map(|word| word.replace(&format!("-std={given}"), &format!("-std={standard}")));
            *argument = Argument(replaced.collect());
        }
    }
    change
}

fn year(edition: &str) -> Option<u16> {
    match edition {
        "98" => Some(1998),
        "0x" => Some(2011),
        "1y" => Some(2014),
        "1z" => Some(2017),
        _ => edition.parse::<u8>().ok().map(|short| 2000 + u16::from(short)),
    }
}
