//! Reads from a compile's sources what its list of headers does not show.

use std::collections::BTreeSet;

use memchr::memmem;

use super::reason::{Reason, because};

const OPERATORS: [&str; 3] = ["__has_include", "__has_include_next", "__has_embed"];

/// The files that `__has_include` asks about, directly or through macros.
pub(super) struct Tests<'a> {
    sources: &'a [Vec<u8>],
    /// The compile's options, which may define macros too.
    options: &'a [String],
    pub(super) names: BTreeSet<String>,
    /// The positions in `sources` of the files that ask.
    pub(super) askers: BTreeSet<usize>,
    followed: BTreeSet<String>,
}

impl<'a> Tests<'a> {
    pub(super) fn find(sources: &'a [Vec<u8>], options: &'a [String]) -> Result<Self, Reason> {
        let mut tests = Self {
            sources,
            options,
            names: BTreeSet::new(),
            askers: BTreeSet::new(),
            followed: BTreeSet::new(),
        };
        OPERATORS.iter().try_for_each(|operator| tests.follow_uses(operator))?;
        Ok(tests)
    }

    /// `operator` is `__has_include`, or a macro that passes its argument on to it.
    fn follow_uses(&mut self, operator: &str) -> Result<(), Reason> {
        if !self.followed.insert(format!("{operator}()")) {
            return Ok(());
        }
        for (index, line) in directives_with(self.sources, operator) {
            let definition = Definition::parse(&line);
            let body = definition.as_ref().map_or(line.as_str(), |it| it.body);
            for at in word_positions(body.as_bytes(), operator) {
                self.askers.insert(index);
                match (body[at + operator.len()..].trim_start().strip_prefix('('), &definition) {
                    (Some(rest), _) => self.follow_argument(rest.trim_start(), definition.as_ref())?,
                    (None, Some(alias)) => self.follow_uses(alias.name)?,
                    (None, None) => {}
                }
            }
        }
        Ok(())
    }

    /// `rest` begins with the argument.
    fn follow_argument(&mut self, rest: &str, within: Option<&Definition>) -> Result<(), Reason> {
        let parameters = within.map_or(&[][..], |it| &it.parameters);
        let argument = rest.split(')').next().unwrap_or_default().trim_end();
        let uses_a_parameter =
            parameters.iter().any(|it| word_positions(argument.as_bytes(), it).next().is_some());
        match within {
            Some(wrapper) if parameters == [argument] => self.follow_uses(wrapper.name),
            _ if uses_a_parameter && !argument.starts_with('"') => unknowable(argument),
            _ => self.follow_value(argument),
        }
    }

    /// `value` is a header's name in its quotes or brackets, or a macro.
    fn follow_value(&mut self, value: &str) -> Result<(), Reason> {
        if let Some(name) = value.trim_start_matches('\\').strip_prefix(['"', '<']) {
            self.names.extend(name.split(['"', '>']).next().map(|it| it.trim_end_matches('\\').to_owned()));
            return Ok(());
        }
        if !value.bytes().all(is_in_word) {
            return unknowable(value);
        }
        if value.is_empty() || !self.followed.insert(value.to_owned()) {
            return Ok(());
        }
        // A macro with no definition is in a branch that was skipped.
        for (_, line) in directives_with(self.sources, value) {
            if let Some(definition) = Definition::parse(&line).filter(|it| it.name == value) {
                self.follow_value(definition.body.split("/*").next().unwrap_or_default().trim())?;
            }
        }
        for option in self.options {
            if let Some((_, body)) = option.split_once(&format!("{value}=")) {
                self.follow_value(body)?;
            }
        }
        Ok(())
    }
}

fn unknowable(argument: &str) -> Result<(), Reason> {
    because(format!("the file that `__has_include` asks about is put together by a macro: `{argument}`"))
}

struct Definition<'a> {
    name: &'a str,
    parameters: Vec<&'a str>,
    body: &'a str,
}

impl<'a> Definition<'a> {
    /// `line` is a directive without its `#`.
    fn parse(line: &'a str) -> Option<Self> {
        let rest = line.strip_prefix("define")?.trim_start();
        let (name, rest) = rest.split_at(rest.bytes().take_while(|byte| is_in_word(*byte)).count());
        let (list, body) = rest.strip_prefix('(').map_or(Some(("", rest)), |it| it.split_once(')'))?;
        let parameters = list.split(',').map(str::trim).filter(|it| !it.is_empty());
        Some(Self {
            name,
            parameters: parameters.map(|it| if it == "..." { "__VA_ARGS__" } else { it }).collect(),
            body,
        })
    }
}

/// Each directive that holds `word`, without its `#` and on one line, with the position of its file.
fn directives_with(sources: &[Vec<u8>], word: &str) -> Vec<(usize, String)> {
    let mut found = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        let mut done = 0;
        for at in word_positions(source, word) {
            if at < done {
                continue;
            }
            let is_line_end =
                |at: &usize| !source[..*at].ends_with(b"\\") && !source[..*at].ends_with(b"\\\r");
            let start = memchr::memrchr_iter(b'\n', &source[..at]).find(is_line_end).map_or(0, |at| at + 1);
            done = memchr::memchr_iter(b'\n', &source[at..])
                .map(|it| at + it)
                .find(is_line_end)
                .unwrap_or(source.len());
            let line = String::from_utf8_lossy(&source[start..done]).replace('\r', "").replace("\\\n", " ");
            let directive =
                line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').strip_prefix('#');
            found.extend(directive.map(|it| (index, it.split(" //").next().unwrap_or(it).trim().to_owned())));
        }
    }
    found
}

