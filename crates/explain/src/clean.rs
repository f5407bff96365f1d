//! Removes terminal escape sequences from a line, and unwraps lines that were stored as JSON.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
/// Text that commonly replaces the escape character when a log is copied and pasted.
const ESCAPE_SUBSTITUTES: [&str; 6] = ["^[", "␛", "←", "\u{fffd}", "\\x1b", "\\033"];

/// Overwrites `output` with `line`, without escape sequences and with only ordinary spaces.
pub(crate) fn strip_escapes(line: &[u8], output: &mut Vec<u8>) {
    output.clear();
    let mut rest = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    while let Some(start) = memchr::memchr2(ESCAPE, b'[', rest) {
        output.extend_from_slice(&rest[..start]);
        rest = &rest[start..];

        let consumed_bytes = if rest[0] == ESCAPE {
            escape_sequence_length(rest)
        } else if let Some(length) = bare_colour_code_length(rest) {
            remove_trailing_escape_substitute(output);
            length
        } else {
            output.push(b'[');
            1
        };
        rest = &rest[consumed_bytes..];
    }
    output.extend_from_slice(rest);

    if !output.is_ascii() {
        normalise_spaces(output);
    }
}

fn remove_trailing_escape_substitute(text: &mut Vec<u8>) {
    if let Some(substitute) =
        ESCAPE_SUBSTITUTES.iter().find(|substitute| text.ends_with(substitute.as_bytes()))
    {
        text.truncate(text.len() - substitute.len());
    }
}

/// Replaces Unicode spaces with ordinary ones, and removes invisible characters.
///
/// Web pages and chat programs turn spaces into no-break spaces, and insert invisible characters
/// where a line may wrap.
fn normalise_spaces(line: &mut Vec<u8>) {
    let mut normalised = Vec::with_capacity(line.len());
    for chunk in line.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' => normalised.push(b' '),
                '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => {}
                _ => normalised.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }

        // In the Western code page of Windows, the single byte 0xa0 is the no-break space.
        if chunk.invalid() == [0xa0] {
            normalised.push(b' ');
        } else {
            normalised.extend_from_slice(chunk.invalid());
        }
    }
    *line = normalised;
}

/// Returns the length of the escape sequence with which `text` starts. An unterminated sequence
/// takes all of `text`.
fn escape_sequence_length(text: &[u8]) -> usize {
    let find_after_introducer =
        |is_wanted: fn(u8) -> bool| (2..text.len()).find(|&index| is_wanted(text[index]));

    match text.get(1) {
        // A control sequence, such as a colour.
        Some(b'[') => find_after_introducer(|byte| byte >= b'@').map_or(text.len(), |last| last + 1),
        // A hyperlink or a window title. It ends with a bell, or where the next sequence starts.
        Some(b']') => match find_after_introducer(|byte| byte == BELL || byte == ESCAPE) {
            Some(end) if text[end] == BELL => end + 1,
            Some(end) => end,
            None => text.len(),
        },
        // A change of character set, which one more byte names.
        Some(b'(' | b')') => text.len().min(3),
        Some(_) => 2,
        None => 1,
    }
}

/// Returns the length of the colour code with which `text` starts, if it is one that has lost its
/// escape character. Examples are `[01;31m` and gcc's `[m[K`. `text` must start with `[`.
fn bare_colour_code_length(text: &[u8]) -> Option<usize> {
    let parameter_bytes = text[1..].iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b';').count();
    let is_colour_code = match &text[1 + parameter_bytes..] {
        [b'm', ..] if parameter_bytes > 0 => true,
        [b'm' | b'K', b']', ..] => false,
        [b'm', rest @ ..] => rest.first().is_none_or(|next| !next.is_ascii_alphanumeric()),
        [b'K', ..] => true,
        _ => false,
    };
    if is_colour_code { Some(parameter_bytes + 2) } else { None }
}

/// Returns the text inside one line of a Jupyter notebook file or of Docker's `json-file` log.
/// Returns `None` for any other line.
pub(crate) fn unwrap_json_line(line: &[u8]) -> Option<String> {
    let line = line.trim_ascii();
    let json = match line.strip_prefix(br#"{"log":"#) {
        Some(rest) => rest,
        None if line.starts_with(b"\"") && memchr::memchr(b'\\', line).is_some() => line,
        None => return None,
    };

    let mut strings = serde_json::Deserializer::from_slice(json).into_iter::<String>();
    let text = strings.next()?.ok()?;
    match json.get(strings.byte_offset()) {
        None | Some(b',' | b'}') => Some(text),
        Some(_) => None,
    }
}
