//! Finds the file names that a compile's sources ask about with `__has_include`.
//!
//! The answer to such a query affects the object even if the file is never read, so the compiler's list
//! of headers does not show it. Projects often hide the operator or its argument behind macros, which
//! this module follows through all the sources.

use std::collections::BTreeSet;

use super::{
    reason::NotCachedReason,
    source_scan::{find_identifier, is_identifier_byte},
};

/// The preprocessor's operators that test whether a file exists.
const OPERATORS: [&str; 3] = ["__has_include", "__has_include_next", "__has_embed"];

/// The queries in one compile.
#[derive(Default)]
pub(super) struct IncludeQueries {
    /// The file names that are asked about, without their quotes or angle brackets.
    pub(super) names: BTreeSet<String>,
    /// The indices of the sources that contain a query.
    pub(super) querying_files: BTreeSet<usize>,
}

/// Finds the queries in `sources`. `options` are the compile's options, which may define macros too.
///
/// It fails if a macro assembles a file name from pieces, because that name cannot be known.
pub(super) fn find_queries(
    sources: &[Vec<u8>],
    options: &[String],
) -> Result<IncludeQueries, NotCachedReason> {
    let mut finder = QueryFinder {
        sources,
        options,
        queries: IncludeQueries::default(),
        visited_operators: BTreeSet::new(),
        visited_macros: BTreeSet::new(),
    };
    for operator in OPERATORS {
        finder.visit_operator(operator)?;
    }
    Ok(finder.queries)
}

struct QueryFinder<'a> {
    sources: &'a [Vec<u8>],
    options: &'a [String],
    queries: IncludeQueries,
    /// The operators and wrapper macros whose uses have been visited. Macros may refer to each
    /// other in a cycle.
    visited_operators: BTreeSet<String>,
    /// The macros that were used as an argument, and whose definitions have been visited.
    visited_macros: BTreeSet<String>,
}

impl QueryFinder<'_> {
    /// Visits each use of `operator`, which is one of [`OPERATORS`] or a macro that wraps one.
    fn visit_operator(&mut self, operator: &str) -> Result<(), NotCachedReason> {
        if !self.visited_operators.insert(operator.to_owned()) {
            return Ok(());
        }

        for directive in find_directives(self.sources, operator) {
            let definition = MacroDefinition::parse(&directive.text);
            let body = definition.as_ref().map_or(directive.text.as_str(), |definition| definition.body);

            for position in find_identifier(body.as_bytes(), operator) {
                self.queries.querying_files.insert(directive.file_index);
                let after_operator = body[position + operator.len()..].trim_start();
                if let Some(after_parenthesis) = after_operator.strip_prefix('(') {
                    let argument = after_parenthesis.split(')').next().unwrap_or_default().trim();
                    self.visit_call(argument, definition.as_ref())?;
                } else if let Some(alias) = &definition {
                    // The directive is like `#define HAS __has_include`.
                    self.visit_operator(alias.name)?;
                }
            }
        }
        Ok(())
    }

    /// Visits one call of an operator, which may be in the body of `enclosing_macro`.
    fn visit_call(
        &mut self,
        argument: &str,
        enclosing_macro: Option<&MacroDefinition>,
    ) -> Result<(), NotCachedReason> {
        if let Some(definition) = enclosing_macro {
            // The directive is like `#define HAS(x) __has_include(x)`.
            if definition.parameters == [argument] {
                return self.visit_operator(definition.name);
            }

            // The directive is like `#define HAS(x) __has_include(<lib/x.h>)`. A parameter is not
            // replaced inside quotes.
            let uses_a_parameter = definition
                .parameters
                .iter()
                .any(|parameter| find_identifier(argument.as_bytes(), parameter).next().is_some());
            if uses_a_parameter && !argument.starts_with('"') {
                return Err(computed_name_reason(argument));
            }
        }
        self.visit_argument(argument)
    }

    /// Visits an operator's argument: either a file name in quotes or angle brackets, or a macro.
    fn visit_argument(&mut self, argument: &str) -> Result<(), NotCachedReason> {
        // In a `-D` option, the quotes may be escaped with backslashes.
        if let Some(after_opening) = argument.trim_start_matches('\\').strip_prefix(['"', '<']) {
            let name = after_opening.split(['"', '>']).next().unwrap_or_default();
            self.queries.names.insert(name.trim_end_matches('\\').to_owned());
            return Ok(());
        }
        if !argument.bytes().all(is_identifier_byte) {
            return Err(computed_name_reason(argument));
        }
        self.visit_macro(argument)
    }

    /// Visits each definition of a macro that is used as an argument. A macro with no definition is
    /// fine: its use must be in a branch that the preprocessor skipped.
    fn visit_macro(&mut self, name: &str) -> Result<(), NotCachedReason> {
        if name.is_empty() || !self.visited_macros.insert(name.to_owned()) {
            return Ok(());
        }

        for directive in find_directives(self.sources, name) {
            if let Some(definition) = MacroDefinition::parse(&directive.text)
                && definition.name == name
            {
                let before_comment = definition.body.split("/*").next().unwrap_or_default();
                self.visit_argument(before_comment.trim())?;
            }
        }

        let assignment = format!("{name}=");
        for option in self.options {
            if let Some((_, value)) = option.split_once(&assignment) {
                self.visit_argument(value)?;
            }
        }
        Ok(())
    }
}

