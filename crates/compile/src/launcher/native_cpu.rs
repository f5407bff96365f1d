//! Detects options such as `-march=native`, which produce code that may not run on other CPUs.

use std::{env, fs};

use super::nvcc_threads::NVCC_FLAG_VARIABLES;

/// Whether `args`, their response files or nvcc's flag variables ask for code for this machine's own CPU.
pub(super) fn is_requested(args: &[String]) -> bool {
    // nvcc passes host options on in lists, as in `-Xcompiler=-O3,-march=native`.
    let text = all_flags_as_text(args).replace("-Xcompiler=", " ").replace("--compiler-options=", " ");
    let options: Vec<_> = text.split(|c: char| c.is_whitespace() || ",\"'".contains(c)).collect();

    // If an option is repeated, the last one counts. On Arm, `-mcpu` chooses the instruction set only
    // if there is no `-march`.
    let last_value = |prefix: &str| options.iter().rev().find_map(|option| option.strip_prefix(prefix));
    let cpu = last_value("-march=").or(last_value("-mcpu="));

    // `-xHost` is the spelling of Intel's compilers.
    cpu.is_some_and(|cpu| cpu.starts_with("native"))
        || options.iter().any(|option| option.eq_ignore_ascii_case("-xhost"))
}

/// Joins the flags from all their sources into one string.
fn all_flags_as_text(args: &[String]) -> String {
    let [prepended, appended] = NVCC_FLAG_VARIABLES.map(|name| env::var(name).unwrap_or_default());
    let response_files = args.iter().filter_map(|arg| fs::read_to_string(arg.strip_prefix('@')?).ok());

    let mut pieces = vec![prepended];
    pieces.extend(response_files);
    pieces.extend_from_slice(args);
    pieces.push(appended);
    pieces.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launcher::tests::words;

    #[test]
    fn the_last_instruction_set_option_decides() {
        for line in [
            "-march=native",
            "-march=x86-64 -march=native",
            "-Xcompiler=-O3,-march=native",
            "-mcpu=native+sve",
            "-xHost",
        ] {
            assert!(is_requested(&words(line)), "{line}");
        }
        for line in
            ["-mtune=native", "-march=native -march=x86-64-v2", "-arch=native", "-DFLAGS=-march=native"]
        {
            assert!(!is_requested(&words(line)), "{line}");
        }
    }
}