/// Whether a file has an `#include` that the compiler looks up beside it first: any but one in angle brackets.
pub(super) fn includes_from_beside(source: &[u8]) -> bool {
    ["include", "import", "embed"].iter().any(|word| {
        memmem::find_iter(source, word).any(|at| {
            let rest = &source[at + word.len()..];
            let rest = rest.strip_prefix(b"_next").unwrap_or(rest);
            source[..at].trim_ascii_end().ends_with(b"#") && !rest.trim_ascii_start().starts_with(b"<")
        })
    })
}

/// The assembler's directive for reading a file, if inline assembly has one. No list of headers shows such a file.
pub(super) fn assembler_include(source: &[u8]) -> Option<&'static str> {
    [".incbin", ".include", ".INCBIN", ".INCLUDE"].into_iter().find(|directive| {
        memmem::find_iter(source, directive).any(|at| {
            let (before, after) = (&source[..at], &source[at + directive.len()..]);
            // `options.include` is a member, and `\n.include` begins a line of assembly.
            let is_a_member = before.last().is_some_and(|byte| is_in_word(*byte) || b")]".contains(byte))
                && !before.ends_with(b"\\n")
                && !before.ends_with(b"\\t");
            let next = after.trim_ascii_start().first();
            let is_separate = after.first().is_some_and(|byte| !is_in_word(*byte));
            !is_a_member
                && is_separate
                && next
                    .is_some_and(|byte| b"\"\\#".contains(byte) || directive.eq_ignore_ascii_case(".incbin"))
        })
    })
}

pub(super) fn uses_the_time(source: &[u8]) -> bool {
    word_positions(source, "__TIME__").next().is_some()
}

fn word_positions<'a>(text: &'a [u8], word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_boundary = |byte: Option<&u8>| byte.is_none_or(|byte| !is_in_word(*byte));
    memmem::find_iter(text, word)
        .filter(move |at| is_boundary(text[..*at].last()) && is_boundary(text.get(at + word.len())))
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` parts the files.
    fn tested(files: &str) -> Result<String, Reason> {
        let sources: Vec<_> = files.split('|').map(|it| it.as_bytes().to_vec()).collect();
        let options = [r#"-DFROM_OPTION="option.h""#.to_owned()];
        Tests::find(&sources, &options).map(|it| Vec::from_iter(it.names).join(" "))
    }

    #[test]
    fn the_tested_name_is_found_behind_any_macro() {
        for (files, expected) in [
            ("#if __has_include(<a/b.h>) && __has_include ( \"c.h\" )", "a/b.h c.h"),
            ("  #  if A && \\\r\n __has_include_next(<a>)", "a"),
            ("#if __has_include(CFG)|#define CFG OTHER // why\n#define OTHER \"cfg.h\"", "cfg.h"),
            ("#define HAS(x) __has_include(x)\n#define ALIAS HAS|#if ALIAS(<a.h>)", "a.h"),
            ("#define HAS(...) __has_include(__VA_ARGS__)\n#if HAS(FROM_OPTION)", "option.h"),
            (
                "#ifndef __has_include\n#define __has_include(x) 0\n// __has_include(a b)\n#if __has_include(UNSET)",
                "",
            ),
        ] {
            assert_eq!(tested(files).unwrap(), expected, "{files}");
        }
    }

    #[test]
    fn a_name_that_a_macro_puts_together_cannot_be_followed() {
        for files in [
            "#if __has_include(STR(a.h))",
            "#define HAS(x) __has_include(<lib/x.h>)",
            "#define C STR(a)\n#if __has_include(C)",
        ] {
            assert!(tested(files).is_err(), "{files}");
        }
    }

    #[test]
    fn assembly_that_reads_a_file_is_told_from_ordinary_code() {
        for code in [
            r#"asm(".include \"k.inc\"")"#,
            r#""nop\n.include\t" NAME"#,
            "R\"(\n .incbin \"a\")\"",
            r#"".incbin " #file"#,
        ] {
            assert!(assembler_include(code.as_bytes()).is_some(), "{code}");
        }
        for code in ["options.include_pad", "a.include \"", "{.include = 1}", "f().includes(x)"] {
            assert_eq!(assembler_include(code.as_bytes()), None, "{code}");
        }
    }

    #[test]
    fn a_plain_test_is_found_whatever_surrounds_it() {
        const PIECES: [&str; 12] =
            ["#", "define ", "A", "B", "(", ")", " ", "\n", "__has_include", "\"", "é", ","];
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..5000 {
            let noise: String =
                (0..random.usize(..16)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            let found = tested(&format!("{noise}\n#if __has_include(<wanted.h>)\n{noise}"));
            assert!(found.is_err() || found.unwrap().contains("wanted.h"), "{noise}");
        }
    }
}
