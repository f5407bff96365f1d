//! Searches source text for things that affect an object but do not show in the list of headers.
//!
//! These are plain text searches that also match comments and inactive branches. A false match can only
//! make the cache more cautious.

use memchr::memmem;

/// Whether `source` has an `#include`, `#import` or `#embed` that is not in angle brackets. For such a
/// directive, the compiler first searches the folder of `source` itself.
pub(super) fn has_quoted_include(source: &[u8]) -> bool {
    for keyword in ["include", "import", "embed"] {
        for position in memmem::find_iter(source, keyword) {
            let is_directive = source[..position].trim_ascii_end().ends_with(b"#");
            let after_keyword = &source[position + keyword.len()..];
            let operand = after_keyword.strip_prefix(b"_next").unwrap_or(after_keyword);
            if is_directive && !operand.trim_ascii_start().starts_with(b"<") {
                return true;
            }
        }
    }
    false
}

/// Returns the directive by which inline assembly in `source` reads a file, if there is one. The
/// compiler does not list such a file among its dependencies.
pub(super) fn find_assembler_include(source: &[u8]) -> Option<&'static str> {
    [".incbin", ".include", ".INCBIN", ".INCLUDE"].into_iter().find(|directive| {
        memmem::find_iter(source, directive)
            .any(|position| is_assembler_directive(source, position, directive))
    })
}

/// Whether the text `directive` at `position` is an assembler directive, as opposed to C++ code.
fn is_assembler_directive(source: &[u8], position: usize, directive: &str) -> bool {
    let before = &source[..position];
    let after = &source[position + directive.len()..];

    // `options.include` accesses a member, whereas `\n.include` in a string begins a line of assembly.
    let follows_an_expression =
        before.last().is_some_and(|&byte| is_identifier_byte(byte) || b")]".contains(&byte));
    let follows_an_escape = before.ends_with(b"\\n") || before.ends_with(b"\\t");
    let is_whole_word = after.first().is_some_and(|&byte| !is_identifier_byte(byte));
    if (follows_an_expression && !follows_an_escape) || !is_whole_word {
        return false;
    }

    // `.include` also occurs in initialisers such as `{.include = 1}`, so it counts only before a quote,
    // an escape sequence or a stringified macro argument.
    let Some(next_byte) = after.trim_ascii_start().first() else { return false };
    directive.eq_ignore_ascii_case(".incbin") || b"\"\\#".contains(next_byte)
}

/// Whether `source` mentions `__TIME__`, which makes every compile of it differ.
pub(super) fn uses_time_macro(source: &[u8]) -> bool {
    find_identifier(source, "__TIME__").next().is_some()
}

/// Returns each position at which `identifier` occurs in `text` as a whole word.
pub(super) fn find_identifier<'a>(text: &'a [u8], identifier: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_boundary = |byte: Option<&u8>| byte.is_none_or(|byte| !is_identifier_byte(*byte));
    memmem::find_iter(text, identifier).filter(move |&start| {
        is_boundary(text[..start].last()) && is_boundary(text.get(start + identifier.len()))
    })
}

pub(super) fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assembler_includes_are_distinguished_from_ordinary_code() {
        for code in [
            r#"asm(".include \"k.inc\"")"#,
            r#""nop\n.include\t" NAME"#,
            "R\"(\n .incbin \"a\")\"",
            r#"".incbin " #file"#,
        ] {
            assert!(find_assembler_include(code.as_bytes()).is_some(), "{code}");
        }
        for code in ["options.include_pad", "a.include \"", "{.include = 1}", "f().includes(x)"] {
            assert_eq!(find_assembler_include(code.as_bytes()), None, "{code}");
        }
    }
}
