//! Reads the output of a single compiler that failed, while the build is still running.
//!
//! The main question is whether it failed for lack of memory, in which case it is worth running again.

use std::sync::LazyLock;

use gpuwheel_model::parse_embedded_toml;
use serde::Deserialize;

use crate::{clean, quoted_source::is_underline};

static MESSAGES: LazyLock<MemoryFailureMessages> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../data/deaths.toml")));

/// MSVC's error codes start with one of these. Its warning codes do not.
const MSVC_ERROR_CODE_PREFIXES: [&str; 7] = ["C1", "C2", "C3", "C7", "D8", "LNK1", "LNK2"];
const ERROR_WORDS: [&str; 4] = ["error", "Error", "ERROR", "fatal"];

/// The contents of `data/deaths.toml`. Each string is a plain substring of a line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MemoryFailureMessages {
    killed: Vec<String>,
    #[serde(rename = "exhausted")]
    out_of_memory: Vec<String>,
    /// A line with one of these may quote the source, so its other words prove nothing.
    #[serde(rename = "quoting")]
    quotation_markers: Vec<String>,
}

/// A way for a compiler to fail that may be caused by a lack of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryFailure {
    /// Something else, such as the kernel, killed the compiler or one of its children.
    Killed,
    /// The compiler itself reported that it ran out of memory.
    OutOfMemory,
}

/// Searches the standard error of a failed compiler for a sign that it was killed or ran out of memory.
pub fn find_memory_failure(lines: impl Iterator<Item = String>) -> Option<MemoryFailure> {
    let mut lines = lines.map(|line| strip_colours(&line)).peekable();
    let mut has_seen_error = false;
    while let Some(line) = lines.next() {
        // Most compilers indent the source that they quote. Before version 17, clang only underlines it.
        let is_underlined = lines.peek().is_some_and(|next| is_underline(next.as_bytes()));
        let may_quote_source =
            line.starts_with(' ') || is_underlined || contains_any(&line, &MESSAGES.quotation_markers);

        if !may_quote_source {
            if contains_any(&line, &MESSAGES.out_of_memory) {
                return Some(MemoryFailure::OutOfMemory);
            }

            let is_shell_report = line == "Killed" || line == "Terminated";
            // On SIGTERM, nvcc's front ends print only the line that otherwise follows an error.
            let is_terminated_without_error = line == "Compilation terminated." && !has_seen_error;
            if is_shell_report || is_terminated_without_error || contains_any(&line, &MESSAGES.killed) {
                return Some(MemoryFailure::Killed);
            }
        }
        has_seen_error |= line.contains("error");
    }
    None
}

/// Returns whether a line of compiler output reports an error.
pub fn is_compiler_error(line: &str) -> bool {
    line.split([' ', ':']).any(|word| is_msvc_error_code(word) || ERROR_WORDS.contains(&word))
}

/// Recognises a code such as `C2065`. MSVC translates the word "error", but not its codes.
fn is_msvc_error_code(word: &str) -> bool {
    let digits = word.trim_start_matches(|letter: char| letter.is_ascii_uppercase());
    let has_four_digits = digits.len() == 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
    has_four_digits && MSVC_ERROR_CODE_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

fn contains_any(line: &str, substrings: &[String]) -> bool {
    substrings.iter().any(|substring| line.contains(substring))
}

fn strip_colours(line: &str) -> String {
    let mut stripped = Vec::new();
    clean::strip_escapes(line.trim_end().as_bytes(), &mut stripped);
    String::from_utf8_lossy(&stripped).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kills_and_out_of_memory_are_told_apart_from_errors_and_crashes() {
        for (output, expected) in [
            (
                "g++: fatal error: Killed signal terminated program cc1plus\ncompilation terminated.",
                Some(MemoryFailure::Killed),
            ),
            ("a.cu(1): warning #177-D: unused\n\nKilled", Some(MemoryFailure::Killed)),
            ("nvcc error   : 'ptxas' died due to signal 9 (Kill signal)", Some(MemoryFailure::Killed)),
            ("collect2: fatal error: ld terminated with signal 9 [Killed]", Some(MemoryFailure::Killed)),
            ("\nCompilation terminated.", Some(MemoryFailure::Killed)),
            ("1 catastrophic error detected in the compilation of \"a.cu\".\nCompilation terminated.", None),
            (
                "cc1plus: out of memory allocating 65536 bytes after a total of 12 bytes",
                Some(MemoryFailure::OutOfMemory),
            ),
            ("a.cu(9): catastrophic error: out of memory", Some(MemoryFailure::OutOfMemory)),
            ("LLVM ERROR: out of memory\nAborted", Some(MemoryFailure::OutOfMemory)),
            (
                "terminate called after throwing an instance of 'std::bad_alloc'",
                Some(MemoryFailure::OutOfMemory),
            ),
            ("nvcc error   : 'cicc' died due to signal 11 (Invalid memory reference)", None),
            ("a.cpp:1:2: error: #error out of memory\n    1 | #error out of memory", None),
            ("a.cu(2): error: static assertion failed with \"out of memory\"", None),
            (
                "a.cpp\r\nc1xx: fatal error C1060: compiler is out of heap space\r",
                Some(MemoryFailure::OutOfMemory),
            ),
            ("a.cpp(9): schwerwiegender Fehler C1002: Im Pass 2", Some(MemoryFailure::OutOfMemory)),
            ("died with status 0xC000012D", Some(MemoryFailure::OutOfMemory)),
            ("nvcc error   : 'cudafe++' died with status 0xC0000005 (ACCESS_VIOLATION)", None),
            (
                "clang: error: unable to execute command: Killed\nclang: error: clang frontend command failed due to signal",
                Some(MemoryFailure::Killed),
            ),
            ("icpx: error: unable to execute command: Terminated", Some(MemoryFailure::Killed)),
            (
                "llvm-foreach: Killed\nicpx: error: gen compiler command failed with exit code 254",
                Some(MemoryFailure::Killed),
            ),
            ("clang++: error: amdgcn-link command failed with exit code 137", Some(MemoryFailure::Killed)),
            (
                "LLVM ERROR: out of memory\nAllocation failed\nPLEASE submit a bug report",
                Some(MemoryFailure::OutOfMemory),
            ),
            (
                "PLEASE submit a bug report\n1.\ta.hip:2:1: current parser token '\"out of memory\"'\n\
                 icpx: error: unable to execute command: Segmentation fault\n\
                 icpx: error: clang frontend command failed due to signal",
                None,
            ),
            ("a.hip:1:6: error: expected ';'\nputs(\"out of memory\")\n     ^\n1 error generated", None),
            ("a.cpp:3:1: note: see 'std::bad_alloc'", None),
        ] {
            assert_eq!(find_memory_failure(output.lines().map(str::to_owned)), expected, "{output}");
        }
    }

    #[test]
    fn errors_are_recognised_but_warnings_and_notes_are_not() {
        for line in ["a.cpp(1): erreur C2065: x", "nvcc fatal   : no", "a.cu(2): error: no", "cl : D8021 :"] {
            assert!(is_compiler_error(line), "{line}");
        }
        for line in
            ["a.cpp", r"Note: including file: C:\VC\include\system_error", "a.cpp(1): warning C4101: 'x'"]
        {
            assert!(!is_compiler_error(line), "{line}");
        }
    }
}
