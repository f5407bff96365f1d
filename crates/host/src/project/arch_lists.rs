//! Finds the CUDA architectures that a project's build files name for when the user names none.

use gpuwheel_model::cuda::ArchRequest;

const VARIABLES: [&str; 2] = ["TORCH_CUDA_ARCH_LIST", "CMAKE_CUDA_ARCHITECTURES"];
/// What stands just before the variable where it is given a value, without spaces, quotes or capitals.
const ASSIGNMENTS: [&str; 6] = ["set(", "list(append", "setdefault(", "get(", "getenv(", "environ["];

/// Each variable that `script` gives a list of architectures, with that list.
pub(super) fn find(script: &str) -> Vec<(String, String)> {
    let code: Vec<_> = script.lines().filter_map(|line| line.split('#').next()).collect();
    let code = code.join("\n");
    let mut lists = Vec::new();
    for variable in VARIABLES {
        for (at, _) in code.match_indices(variable) {
            let before =
                code[..at].chars().rev().filter(|c| !c.is_whitespace() && !"\"'".contains(*c)).take(12);
            let before: String =
                before.collect::<Vec<_>>().into_iter().rev().collect::<String>().to_lowercase();
            if !ASSIGNMENTS.iter().any(|it| before.ends_with(it)) {
                continue;
            }
            let rest = code[at + variable.len()..].split(')').next().unwrap_or_default();
            let words =
                rest.split(|c: char| c.is_whitespace() || "\"',;=]".contains(c)).filter(|it| !it.is_empty());
            let archs: Vec<_> = words.take_while(|word| word.parse::<ArchRequest>().is_ok()).collect();
            if !archs.is_empty() {
                lists.push((variable.to_owned(), archs.join(";")));
            }
        }
    }
    lists
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lists(script: &str) -> Vec<String> {
        find(script).into_iter().map(|(_, list)| list).collect()
    }

    #[test]
    fn reads_the_lists_that_are_assigned() {
        assert_eq!(lists("os.environ.setdefault('TORCH_CUDA_ARCH_LIST', '8.0 8.9+PTX')"), ["8.0;8.9+PTX"]);
        assert_eq!(lists("os.environ[\"TORCH_CUDA_ARCH_LIST\"] = \"7.5;9.0a\"\r\nx = 80"), ["7.5;9.0a"]);
        let cmake = "SET(CMAKE_CUDA_ARCHITECTURES\n  80 # A100\n  89-real CACHE STRING \"\")\nlist(APPEND CMAKE_CUDA_ARCHITECTURES 90)";
        assert_eq!(lists(cmake), ["80;89-real", "90"]);
    }

    #[test]
    fn advice_and_comments_are_no_lists() {
        assert!(
            lists("# set(CMAKE_CUDA_ARCHITECTURES 80)\nmessage(\"try -DCMAKE_CUDA_ARCHITECTURES=80\")")
                .is_empty()
        );
        assert!(
            lists("set(CMAKE_CUDA_ARCHITECTURES native)\nprint('export TORCH_CUDA_ARCH_LIST=8.0')")
                .is_empty()
        );
    }
}