fn computed_name_reason(argument: &str) -> NotCachedReason {
    format!("the file that `__has_include` asks about is put together by a macro: `{argument}`").into()
}

/// A `#define` directive.
struct MacroDefinition<'a> {
    name: &'a str,
    /// The parameters as the body refers to them, so `...` is listed as `__VA_ARGS__`.
    parameters: Vec<&'a str>,
    body: &'a str,
}

impl<'a> MacroDefinition<'a> {
    /// Parses the text of a directive, without its `#`. Returns `None` if it is not a definition.
    fn parse(directive: &'a str) -> Option<Self> {
        let after_keyword = directive.strip_prefix("define")?.trim_start();
        let name_length = after_keyword.bytes().take_while(|byte| is_identifier_byte(*byte)).count();
        let (name, after_name) = after_keyword.split_at(name_length);
        let Some(after_parenthesis) = after_name.strip_prefix('(') else {
            return Some(Self { name, parameters: Vec::new(), body: after_name });
        };

        let (parameter_list, body) = after_parenthesis.split_once(')')?;
        let parameters = parameter_list
            .split(',')
            .map(str::trim)
            .filter(|parameter| !parameter.is_empty())
            .map(|parameter| if parameter == "..." { "__VA_ARGS__" } else { parameter })
            .collect();
        Some(Self { name, parameters, body })
    }
}

/// A preprocessor directive in one of the sources.
struct Directive {
    file_index: usize,
    /// The directive on a single line, without its `#` and without a trailing `//` comment.
    text: String,
}

/// Returns the directives that contain `identifier`.
fn find_directives(sources: &[Vec<u8>], identifier: &str) -> Vec<Directive> {
    let mut directives = Vec::new();
    for (file_index, source) in sources.iter().enumerate() {
        let mut previous_line_end = 0;
        for position in find_identifier(source, identifier) {
            // One line may contain the identifier several times.
            if position < previous_line_end {
                continue;
            }
            let line = logical_line_around(source, position);
            previous_line_end = line.end;
            if let Some(text) = directive_text(&source[line]) {
                directives.push(Directive { file_index, text });
            }
        }
    }
    directives
}

/// Returns the range of the line that contains `position`. A line that ends in a backslash
/// continues on the next.
fn logical_line_around(source: &[u8], position: usize) -> std::ops::Range<usize> {
    let ends_logical_line = |newline: &usize| {
        let before = &source[..*newline];
        !before.ends_with(b"\\") && !before.ends_with(b"\\\r")
    };
    let previous_newline = memchr::memrchr_iter(b'\n', &source[..position]).find(ends_logical_line);
    let next_newline = memchr::memchr_iter(b'\n', &source[position..])
        .map(|offset| position + offset)
        .find(ends_logical_line);

    let start = previous_newline.map_or(0, |newline| newline + 1);
    let end = next_newline.unwrap_or(source.len());
    start..end
}

/// Returns the text for a [`Directive`], or `None` if `logical_line` is not a directive.
fn directive_text(logical_line: &[u8]) -> Option<String> {
    const BYTE_ORDER_MARK: char = '\u{feff}';

    let line = String::from_utf8_lossy(logical_line).replace('\r', "").replace("\\\n", " ");
    let directive =
        line.trim_start_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK).strip_prefix('#')?;
    let before_comment = directive.split(" //").next().unwrap_or_default();
    Some(before_comment.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the queried names, joined by spaces. In `files`, `|` separates one source from the next.
    fn queried_names(files: &str) -> Result<String, NotCachedReason> {
        let sources: Vec<_> = files.split('|').map(|file| file.as_bytes().to_vec()).collect();
        let options = [r#"-DFROM_OPTION="option.h""#.to_owned()];
        let queries = find_queries(&sources, &options)?;
        Ok(Vec::from_iter(queries.names).join(" "))
    }

    #[test]
    fn queried_names_are_found_through_macros() {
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
            assert_eq!(queried_names(files).unwrap(), expected, "{files}");
        }
    }

    #[test]
    fn a_name_that_a_macro_assembles_is_an_error() {
        for files in [
            "#if __has_include(STR(a.h))",
            "#define HAS(x) __has_include(<lib/x.h>)",
            "#define C STR(a)\n#if __has_include(C)",
        ] {
            assert!(queried_names(files).is_err(), "{files}");
        }
    }

    #[test]
    fn random_surrounding_text_never_hides_a_query() {
        const PIECES: [&str; 12] =
            ["#", "define ", "A", "B", "(", ")", " ", "\n", "__has_include", "\"", "é", ","];
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..5000 {
            let noise: String =
                (0..random.usize(..16)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            let found = queried_names(&format!("{noise}\n#if __has_include(<wanted.h>)\n{noise}"));
            assert!(found.is_err() || found.unwrap().contains("wanted.h"), "{noise}");
        }
    }
}
