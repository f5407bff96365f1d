//! Finds the CUDA architectures that a project's build files choose when the user chooses none.

use gpuwheel_model::cuda::ArchRequest;

use super::script_text::strip_comments;

const ARCH_VARIABLES: [&str; 2] = ["TORCH_CUDA_ARCH_LIST", "CMAKE_CUDA_ARCHITECTURES"];

/// The code that comes just before a variable's name where CMake or Python gives it a value.
/// It is written in lower case, and without spaces or quotes.
const ASSIGNMENT_PREFIXES: [&str; 6] = ["set(", "list(append", "setdefault(", "get(", "getenv(", "environ["];

/// Returns each assignment of architectures in `script`, as the variable and a list such as `8.0;9.0`.
pub(super) fn find_default_archs(script: &str) -> Vec<(String, String)> {
    let code = strip_comments(script);

    let mut assignments = Vec::new();
    for variable in ARCH_VARIABLES {
        for (start, _) in code.match_indices(variable) {
            if !ends_with_assignment_prefix(&code[..start]) {
                continue;
            }
            let archs = leading_archs(&code[start + variable.len()..]);
            if !archs.is_empty() {
                assignments.push((variable.to_owned(), archs.join(";")));
            }
        }
    }
    assignments
}

fn ends_with_assignment_prefix(code: &str) -> bool {
    ASSIGNMENT_PREFIXES.iter().any(|prefix| {
        // Both are compared backwards, so that only the end of a long script is read.
        let code_backwards = code.chars().rev().filter(|c| !c.is_whitespace() && !matches!(c, '"' | '\''));
        code_backwards.take(prefix.len()).map(|c| c.to_ascii_lowercase()).eq(prefix.chars().rev())
    })
}

/// Returns the architectures at the start of `code`, up to the first other word or closing bracket.
fn leading_archs(code: &str) -> Vec<&str> {
    let arguments = code.split(')').next().unwrap_or_default();
    arguments
        .split(|c: char| c.is_whitespace() || "\"',;=]".contains(c))
        .filter(|word| !word.is_empty())
        .take_while(|word| word.parse::<ArchRequest>().is_ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch_lists(script: &str) -> Vec<String> {
        find_default_archs(script).into_iter().map(|(_, list)| list).collect()
    }

    #[test]
    fn reads_the_lists_that_python_and_cmake_assign() {
        let python_default = "os.environ.setdefault('TORCH_CUDA_ARCH_LIST', '8.0 8.9+PTX')";
        assert_eq!(arch_lists(python_default), ["8.0;8.9+PTX"]);

        let python_assignment = "os.environ[\"TORCH_CUDA_ARCH_LIST\"] = \"7.5;9.0a\"\r\nx = 80";
        assert_eq!(arch_lists(python_assignment), ["7.5;9.0a"]);

        let cmake = "SET(CMAKE_CUDA_ARCHITECTURES\n  80 # A100\n  89-real CACHE STRING \"\")\n\
                     list(APPEND CMAKE_CUDA_ARCHITECTURES 90)";
        assert_eq!(arch_lists(cmake), ["80;89-real", "90"]);
    }

    #[test]
    fn ignores_comments_messages_and_native() {
        for script in [
            "# set(CMAKE_CUDA_ARCHITECTURES 80)\nmessage(\"try -DCMAKE_CUDA_ARCHITECTURES=80\")",
            "set(CMAKE_CUDA_ARCHITECTURES native)\nprint('export TORCH_CUDA_ARCH_LIST=8.0')",
        ] {
            assert!(arch_lists(script).is_empty(), "{script}");
        }
    }
}
