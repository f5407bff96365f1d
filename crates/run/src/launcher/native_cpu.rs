//! Notices the options that compile for this machine's own CPU.

use std::env;

use super::threads::FLAG_VARIABLES;

/// Of several options of one kind, the last counts.
pub(super) fn is_asked_for(args: &[String]) -> bool {
    let [before, after] = FLAG_VARIABLES.map(|name| env::var(name).unwrap_or_default());
    let in_files = args.iter().filter_map(|arg| std::fs::read_to_string(arg.strip_prefix('@')?).ok());
    let text = [before]
        .into_iter()
        .chain(in_files)
        .chain(args.iter().cloned())
        .chain([after])
        .collect::<Vec<_>>()
        .join(" ");
    // nvcc passes them on in lists, as in `-Xcompiler=-O3,-march=native`.
    let text = text.replace("-Xcompiler=", " ").replace("--compiler-options=", " ");
    let options: Vec<_> = text.split(|c: char| c.is_whitespace() || ",\"'".contains(c)).collect();
    let last_value = |name: &str| options.iter().rev().find_map(|option| option.strip_prefix(name));
    // On Arm, `-mcpu` decides the instructions only where there is no `-march`.
    last_value("-march=").or(last_value("-mcpu=")).is_some_and(|cpu| cpu.starts_with("native"))
        || options.iter().any(|option| option.eq_ignore_ascii_case("-xhost"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launcher::tests::words;

    #[test]
    fn the_last_choice_of_instructions_counts() {
        for line in [
            "-march=native",
            "-march=x86-64 -march=native",
            "-Xcompiler=-O3,-march=native",
            "-mcpu=native+sve",
            "-xHost",
        ] {
            assert!(is_asked_for(&words(line)), "{line}");
        }
        for line in
            ["-mtune=native", "-march=native -march=x86-64-v2", "-arch=native", "-DFLAGS=-march=native"]
        {
            assert!(!is_asked_for(&words(line)), "{line}");
        }
    }
}
