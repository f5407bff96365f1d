//! Rough text handling for Python and CMake scripts. It is enough to find settings, but is no parser.

/// Returns the part of `line` before its first `#`.
pub(super) fn strip_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default()
}

/// Removes the comments from every line of `script`.
pub(super) fn strip_comments(script: &str) -> String {
    script.lines().map(strip_comment).collect::<Vec<_>>().join("\n")
}

/// Returns the text between each pair of quotes in `code`.
pub(super) fn string_literals(code: &str) -> impl Iterator<Item = &str> {
    code.split(['"', '\'']).skip(1).step_by(2)
}
