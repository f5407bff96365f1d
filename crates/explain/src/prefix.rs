//! Removes the prefixes that CI systems, containers and loggers put before each line.

/// The number of the BuildKit step that printed a line, as in the prefix `#14`. Steps run in
/// parallel, so their lines may alternate.
pub(crate) type DockerStep = u8;

/// The step of every line that BuildKit did not number.
pub(crate) const NO_DOCKER_STEP: DockerStep = 0;

const MAX_PREFIX_BYTES: usize = 80;
/// Words that loggers put between a timestamp and the message.
const LOGGER_WORDS: [&[u8]; 4] = [b"INFO", b"DEBUG", b"ERROR", b"-"];

/// Returns the line's Docker step, and its text without any prefix. The text keeps its own indentation.
pub(crate) fn strip_prefixes(line: &[u8]) -> (DockerStep, &[u8]) {
    let mut step = NO_DOCKER_STEP;
    let mut rest = strip_github_job_and_step(line);
    let mut follows_timestamp = false;

    // Prefixes nest, so each round removes the outermost one.
    loop {
        let text = rest.trim_ascii_start();
        let is_indented = text.len() != rest.len();
        let word_length = text.iter().take(MAX_PREFIX_BYTES).take_while(|&&byte| byte > b' ').count();
        let word = &text[..word_length];

        let prefix_length = match word {
            [] => None,
            [b'#', digits @ ..] if is_number(digits) => {
                step = parse_docker_step(digits);
                Some(word.len())
            }
            [b'0'..=b'9', ..] if is_timestamp(word) => {
                follows_timestamp = true;
                Some(word.len())
            }
            // GitLab names the output stream, as in `01E`. A `+` after it marks a continued line.
            [b'0'..=b'9', b'0'..=b'9', b'O' | b'E'] if follows_timestamp => Some(3),
            [b'0'..=b'9', b'0'..=b'9', b'O' | b'E', b'+', ..] if follows_timestamp => Some(4),
            [b'0'..=b'9', ..] => msbuild_node_length(word),
            [b'#', ..] if word.starts_with(b"##[error]") => Some("##[error]".len()),
            [b'[', ..] => bracketed_label_length(text, b']'),
            // This is the line number of an error whose file name was wrapped onto the line before.
            [b'(', b'0'..=b'9', ..] if word.ends_with(b"):") => None,
            [b'(', ..] => bracketed_label_length(text, b')'),
            b">" | b"=>" | b"remote:" | b"stdout" | b"stderr" => Some(word.len()),
            // An indented bar is not a prefix: it is the margin beside source that gcc quotes.
            b"|" if !is_indented => Some(1),
            // On a terminal, BuildKit puts `=> => #` before a step's output.
            b"#" if line.trim_ascii_start().starts_with(b"=>") => Some(1),
            // pytest puts `E` before each line of an exception.
            b"E" if text.starts_with(b"E  ") => Some(1),
            _ if word == "│".as_bytes() || word == "┃".as_bytes() => Some(word.len()),
            // These two arms remove the level and the location in vLLM's `ERROR 03-01 10:20:30 engine.py:366]`.
            b"ERROR" | b"INFO" if text.get(word.len() + 1..word.len() + 6).is_some_and(is_timestamp) => {
                Some(word.len())
            }
            [.., b'0'..=b'9', b']'] if follows_timestamp => Some(word.len()),
            _ if follows_timestamp && LOGGER_WORDS.contains(&word) => Some(word.len()),
            _ if !is_indented => service_name_length(text, word),
            _ => None,
        };

        let Some(prefix_length) = prefix_length else { return (step, rest) };
        let after_prefix = &text[prefix_length..];
        rest = after_prefix.strip_prefix(b" ").unwrap_or(after_prefix);
    }
}

/// Parses ASCII digits. Large numbers wrap around, which is harmless: the result only tells apart
/// steps that run at the same time.
fn parse_docker_step(digits: &[u8]) -> DockerStep {
    let mut step: DockerStep = 0;
    for digit in digits {
        step = step.wrapping_mul(10).wrapping_add(digit - b'0');
    }
    step
}

fn is_number(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(u8::is_ascii_digit)
}

/// Returns whether `word` is a date, a time of day, or BuildKit's elapsed seconds.
fn is_timestamp(word: &[u8]) -> bool {
    word.len() >= 5
        && word.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'+'..=b'/' | b':' | b'T' | b'Z' | b's'))
        && !is_number(word)
}

/// Returns the length of MSBuild's prefix, such as `12>` or `1:2>`, if `word` starts with one.
fn msbuild_node_length(word: &[u8]) -> Option<usize> {
    let number_length = word.iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b':').count();
    if word.get(number_length) == Some(&b'>') { Some(number_length + 1) } else { None }
}

/// Returns the length of a label such as `[12:00:01]`, `[rank0]:` or `(Worker pid=7)`, if `text`
/// starts with one. `[3/9]` and `[Errno 28]` are not labels: they belong to the message.
fn bracketed_label_length(text: &[u8], closing_bracket: u8) -> Option<usize> {
    let closing_index = text.iter().take(MAX_PREFIX_BYTES).position(|&byte| byte == closing_bracket)?;
    if text.get(closing_index + 1) == Some(&b':') {
        return Some(closing_index + 2);
    }

    let has_label_punctuation = text[..closing_index].iter().any(|byte| matches!(byte, b':' | b'=' | b'.'));
    if has_label_punctuation { Some(closing_index + 1) } else { None }
}

/// Returns the length of a prefix such as Docker Compose's `builder-1  |` or Nix's `python3-demo>`,
/// if `text` starts with one.
fn service_name_length(text: &[u8], first_word: &[u8]) -> Option<usize> {
    if let Some(name) = first_word.strip_suffix(b">") {
        return if is_service_name(name) { Some(first_word.len()) } else { None };
    }

    let after_word = text[first_word.len()..].trim_ascii_start();
    let is_before_bar = after_word.starts_with(b"| ") || after_word == b"|";
    if is_before_bar && is_service_name(first_word) { Some(text.len() - after_word.len() + 1) } else { None }
}

fn is_service_name(name: &[u8]) -> bool {
    name.iter().all(|&byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// `gh run view --log` starts each line with the job's name, a tab, the step's name, a tab and a
/// timestamp. This removes the two names.
fn strip_github_job_and_step(line: &[u8]) -> &[u8] {
    const TIMESTAMP_BYTES: usize = "2026-03-01T10:20:30".len();

    let Some(second_tab) = memchr::memchr_iter(b'\t', line).nth(1) else { return line };
    let rest = &line[second_tab + 1..];
    let rest = rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest);
    if rest.get(..TIMESTAMP_BYTES).is_some_and(is_timestamp) { rest } else { line }
}
